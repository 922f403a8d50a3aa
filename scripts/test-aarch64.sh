#!/usr/bin/env bash
# Runs the CPU kernels' tests for 64-bit Arm under emulation, which covers the NEON code.
# It needs Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross, and installs the
# standard library for that target.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=aarch64-unknown-linux-gnu
# conda-forge has this target for some versions only.
conda_version=1.94.0
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/runnel/aarch64-$conda_version

if [[ -d $(rustc --print target-libdir --target $target) ]]; then
  : # The current toolchain has it.
elif [[ -e $toolchain/.complete ]] || command -v micromamba >/dev/null; then
  if [[ ! -e $toolchain/.complete ]]; then
    rm -rf "$toolchain"
    # Without dependencies, since those are a C compiler, which the host has.
    micromamba create --quiet --yes --no-deps --prefix "$toolchain" --override-channels --channel conda-forge \
      {rust,"rust-std-$(rustc --print host-tuple)",rust-std-$target}="$conda_version"
    touch "$toolchain/.complete"
  fi
  export RUSTC=$toolchain/bin/rustc
else
  rustup target add $target
fi

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/aarch64
cargo test --locked --package runnel-cpu --target $target --lib --tests -- "$@"
