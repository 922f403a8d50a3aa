#!/usr/bin/env bash
# The `cuda` job: packs a release build with the full-size models, and proves it on this machine's GPU.
# usage: job.sh FOLDER     (for the build, the models and the kit; python3 needs numpy and PyTorch)
set -euo pipefail
folder=$(realpath -m "${1:?usage: job.sh FOLDER}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
export PYTHONDONTWRITEBYTECODE=1 TF_CPP_MIN_LOG_LEVEL=3

cargo xtask install --prefix "$folder/prefix"
if [[ ! -e $folder/zoo/.complete ]]; then
  "$(scripts/reference-python.sh)" tests/zoo/zoo.py "$folder/zoo"
  touch "$folder/zoo/.complete"
fi
python3 scripts/cuda/pack.py "$folder/prefix" "$folder/zoo" "$folder/kit"
python3 "$folder/kit/prove.py"
