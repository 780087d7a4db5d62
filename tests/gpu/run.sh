#!/usr/bin/env bash
# usage: [REAL_GPU=1] tests/gpu/run.sh [--quick]
# Runs the GPU's own tests, and the others that take a device, on a software adapter. --quick tries
# few seeds, and leaves out the large models and most of what the bare adapter repeats.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source tests/setup.sh

# run_on DEVICE FILE...
run_on() {
  DEVICE=$1 with_gpu with_node 26 node --test --test-reporter=spec \
    --test-concurrency="$(getconf _NPROCESSORS_ONLN)" "${@:2}"
}

install_packages
[[ ${CHROMIUM:-} ]] || install_programs chromium
./build.sh

shared=(tests/{conformance,generate,ops,passes}/*.test.js tests/zoo/families.test.js)
if [[ ${1:-} == --quick ]]; then
  export SEEDS=3
  run_on gpu tests/gpu/*.test.js "${shared[@]}"
  run_on bare-gpu tests/gpu/{attention,bytes,lines,products}.test.js
else
  run_on gpu tests/gpu/{.,large}/*.test.js "${shared[@]}"
  run_on bare-gpu tests/gpu/*.test.js "${shared[@]}"
fi
