#!/usr/bin/env bash
# Times pipelines of 50 and of 500 jobs, run and then cached. Run it alone.
# Fails if ten times the jobs take more than 15 times as long.
# usage: bench-jobs.sh TFCI_BINARY
set -euo pipefail
tfci=$(realpath "${1:?usage: bench-jobs.sh TFCI_BINARY}")
unset "${!TFCI@}"
export TFCI_DOCKER_ENABLE=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Each job needs the two before it, and has an input of its own.
for count in 50 500; do
  mkdir -p "$scratch/$count/ci"
  for ((job = 0; job < count; job++)); do
    echo "$job" >"$scratch/$count/$job.txt"
    ((job < 2)) && needs= || needs="'j$((job - 1))', 'j$((job - 2))'"
    echo "jobs.j$job = { steps = ['true'], inputs = ['$job.txt'], needs = [$needs] }"
  done >"$scratch/$count/ci/tfci.toml"
done

# milliseconds JOBS [FLAG]: the best of three runs.
milliseconds() {
  local start
  cd "$scratch/$1"
  for _ in 1 2 3; do
    start=${EPOCHREALTIME//[^0-9]/}
    "$tfci" ci --strict "${@:2}" >log 2>&1 || { cat log >&2 && return 1; }
    echo $(((${EPOCHREALTIME//[^0-9]/} - start) / 1000))
  done | sort -n | sed -n 1p
}

missed=0
for flag in --force --quiet; do
  small=$(milliseconds 50 "$flag")
  large=$(milliseconds 500 "$flag")
  [[ $flag == --force ]] && kind=run || kind=cached
  verdict=met
  ((large <= 15 * small)) || { verdict=MISSED && missed=1; }
  awk "BEGIN { printf \"$kind: 50 jobs $small ms, 500 jobs $large ms, %.1f times as long: $verdict\\n\", $large / $small }"
done
exit "$missed"
