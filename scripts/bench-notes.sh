#!/usr/bin/env bash
# Times `tfci notes draft` against towncrier, and at ten times as many fragments. Run it alone.
# Fails unless tfci is at least 5 times faster and takes at most 15 times as long for ten times more.
# usage: bench-notes.sh TFCI_BINARY [FRAGMENTS]     (a release build; 10000 by default)
set -euo pipefail
tfci=$(realpath "${1:?usage: bench-notes.sh TFCI_BINARY [FRAGMENTS]}")
count=${2:-10000}
rounds=5
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 -m venv venv
venv/bin/pip install --quiet towncrier
towncrier=$scratch/venv/bin/towncrier

# project FOLDER FRAGMENTS: a repository that both tools read.
project() {
  local kinds=(feature bugfix doc removal) issue
  mkdir -p "$1/release-notes"
  for ((issue = 1; issue <= $2; issue++)); do
    echo "Change $issue makes the library do one more thing well." >"$1/release-notes/$issue.${kinds[issue % 4]}.md"
  done
  printf '[tool.towncrier]\ndirectory = "release-notes"\nfilename = "RELEASE.md"\n' >"$1/towncrier.toml"
  git -C "$1" init --quiet
  git -C "$1" -c user.name=Bench -c user.email=bench@example.org commit --quiet --allow-empty --message Start
}

# draft FOLDER FRAGMENTS COMMAND...: prints the microseconds that it took, if it left out no note.
draft() {
  local start=${EPOCHREALTIME//[^0-9]/} end notes
  (cd "$1" && "${@:3}") >output 2>errors || { cat errors >&2 && return 1; }
  end=${EPOCHREALTIME//[^0-9]/}
  notes=$(grep -c 'Change [0-9]' output || true)
  ((notes == $2)) || { echo "error: $3 drafted $notes of $2 notes" >&2 && return 1; }
  echo $((end - start))
}

median() { sort -n "$1" | sed -n "$(((rounds + 1) / 2))p"; }

project small "$count"
project large $((10 * count))
# The three alternate, so that drift hits them alike.
for ((round = 0; round < rounds; round++)); do
  draft small "$count" "$tfci" notes draft >>ours
  draft small "$count" "$towncrier" build --draft --name bench --version 1.0.0 >>peer
  draft large $((10 * count)) "$tfci" notes draft >>ours-large
done

awk -v count="$count" -v name="$("$towncrier" --version)" \
  -v ours="$(median ours)" -v peer="$(median peer)" -v large="$(median ours-large)" 'BEGIN {
  is_fast = peer >= 5 * ours
  is_linear = large <= 15 * ours
  printf "%d fragments: tfci %d ms; %s: %d ms; %.1f times faster: %s\n",
    count, ours / 1000, name, peer / 1000, peer / ours, is_fast ? "met" : "MISSED"
  printf "%d fragments: tfci %d ms; %.1f times as long: %s\n",
    10 * count, large / 1000, large / ours, is_linear ? "met" : "MISSED"
  exit !(is_fast && is_linear)
}'
