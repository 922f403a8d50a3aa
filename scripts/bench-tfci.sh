#!/usr/bin/env bash
# shellcheck disable=SC2317 # `race` calls functions by name.
# Measures tfci's own cost against its peers, and fails if a goal is missed. Run it alone.
# usage: bench-tfci.sh TFCI_BINARY      (a release build; needs Docker, the build image and GNU time)
set -euo pipefail
tfci=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
image=${TFCI_DOCKER_IMAGE:-runnel-build:bookworm}
# It runs this checkout's pipeline, so it cannot be a job: tfci refuses that.
unset CARGO_TARGET_DIR
scratch=$(mktemp -d)
trap '(cd "$scratch" && "$tfci" container rm) >/dev/null 2>&1; rm -rf "$scratch"' EXIT
missed=0

microseconds() {
  local start=${EPOCHREALTIME//[^0-9]/}
  "$@" >"$scratch/output" 2>&1 || { cat "$scratch/output" >&2 && return 1; }
  echo $((${EPOCHREALTIME//[^0-9]/} - start))
}

median() { sort -n "$1" | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'; }

# judge TEXT VALUE LIMIT
judge() {
  local verdict=met
  (($2 < $3)) || { verdict=MISSED && missed=1; }
  echo "$1: $verdict"
}

# race TITLE ROUNDS OURS PEER: alternates the two, so that drift hits both alike.
race() {
  local round ours peer
  : >"$scratch/ours"
  : >"$scratch/peer"
  for ((round = 0; round < $2; round++)); do
    microseconds "$3" >>"$scratch/ours"
    microseconds "$4" >>"$scratch/peer"
  done
  ours=$(median "$scratch/ours") peer=$(median "$scratch/peer")
  judge "$1: $((ours / 1000)) ms against $((peer / 1000)) ms, $((100 * ours / peer))% of the peer" "$ours" "$peer"
}

cached_ci() { TFCI_DOCKER_ENABLE=1 "$tfci" ci --strict; }
idle_cargo() { cargo build --locked --workspace --exclude xtask; }
cached_ci >/dev/null
idle_cargo
if cached_ci 2>&1 | grep -q ': passed in'; then
  echo "error: a second run was not fully cached" >&2
  exit 1
fi
race "a cached ci against a no-op cargo build" 21 cached_ci idle_cargo

cd "$scratch"
mkdir ci
export TFCI_DOCKER_IMAGE=$image TFCI_DOCKER_ENABLE=1
cat >ci/tfci.toml <<END
jobs.twenty.steps = [$(printf '"true", %.0s' {1..20})]
jobs.lines.steps = ["head -c 1G < <(yes 'a line of ordinary length, as a compiler or a test prints them')"]
jobs.one-line.steps = ["head -c 1G /dev/zero"]
END
container=$("$tfci" exec -- printenv TFCI_CONTAINER)
twenty_steps() { "$tfci" ci twenty; }
twenty_execs() { for _ in {1..20}; do docker exec "$container" true; done; }
race "twenty steps against twenty docker execs" 7 twenty_steps twenty_execs

for TFCI_DOCKER_ENABLE in 0 1; do
  for job in lines one-line; do
    command time --format %M --output peak "$tfci" ci "$job" >/dev/null 2>&1
    (($(stat --format %s "build_output/logs/$job.log") >= 1 << 30))
    rm -r build_output
    judge "1 GB of output ($job, container $TFCI_DOCKER_ENABLE): $(($(<peak) / 1000)) MB at most" "$(<peak)" 50000
  done
done

cd "$root"
cold=$(microseconds env CARGO_TARGET_DIR="$scratch/target" taskset --cpu-list 0,1 cargo xtask version)
judge "a cold cargo xtask version on two cores: $((cold / 1000000)) s" "$cold" 120000000
exit "$missed"
