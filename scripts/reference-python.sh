#!/usr/bin/env bash
# Prints the path of a Python that has TensorFlow 2.22 and any further packages named, installing
# them in a cache folder the first time.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/runnel/reference
[[ -x $folder/bin/pip ]] || python3 -m venv --clear "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check tensorflow-cpu==2.22.0 "$@" >&2
echo "$folder/bin/python"
