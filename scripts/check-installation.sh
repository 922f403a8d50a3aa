#!/usr/bin/env bash
# Uses a release archive, unpacked elsewhere, in each way that the docs describe, and then the Rust
# crate as a git dependency on this repository's HEAD.
# usage: check-installation.sh ARCHIVE
set -euo pipefail
archive=$(realpath "${1:?usage: check-installation.sh ARCHIVE}")
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
unset "${!TFCI@}" CARGO_TARGET_DIR LD_LIBRARY_PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

prefix=$scratch/unpacked
model=$root/tests/conformance/models/keras3_mlp
input=(1 0 1 0 1 0 1 0 1 0 1 0)
# What examples/predict.c prints with TensorFlow 2.22's library.
scores="0.242 0.108 0.168 0.246 0.236"

# expect WHAT TEXT COMMAND...
expect() {
  local printed
  printed=$("${@:3}")
  [[ $printed == *"$2"* ]] || { echo "error: $1 printed '$printed', without '$2'" >&2 && return 1; }
  echo "ok $1"
}

predicts() { expect "$1" "$scores" "$2" "$model" serving_default_x StatefulPartitionedCall_1 "${input[@]}"; }

mkdir "$prefix"
tar -C "$prefix" -xf "$archive"
expect tfci "$(cd "$root" && "$prefix/bin/tfci" version)" "$prefix/bin/tfci" --version
expect runnel serving_default "$prefix/bin/runnel" inspect "$model"

read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs tensorflow)
cc "$root/examples/predict.c" "${flags[@]}" -Wl,-rpath,"$prefix/lib" -o predict
predicts pkg-config ./predict

cp "$root/examples/predict.c" .
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(predict C)
find_package(tensorflow 2.22 REQUIRED)
add_executable(predict predict.c)
target_link_libraries(predict tensorflow::tensorflow)
END
cmake -B built -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build built >/dev/null
predicts CMake built/predict

cargo new --quiet client
cd client
cargo add --quiet --git "file://$root" runnel
cat >src/main.rs <<'END'
fn main() -> runnel::Result<()> {
    let model = runnel::SavedModel::open(std::env::args().nth(1).unwrap())?;
    let x = runnel::Tensor::new(&[1, 12], &[1.0_f32, 0.0].repeat(6))?;
    let outputs = model.call("serving_default", &[("x", &x)])?;
    outputs.get("output_0")?.as_slice::<f32>()?.iter().for_each(|score| print!("{score:.3} "));
    Ok(())
}
END
expect "a git dependency" "$scores" env CARGO_PROFILE_DEV_DEBUG=false cargo run --quiet "$model"
