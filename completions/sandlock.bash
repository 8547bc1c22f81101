# bash completion for sandlock(1). The program supplies the candidates.

_sandlock() {
  local kind candidate current=${COMP_WORDS[COMP_CWORD]}
  local -a typed=()
  local at
  # bash splits --flag=value into three words.
  for ((at = 1; at < COMP_CWORD; at++)); do
    [[ ${COMP_WORDS[at]} == = ]] || typed+=("${COMP_WORDS[at]}")
  done
  [[ $current == = ]] && current=
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r candidate _; do
      printf -v candidate %q "$candidate"
      COMPREPLY+=("$candidate")
    done
  } < <("${1/#\~/$HOME}" __complete "${typed[@]}" "$current" 2>/dev/null)
  case $kind in
    files) compopt -o default 2>/dev/null ;;
    folders) compopt -o dirnames 2>/dev/null ;;
    command) mapfile -t COMPREPLY < <(compgen -c -- "$current") && compopt -o default 2>/dev/null ;;
  esac
  return 0
}

complete -F _sandlock sandlock
