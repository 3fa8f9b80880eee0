# Bash completion for tilesmith. Commands and options come from its --help, so they are never out of date.

_tilesmith() {
  local program=$1 current=$2 previous=$3 help choices command=()
  if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} != -* ]]; then command=("${COMP_WORDS[1]}"); fi
  if ((COMP_CWORD > 2)) && [[ ${COMP_WORDS[1]} == records ]]; then command+=("${COMP_WORDS[2]}"); fi
  help=$("$program" "${command[@]}" --help 2>/dev/null) || return

  if [[ $previous =~ ^--[a-z-]+$ ]] && [[ $help =~ [\ ,]$previous\ ([a-z-]+(\|[a-z-]+)+) ]]; then
    choices=${BASH_REMATCH[1]//|/ }
  elif [[ $current == -* ]]; then
    choices=$(sed -nE 's/^  (-[a-z],)?(--[a-z-]+).*/\2/p' <<<"$help")
  else
    choices=$(sed -nE '/^Commands:/,/^$/s/^  ([a-z]+).*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _tilesmith tilesmith
