#!/usr/bin/env bash
# Checks a release build on six full-size models, then times it beside TensorFlow and ONNX Runtime.
# Fails if an answer is wrong or a goal of docs/performance.md is missed. Run it alone.
# usage: bench-models.sh PREFIX [OPTION...]     (a folder from `tfci install`; options replace --goals)
set -euo pipefail
prefix=$(realpath "${1:?usage: bench-models.sh PREFIX [OPTION...]}")
shift
(($#)) || set -- --goals
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PYTHONDONTWRITEBYTECODE=1 TF_CPP_MIN_LOG_LEVEL=3

python=$(scripts/reference-python.sh onnxruntime tf2onnx)
tensorflow=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')/tensorflow
# 750 MB, which takes a few minutes to make.
zoo=${XDG_CACHE_HOME:-$HOME/.cache}/runnel/zoo
if [[ ! -e $zoo/.complete ]]; then
  "$python" tests/zoo/zoo.py "$zoo"
  "$python" scripts/bench/to_onnx.py "$zoo"
  touch "$zoo/.complete"
fi

"$prefix/bin/runnel" check --cases "$zoo"
"$python" scripts/bench/compare.py --zoo "$zoo" --ours "$prefix/lib/libtensorflow.so" \
  --tensorflow "$tensorflow/libtensorflow_cc.so.2" "$@"
