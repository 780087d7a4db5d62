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

# run_on_wgpu FILE...: in Deno, whose WebGPU is Firefox's too. It serves one test file in a process.
run_on_wgpu() {
  local deno file
  deno=$(conda_prefix deno-2 deno=2)/bin/deno
  for file; do
    DEVICE=gpu with_gpu "$deno" test -A --no-check --no-lock --node-modules-dir=manual \
      --unstable-webgpu "$file"
  done
}

install_packages
[[ ${CHROMIUM:-} ]] || install_programs chromium
./build.sh

shared=(tests/{conformance,generate,ops,passes}/*.test.js tests/zoo/families.test.js)
if [[ ${1:-} == --quick ]]; then
  export SEEDS=3
  run_on gpu tests/gpu/*.test.js "${shared[@]}"
  run_on bare-gpu tests/gpu/{attention,bytes,lines,products}.test.js
  run_on_wgpu tests/gpu/{runs,streamed-passes}.test.js
else
  run_on gpu tests/gpu/{.,large}/*.test.js "${shared[@]}"
  run_on bare-gpu tests/gpu/*.test.js "${shared[@]}"
  run_on_wgpu tests/gpu/{runs,streamed-passes,attention,bytes,convolutions,elementwise}.test.js \
    tests/gpu/{experts,lines,movement,products,recurrent,sampling}.test.js
fi
