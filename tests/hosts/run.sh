#!/usr/bin/env bash
# usage: tests/hosts/run.sh [FILE...]
# Installs and builds what is missing, then runs the slow tests: packaging, browsers and libraries.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

(($#)) || set -- tests/hosts/*.test.js
exec tests/with-build.sh --test --test-reporter=spec --test-concurrency=2 "$@"
