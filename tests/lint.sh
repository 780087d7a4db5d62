#!/usr/bin/env bash
# usage: tests/lint.sh [--fix] [CHECK...]
# Runs the formatters and linters: format, tidy, shell, js, types and python, or just those named.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tests/setup.sh

fix=
if [[ ${1:-} == --fix ]]; then
  fix=1
  shift
fi

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

check_format() {
  if [[ $fix ]]; then
    files '*.c' '*.h' | xargs -0 clang-format -i
  else
    files '*.c' '*.h' | xargs -0 clang-format --dry-run -Werror
  fi
}

check_tidy() { MAKEFLAGS=--keep-going ./build.sh tidy; }
check_shell() { files '*.sh' .ci/run | xargs -0 shellcheck -x; }
check_js() { biome check --error-on-warnings ${fix:+--write} .; }

check_types() {
  ./build.sh && files tsconfig.json '*/tsconfig.json' | xargs -0 -n 1 tsc --noEmit -p
}

check_python() {
  if [[ $fix ]]; then ruff format . && ruff check --fix .; else ruff format --check . && ruff check .; fi
}

install_packages
linters=$(conda_prefix lint clang-format=21 clang-tools=21 shellcheck=0.11 ruff=0.16)
export PATH=$PWD/node_modules/.bin:$linters/bin:$PATH

(($#)) || set -- format shell js python types tidy
failed=
for check; do
  echo "lint: $check"
  "check_$check" || failed+=" $check"
done
[[ ! $failed ]] || die "these checks failed:$failed"
