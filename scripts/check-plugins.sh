#!/usr/bin/env bash
# Checks the good test plugins on our library and on TensorFlow 2.22's, built against each one's
# headers. Give it the folder that holds `runnel` and libtensorflow.so.
set -euo pipefail

if [[ ! -x ${1:-}/runnel ]]; then
  echo "usage: $0 FOLDER, where the folder holds runnel and libtensorflow.so" >&2
  exit 2
fi
root=$(dirname -- "$0")/..
python=$("$root/scripts/reference-python.sh")
tensorflow=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/tensorflow

status=0
for library in "$1/libtensorflow.so" "$tensorflow/libtensorflow_cc.so.2"; do
  for headers in "" "$tensorflow/include"; do
    echo "$library, with ${headers:-our headers}:"
    "$root/tests/plugins/run.sh" good "$1/runnel" "$library" ${headers:+"$headers"} || status=1
  done
done
exit "$status"
