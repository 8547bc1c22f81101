# shellcheck shell=bash
# What the tasks of ./dev share: messages, progress, installing packages, and building.

venv=$PWD/build/venv
extras=$PWD/build/extras
jobs=$(nproc)
as_root=()
((EUID == 0)) || as_root=(sudo)

# PACKAGE[|FALLBACK][:PROGRAM]. A copy of PROGRAM from anywhere else will do.
library_needs=(libseccomp-dev libcap-dev libvterm-dev libc-ares-dev libssl-dev libnghttp2-dev
  zlib1g-dev libzstd-dev libarchive-dev)
# ccache comes first of all, since its arrival later would have everything compiled again.
build_needs=(g++:g++ cmake:cmake ninja-build:ninja pkg-config:pkg-config ccache:ccache
  'libboost1.81-dev|libboost-dev' libspdlog-dev libfmt-dev nlohmann-json3-dev libcli11-dev
  libtomlplusplus-dev "${library_needs[@]}")
develop_needs=('libcatch2-dev|catch2' python3-venv python3-dev git:git nodejs:node npm:npm)

say() { echo "dev: $*" >&2; }
die() {
  say "$@"
  exit 2
}

# with_progress WHAT COMMAND...: shows how far apt or ninja has come, on one line of a terminal and
# otherwise at each quarter. The rest of the output is shown if the command fails or warns.
with_progress() {
  local what=$1 log status=0
  shift
  log=$(mktemp)
  NINJA_STATUS='progress:%f:%t:' "$@" </dev/null 2>&1 | show_progress "$what" "$log" || status=$?
  if ((status != 0)) || grep -q ': warning: ' "$log"; then cat "$log" >&2; fi
  rm -f "$log"
  return "$status"
}

show_progress() {
  local line percent shown=-1
  while IFS= read -r line; do
    if [[ $line =~ ^progress:([0-9]+):([0-9]+): ]]; then
      # Ninja's first steps only check that its own files are current.
      ((BASH_REMATCH[2] > 2)) || continue
      percent=$((100 * BASH_REMATCH[1] / BASH_REMATCH[2]))
    elif [[ $line =~ ^dlstatus:[0-9]+:([0-9]+) ]]; then
      percent=$((BASH_REMATCH[1] / 4))
    elif [[ $line =~ ^pmstatus:.*:([0-9]+)[.,][0-9]+: ]]; then
      percent=$((25 + BASH_REMATCH[1] * 3 / 4))
    else
      echo "$line" >>"$2"
      continue
    fi
    if [[ -t 2 ]]; then
      printf '\rdev: %s, %d%%\e[K' "$1" "$percent" >&2
    elif ((shown < 0 || percent / 25 > shown / 25)); then
      say "$1, $percent%"
    fi
    shown=$percent
  done
  if [[ -t 2 ]] && ((shown >= 0)); then printf '\r\e[K' >&2; fi
}

is_installed() { [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

is_met() {
  local packages=${1%:*}
  if [[ $1 == *:* ]]; then
    PATH=$PATH:/usr/sbin:/sbin:/usr/local/go/bin command -v "${1#*:}" >/dev/null
  elif [[ $1 == libboost* ]]; then
    # Debian 12's default Boost is too old.
    awk '$2 == "BOOST_VERSION" && $3 >= 108100 { ok = 1 } END { exit !ok }' \
      /usr/include/boost/version.hpp 2>/dev/null
  else
    is_installed "${packages%|*}" || is_installed "${packages#*|}"
  fi
}

update_package_lists() {
  "${as_root[@]}" apt-get -qq update </dev/null &>/dev/null ||
    say "using the package lists as they are"
}

need() {
  local entry missing=() chosen=()
  for entry; do is_met "$entry" || missing+=("${entry%:*}"); done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    say "this task needs your system's counterparts of these Debian packages: ${missing[*]#*|}"
    return 0
  fi
  ((EUID == 0)) || command -v sudo >/dev/null ||
    die "ask root to install these packages: ${missing[*]}"
  say "installing with apt-get: ${missing[*]#*|}"
  update_package_lists
  for entry in "${missing[@]}"; do
    if [[ $(LC_ALL=C apt-cache policy "${entry%|*}") == *"Candidate: "[0-9]* ]]; then
      chosen+=("${entry%|*}")
    else
      chosen+=("${entry#*|}")
    fi
  done
  # apt closes its status descriptor in the packages' scripts, and sudo passes on none but 0 to 2.
  with_progress installing "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive sh -c '"$@" 3>&1' sh \
    apt-get -y --no-install-recommends -o APT::Status-Fd=3 -o Dpkg::Use-Pty=0 install "${chosen[@]}"
}

# make_venv FOLDER REQUIREMENTS [PIP-OPTION...]. From the system's Python, which every user and every
# sandbox can run.
make_venv() {
  cmp -s "$2" "$1/requirements.txt" && return
  say "installing $2 into ${1#"$PWD"/}"
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check -r "$2" "${@:3}" >&2
  cp "$2" "$1/requirements.txt"
}

# Ray and Inspect are large, and most of their code is never imported.
install_extras() { make_venv "$extras" tests/extras/requirements.txt --no-compile; }

install_node_modules() {
  cmp -s package-lock.json node_modules/package-lock.json && return
  say "installing package-lock.json into node_modules"
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
  cp package-lock.json node_modules/
}

develop() {
  need "${build_needs[@]}" "${develop_needs[@]}" "$@"
  make_venv "$venv" tests/requirements.txt
  install_node_modules
}

configure() { cmake --log-level=NOTICE "$@" </dev/null >/dev/null; }

# build_in FOLDER [TARGET...]
build_in() { with_progress building ninja -C "$1" -j "$jobs" "${@:2}"; }

# compile PRESET [TARGET...]
compile() {
  local folder=build/$1
  [[ $1 != release ]] || folder=build
  configure --preset "$1"
  build_in "$folder" "${@:2}"
}

# sources PATTERN...: the files that git tracks or would track.
sources() {
  git -c safe.directory="$PWD" ls-files --cached --others --exclude-standard -- "$@"
}

# copy_checkout FOLDER
copy_checkout() {
  mkdir -p "$1"
  sources . | tar -c --ignore-failed-read -T - | tar -x --no-same-owner -C "$1"
}
