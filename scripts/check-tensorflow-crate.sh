#!/usr/bin/env bash
# Runs the unit tests of the `tensorflow` crate, unmodified, against an installed Runnel.
#
#   check-tensorflow-crate.sh PREFIX
#
# CRATE_TARGET_DIR is a folder in which to keep the build for the next run.
set -euo pipefail
version=0.21.0
features=eager,experimental,tensorflow_unstable,ndarray
# As many as pass with TensorFlow's own library.
expected=107

if [[ $# -ne 1 || ! -d $1 ]]; then
  echo "usage: $0 PREFIX, where \`cargo xtask install --prefix PREFIX\` has run" >&2
  exit 2
fi
unset CDPATH
prefix=$(cd -- "$1" && pwd)

# The crate downloads TensorFlow if pkg-config fails, and would test another if it found one.
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
unset TENSORFLOW_NO_PKG_CONFIG
if ! found=$(pkg-config --variable=libdir tensorflow) ||
  [[ ! $found/libtensorflow.so -ef $prefix/lib/libtensorflow.so ]]; then
  echo "error: pkg-config does not find libtensorflow.so in $prefix/lib" >&2
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
cd -- "$scratch"
cargo new --quiet --lib --vcs none shopping-list
cd shopping-list
cargo add --quiet "tensorflow@=$version"
cargo vendor --quiet ../published >/dev/null

cd ../published/tensorflow
export CARGO_TARGET_DIR=${CRATE_TARGET_DIR:-$scratch/target} CARGO_PROFILE_DEV_DEBUG=0
RUSTFLAGS=--cap-lints=allow cargo test --quiet --lib --features "$features" | tee "$scratch/log"
if ! grep -q "^test result: ok. $expected passed; 0 failed" "$scratch/log"; then
  echo "error: $expected tests should have passed" >&2
  exit 1
fi
