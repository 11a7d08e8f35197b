# Bash completion for baton. Commands, flags and their choices come from its --help.

_baton() {
    local word=$2 flag=$3 baton=${1/#\~\//$HOME/} help words=
    # Bash makes three words of --flag=value.
    [[ $word == = ]] && word=
    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$baton" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')"
    else
        help=$("$baton" "${COMP_WORDS[1]}" --help 2>/dev/null)
        if [[ $word == -* ]]; then
            words="--help $(sed -n 's/^  \(-[a-z-]*\) .*/\1/p' <<<"$help")"
        else
            words=$(awk -v flag="$flag" '$1 == flag && gsub(/\|/, " ", $2) { print $2 }' <<<"$help")
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    # File names are the default only where there are no words to choose from.
    [[ -z $words ]] || compopt +o default 2>/dev/null || true
}

complete -o default -F _baton baton
