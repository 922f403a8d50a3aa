#!/usr/bin/env bash
# Tries the passes on many more random graphs than the tests do, and loads the plugins that
# were built against TensorFlow's own headers.
set -euo pipefail
cd -- "$(dirname -- "$0")/.."

RUNNEL_GRAPH_SEEDS=0..2000 cargo test --locked --package runnel --test runtime optimizer::property

cargo build --locked --package runnel-capi
python=$(scripts/reference-python.sh)
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
for group in grappler examples kernels device beyond; do
  PLUGIN_INCLUDE=$packages/tensorflow/include tests/c/run.sh "${CARGO_TARGET_DIR:-target}/debug" "$group"
done
