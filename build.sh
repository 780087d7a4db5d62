#!/usr/bin/env bash
# Builds Linnet, fetching the tools that it lacks into a cache. Needs no root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

usage() {
  cat <<'TEXT'
usage: ./build.sh [--quick] [TARGET...]

  --quick   skip the final optimiser and keep function names, for development and profiling
  TARGET    package (the default): the four binaries and the JavaScript, in dist/
            binaries: the four binaries alone
            native: the engine under ASan and UBSan, in build/native/

Downloads go to LINNET_CACHE, by default ~/.cache/linnet.
TEXT
}

arguments=()
for argument; do
  case $argument in
    -h | --help) usage && exit ;;
    --quick) arguments+=(QUICK=1) ;;
    -*) usage >&2 && exit 2 ;;
    *) arguments+=("$argument") ;;
  esac
done

# shellcheck source=wasm/build/toolchain.sh
source wasm/build/toolchain.sh
use_toolchain
make --no-print-directory -s -f wasm/build/Makefile -j "$(getconf _NPROCESSORS_ONLN)" \
  ${arguments[@]+"${arguments[@]}"}
