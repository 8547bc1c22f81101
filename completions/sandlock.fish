# fish completion for sandlock(1). The program supplies the candidates.

function __sandlock_complete
    set -l typed (commandline -opc)
    set -l current (commandline -ct)
    set -l prefix ''
    if set -l parts (string match -r -- '^(--[^=]+)=(.*)' "$current")
        set -a typed $parts[2]
        set prefix $parts[2]=
        set current $parts[3]
    end
    set -l lines ($typed[1] __complete $typed[2..] "$current" 2>/dev/null)
    set -l found $lines[2..]
    switch "$lines[1]"
        case files
            set found (__fish_complete_path "$current")
        case folders
            set found (__fish_complete_directories "$current")
        case command
            set found (complete -C "$current")
    end
    string join -- \n $prefix$found
end

complete -c sandlock -f -a '(__sandlock_complete)'
