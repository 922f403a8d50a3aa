#!/usr/bin/env bash
# Installs tfci from this repository's HEAD as a user would, then runs `init` and `ci` on a new crate
# and on two published ones, on the host and in the container. Needs Docker and the build image.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
image=${TFCI_DOCKER_IMAGE:-runnel-build:bookworm}
# This may run as a step, whose variables are not the inner runs' settings.
unset "${!TFCI@}" CARGO_TARGET_DIR
scratch=$(mktemp -d)
tfci=$scratch/installed/bin/tfci
projects=(fresh published/semver published/itoa)

clean_up() {
  for project in "${projects[@]}"; do
    (cd "$scratch/$project" && "$tfci" container rm) >/dev/null 2>&1 || true
  done
  rm -rf "$scratch"
}
trap clean_up EXIT

cd "$scratch"
cargo install --quiet --locked --git "file://$root" --root installed xtask
cargo new --quiet --lib fresh
cargo new --quiet --lib shopping-list
(cd shopping-list && cargo add --quiet semver@1 itoa@1 && cargo vendor --quiet ../published >/dev/null)

for project in "${projects[@]}"; do
  cd "$scratch/$project"
  "$tfci" init --image "$image"
  if command -v actionlint >/dev/null; then actionlint .github/workflows/tfci.yml; fi
  for enable in 0 1; do
    TFCI_DOCKER_ENABLE=$enable "$tfci" ci --strict --quiet
    [[ $(grep -c '"container": "' build_output/report.json) == $((2 * enable)) ]]
  done
done
