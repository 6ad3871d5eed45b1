#!/usr/bin/env bash
# Bash completion for cowherd. Commands, options and their choices come from its own --help.

_cowherd() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices index
  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} == -- ]] || continue
    ((index + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  done
  if ((COMP_CWORD == 1)); then
    choices="--help --version $("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
  elif [[ $word == -* ]]; then
    choices=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(-.,\)\?\(--[a-z-]*\).*/\2/p')
  elif [[ $previous == --malloc ]]; then
    choices="system cowherd jemalloc mimalloc tcmalloc"
  elif [[ $previous =~ ^-[a-z-]+$ ]]; then
    choices=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null |
      sed -n "s/^  \(-.,\)\?$previous\(,[a-z-]*\)\? NAME .*: //p" | tr -d ,)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _cowherd cowherd
