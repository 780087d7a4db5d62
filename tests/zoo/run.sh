#!/usr/bin/env bash
# usage: tests/zoo/run.sh [FILE...]
# Checks published and exported models against onnxruntime. The first run downloads about 3 GB of
# models and Python packages into the cache.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

(($#)) || set -- tests/zoo/*.test.js
# One at a time, since they share one Python.
exec tests/with-build.sh --test --test-reporter=spec --test-concurrency=1 "$@"
