#!/usr/bin/env bash
# Builds the emulated GPU into FOLDER, for TF_CUDA_PATHS to name. Further arguments go to g++.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
mkdir -p "${1:?usage: build.sh FOLDER [FLAG...]}"
folder=$(realpath "$1")
shift

# One translation unit, so that the check of each memory access is inlined. The name libcuda.so is
# the first that cudarc asks the linker for, which then finds this library before any real driver.
printf '#include "%s.cc"\n' memory blocks driver nvrtc cublaslt |
  g++ -std=c++17 -O1 -Wall -Wextra -Werror -U_FORTIFY_SOURCE -fPIC -fno-semantic-interposition -shared \
    -I "$here" -DEMULATOR_FOLDER="\"$folder\"" -Wl,-soname,libcuda.so "$@" \
    -x c++ - -o "$folder/libcuda.so.1"
cp "$here"/{device,dialect}.h "$folder"
ln -sf libcuda.so.1 "$folder/libnvrtc.so.12"
ln -sf libcuda.so.1 "$folder/libcublasLt.so.12"
