#!/usr/bin/env bash
# Installs and builds what is missing, then runs every quick test.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tests/setup.sh

# Prints the test files whose paths do not start with the pattern.
tests_outside() {
  find tests -name node_modules -prune -o -name '*.test.js' -print | sort |
    grep -vE "^tests/($1)"
}

run_tests() {
  tests_outside "$2" | with_node "$1" xargs node --test --test-reporter=spec \
    --test-concurrency="$(getconf _NPROCESSORS_ONLN)"
}

install_packages
[[ ${CHROMIUM:-} ]] || install_programs chromium
./build.sh package native

# These have commands of their own.
slow='hosts|zoo|fuzz|gpu'
run_tests 26 "($slow)/"
# Node 20 has no relaxed SIMD. What runs natively or in a browser is the same under it, and it
# cannot parse the `using` of two tests.
run_tests 20 "($slow|native|operators|web|ops|passes|bench)/|api/(keep|operators)\."
