#!/usr/bin/env bash
# usage: tests/fuzz/run.sh [TARGET SECONDS [LIBFUZZER_FLAG...]]
# Without arguments, a short seeded pass of both targets. With them, fuzzes `load` or `run` for that
# long, from a corpus that grows in build/fuzz. Inputs that fail are saved in build/fuzz/findings.
# FUZZ_CC names another compiler, such as one for 32 bits; see docs/testing.md.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source tests/setup.sh

folder=native${FUZZ_CC:+-other}
install_packages
./build.sh package fuzzers "NATIVE=$folder" ${FUZZ_CC:+"NATIVE_CC=$FUZZ_CC"}
mkdir -p build/fuzz/{findings,load,run}

seeds=build/fuzz/seeds
rm -rf $seeds
with_node 26 node tests/fuzz/write-seeds.js $seeds
CORPUS=$seeds SEEDS=12 with_node 26 node --test --test-reporter=dot tests/{ops,passes}/*.test.js

export UBSAN_OPTIONS=print_stacktrace=1
# The entropic schedule takes longer than these targets do, and few models survive many changes.
flags=(-max_len=16384 -timeout=120 -entropic=0 -mutate_depth=2
  -artifact_prefix=build/fuzz/findings/ -print_final_stats=1)

if (($#)); then
  exec "build/$folder/fuzz-$1" "${flags[@]}" -max_total_time="$2" "${@:3}" "build/fuzz/$1" $seeds
fi

for target in load run; do
  rm -rf build/fuzz/short && mkdir build/fuzz/short
  # Traced comparisons hold addresses, which would make each pass a different one.
  "build/$folder/fuzz-$target" "${flags[@]}" -seed=1 -runs=12000 -use_cmp=0 -reload=0 -verbosity=0 \
    build/fuzz/short $seeds
done
