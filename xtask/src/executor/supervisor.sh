# shellcheck shell=bash
# shellcheck disable=SC2317 # Traps and `end_with` call functions by name.
# Runs a cell's steps and ends their processes, on the host and in the container alike.
# It needs bash and coreutils alone: a small image has no ps, pkill or setsid.
#
#   steps MARK TOKEN COUNT     run $__tfci_step0 and on; stop them all as soon as stdin closes
#   exec MARK COMMAND...       become one marked command
#   stop MARK                  end what is marked
#
# MARK goes into the limit on file locks, which Linux does not enforce. Unlike a process group or
# a variable, it stays on a process through setsid, `env -i` and a double fork.
# Globals have a prefix, since one that shared a name with a user's variable would change it.
unset __tfci_script
__tfci_mode=$1 __tfci_mark=$2
shift 2
__tfci_groups=()

signal_groups() {
  local group found=1
  for group in ${__tfci_groups[@]+"${__tfci_groups[@]}"}; do kill "-$1" -- "-$group" && found=0; done
  return "$found"
}

signal_all() {
  local file limits found=1
  signal_groups "$1" && found=0
  for file in /proc/[0-9]*/limits; do
    limits=
    IFS= read -r -d '' limits <"$file"
    [[ $limits == *" $__tfci_mark "* ]] && kill "-$1" "${file//[^0-9]/}" && found=0
  done
  return "$found"
}

# Asks with TERM, then insists with KILL after two seconds; again for whatever forked meanwhile.
end_with() {
  local deadline=$((SECONDS + 3)) round
  "$1" TERM || return 0
  "$1" CONT
  for ((round = 0; round < 40 && SECONDS < deadline; round++)); do
    "$1" 0 || return 0
    sleep 0.05
  done
  for ((round = 0; round < 5; round++)); do
    "$1" KILL || return 0
    sleep 0.05
  done
}

abort() {
  trap '' HUP INT PIPE TERM
  end_with signal_all
  exit 130
}

case $__tfci_mode in
exec)
  ulimit -S -x "$__tfci_mark" 2>/dev/null
  exec "$@"
  ;;
stop)
  end_with signal_all 2>/dev/null
  exit 0
  ;;
esac

__tfci_token=$1
__tfci_steps=()
while ((${#__tfci_steps[@]} < $2)); do
  __tfci_name=__tfci_step${#__tfci_steps[@]}
  __tfci_steps+=("${!__tfci_name}")
  unset "$__tfci_name"
done
exec 2>/dev/null
trap abort HUP INT PIPE TERM
# Stdin closes when tfci asks for a stop, and also when tfci is killed outright.
{
  read -r _
  kill -TERM $$
} <&0 >/dev/null &
__tfci_lifeline=$!
trap 'kill -KILL "$__tfci_lifeline"' EXIT

# A process group for each step.
set -m
__tfci_status=0
for __tfci_step in ${__tfci_steps[@]+"${__tfci_steps[@]}"}; do
  echo "$__tfci_token begin"
  (
    ulimit -S -x "$__tfci_mark"
    export __tfci_step
    # shellcheck disable=SC2016
    exec bash -euo pipefail -c 'export -n __tfci_step; eval "$__tfci_step"' bash </dev/null 2>&1
  ) &
  __tfci_groups+=("$!")
  wait "$!"
  __tfci_status=$?
  echo "$__tfci_token end $__tfci_status"
  [[ $__tfci_status == 0 ]] || break
done
# Background jobs end with the cell. A daemon that left its group, such as a build server, stays.
end_with signal_groups
exit "$__tfci_status"
