#!/usr/bin/env bash
# usage: tests/fuzz/run.sh [TARGET SECONDS [LIBFUZZER_FLAG...]]
# Without arguments, a short seeded pass of both targets. With them, fuzzes `load` or `run` for that
# long, from a corpus that grows in build/fuzz. Inputs that fail are saved in build/fuzz/findings.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source tests/setup.sh

install_packages
./build.sh fuzzers
mkdir -p build/fuzz/{findings,load,run}
node tests/fuzz/write-seeds.js build/fuzz/onnx

export UBSAN_OPTIONS=print_stacktrace=1
flags=(-max_len=16384 -timeout=25 -artifact_prefix=build/fuzz/findings/ -print_final_stats=1)

if (($#)); then
  exec "build/native/fuzz-$1" "${flags[@]}" -max_total_time="$2" "${@:3}" "build/fuzz/$1" build/fuzz/onnx
fi

for target in load run; do
  rm -rf build/fuzz/short && mkdir build/fuzz/short
  # Traced comparisons hold addresses, which would make each pass a different one.
  "build/native/fuzz-$target" "${flags[@]}" -seed=1 -runs=12000 -use_cmp=0 -reload=0 -verbosity=0 \
    build/fuzz/short build/fuzz/onnx
done
