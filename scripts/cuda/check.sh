#!/usr/bin/env bash
# Checks the CUDA path without a GPU: the conformance cases on an emulated one, then the device's
# own tests, and every kernel, with those just generated, under the real NVRTC.
# usage: check.sh [CARGO_FLAG...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export RUNNEL_CUDA_CACHE=$scratch/cache

# These packages are those of `cargo xtask test`, so nothing is compiled again.
tests=(cargo test --workspace --exclude xtask "$@" --test)

runtime/cuda/emulator/build.sh "$scratch/gpu"
TF_CUDA_PATHS=$scratch/gpu RUNNEL_CUDA=1 NVIDIA_TF32_OVERRIDE=0 TF_GPU_ALLOCATOR=cuda_malloc \
  "${tests[@]}" conformance -- --quiet
if [[ ! -d $RUNNEL_CUDA_CACHE ]]; then
  echo "error: the conformance cases ran no kernel on the emulated GPU" >&2
  exit 1
fi

TF_CUDA_PATHS=${TF_CUDA_PATHS:-${XDG_CACHE_HOME:-$HOME/.cache}/runnel/nvrtc} \
  "${tests[@]}" cuda -- --quiet --include-ignored
