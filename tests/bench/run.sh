#!/usr/bin/env bash
# Runs the benchmark. With --gpu on a machine that has none, Dawn gets the software adapter.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source tests/setup.sh

bench=(tests/with-build.sh tests/bench/bench.js "$@")
if [[ " $* " == *' --gpu '* ]] && ! tests/with-build.sh tests/support/gpu.js 2>/dev/null; then
  with_gpu "${bench[@]}"
else
  "${bench[@]}"
fi
