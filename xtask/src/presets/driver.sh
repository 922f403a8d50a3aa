# shellcheck shell=bash disable=SC2016
# Sources the presets named by $2 and on. In the folder $1 it leaves `before` and `after` (or `last`),
# the variables, and `trace`, the commands that ran. Fields end in NUL. Bash 3.2 is enough.
__tfci_scratch=$1
shift
__tfci_presets=("$@")
set --
__tfci_stack=()
__tfci_copies=()
__tfci_file=

__tfci_dump() {
  local IFS=$' \t\n' __tfci_name __tfci_items
  compgen -v >"$__tfci_scratch/names"
  while read -r __tfci_name; do
    case $__tfci_name in __tfci_* | BASH*) continue ;; esac
    eval "__tfci_items=(\"\${${__tfci_name}[@]}\")"
    printf '%s\0' "$__tfci_name" "${#__tfci_items[@]}" "${__tfci_items[@]}"
  done <"$__tfci_scratch/names" >"$__tfci_scratch/$1"
}

# Chooses what to source for $1: the file, or a copy without byte order mark and carriage returns.
__tfci_enter() {
  local __tfci_open __tfci_text=
  __tfci_path=$1
  for __tfci_open in ${__tfci_stack[@]+"${__tfci_stack[@]}"}; do
    # A guarded file may source itself, so only a deep chain counts as a loop.
    if [[ $__tfci_open -ef $1 && ${#__tfci_stack[@]} -gt 32 ]]; then
      printf '%s\0' "${__tfci_stack[@]}" >"$__tfci_scratch/loop"
      exit 1
    fi
  done
  __tfci_stack+=("$1")
  __tfci_file=$1
  [[ -f $1 || -p $1 ]] || return 0
  # `read` succeeds only if it meets a NUL.
  if IFS= read -r -d '' __tfci_text <"$1"; then
    printf '%s' "$1" >"$__tfci_scratch/binary"
    exit 1
  fi
  # A pipe, as in `source <(...)`, can be read only once.
  [[ -p $1 || $__tfci_text == $'\xef\xbb\xbf'* || $__tfci_text == *$'\r'* ]] || return 0
  __tfci_text=${__tfci_text#$'\xef\xbb\xbf'}
  __tfci_text=${__tfci_text//$'\r\n'/$'\n'}
  __tfci_text=${__tfci_text//$'\r'/$'\n'}
  # The copy must still find its neighbours.
  __tfci_text=${__tfci_text//'$BASH_SOURCE'/'$__tfci_file'}
  __tfci_text=${__tfci_text//'${BASH_SOURCE'/'${__tfci_file'}
  __tfci_path=$__tfci_scratch/copy-${#__tfci_copies[@]}.sh
  __tfci_copies+=("$1")
  printf '%s' "$__tfci_text" >"$__tfci_path"
  printf '%s\0' "$__tfci_path" "$1" >>"$__tfci_scratch/copies"
}

__tfci_leave() {
  unset "__tfci_stack[${#__tfci_stack[@]} - 1]"
  if ((${#__tfci_stack[@]})); then __tfci_file=${__tfci_stack[${#__tfci_stack[@]} - 1]}; fi
  return "$1"
}

__tfci_record() {
  # Running a trap closes the pipe of `source <(...)`, so none may run until it has been read.
  [[ $3 != *'/source" <('* ]] || set +o functrace
  [[ -z $1 || $1 == "$__tfci_scratch/source" || $BASH_SUBSHELL != 0 ]] ||
    printf '%s\0' "$1" "$2" "$3" >>"$__tfci_scratch/trace"
}

# An alias and a file rather than a function, in which a preset's `declare` would be local.
printf '%s\n' '__tfci_enter "$1"' 'set -o functrace' \
  'builtin source "$__tfci_path" "${@:2}"' '__tfci_leave $?' >"$__tfci_scratch/source"
shopt -s expand_aliases
alias source='builtin source "$__tfci_scratch/source"'
alias .=source

__tfci_dump before
# What a failing preset printed may hold the secrets that it had set.
trap 'set +eux; __tfci_dump last' EXIT
set -o allexport -o errexit -o pipefail -o functrace
trap '[[ ${FUNCNAME[0]-} == __tfci_* ]] || __tfci_record "${BASH_SOURCE[0]-}" "$LINENO" "$BASH_COMMAND"' DEBUG
for __tfci_preset in "${__tfci_presets[@]}"; do
  # shellcheck source=/dev/null
  source "$__tfci_preset"
done
trap - DEBUG
trap - EXIT
set +o errexit +o nounset +o noclobber +o xtrace
__tfci_dump after
