#!/usr/bin/env bash
# usage: tests/with-build.sh ARGUMENT...
# Installs and builds what is missing, then runs Node with the arguments. NODE_MAJOR picks its version.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tests/setup.sh

install_packages
./build.sh >&2
with_node "${NODE_MAJOR:-26}" node "$@"
