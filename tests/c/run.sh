#!/usr/bin/env bash
# Compiles the C programs here and in examples/ against our headers, and runs them.
#
#   run.sh LIBRARY_FOLDER           the folder that holds libtensorflow.so
#   run.sh LIBRARY_FOLDER core      the checks in core/ instead, which do not free what they make
#
# CC names the compiler. RUN_UNDER is a command to put before each program, such as valgrind.
set -euo pipefail

if [[ ! -f ${1:-}/libtensorflow.so || $# -gt 2 || ${2:-core} != core ]]; then
  echo "usage: $0 LIBRARY_FOLDER [core], where the folder holds libtensorflow.so" >&2
  exit 2
fi
unset CDPATH
library=$(cd -- "$1" && pwd)/libtensorflow.so
root=$(cd -- "$(dirname -- "$0")/../.." && pwd)
models=$root/tests/conformance/models
read -ra compiler <<<"${CC:-cc}"
read -ra run_under <<<"${RUN_UNDER:-}"

scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
cd -- "$scratch"
# The loader looks for the SONAME, which Cargo's output folder lacks.
ln -s -- "$library" libtensorflow.so
ln -s -- "$library" libtensorflow.so.2

passed=0
failed=0

# check NAME COMMAND...: shows the command's output only if it fails.
check() {
  local name=$1
  shift
  if "$@" >log 2>&1 </dev/null; then
    echo "ok   $name"
    passed=$((passed + 1))
  else
    echo "FAIL $name (exit status $?)"
    tail -n 30 log | sed 's/^/     /'
    failed=$((failed + 1))
  fi
}

compile() {
  "${compiler[@]}" -std=c11 -pedantic -Wall -Wextra -Werror -g -pthread \
    -I"$root/runtime/include" "$1" -o "$2" -L. -ltensorflow -lm
}

run() {
  LD_LIBRARY_PATH=$PWD "${run_under[@]}" "$@"
}

# A program given no check's name lists them all.
build_and_list() {
  compile "$root/tests/c/$1.c" "$1" && run "./$1" "$models" >names && [[ -s names ]]
}

# The expected line is what this same program prints with TensorFlow 2.22's library.
example_predicts() {
  local expected="prediction: 0.242 0.108 0.168 0.246 0.236" printed
  compile "$root/examples/predict.c" predict || return
  printed=$(run ./predict "$models/keras3_mlp" serving_default_x StatefulPartitionedCall_1 \
    1 0 1 0 1 0 1 0 1 0 1 0) || return
  echo "got '$printed', want '$expected'"
  [[ $printed == "$expected" ]]
}

own_programs() {
  for source in "$root"/tests/c/*.c; do
    program=$(basename -- "$source" .c)
    : >names
    check "$program.c builds" build_and_list "$program"
    # A process for each check, so that a crash costs only that one.
    while read -r name; do
      check "$program/$name" run "./$program" "$models" "$name"
    done <names
  done
  check "examples/predict.c" example_predicts
}

build_core() {
  "${compiler[@]}" -std=gnu11 -Wall -Wextra -Werror -g -pthread -rdynamic -I"$root/runtime/include" \
    "$root/tests/c/core/main.c" "$root"/tests/c/core/core_*.c -o core -L. -ltensorflow -ldl -lm &&
    sed -n 's/^CHECK(\([a-z0-9_]*\)).*/\1/p' "$root"/tests/c/core/core_*.c >names && [[ -s names ]]
}

core_checks() {
  export CHECK_DATA=$root/tests/c/core/data
  : >names
  check "core builds" build_core
  while read -r name; do
    check "core/$name" run ./core "check_$name"
  done <names
}

if [[ $# -eq 2 ]]; then core_checks; else own_programs; fi

echo "$passed passed, $failed failed"
[[ $failed -eq 0 ]]
