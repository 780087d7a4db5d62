#!/usr/bin/env bash
# Builds Linnet, fetching the tools that it lacks into a cache. Needs no root.
set -euo pipefail
caller=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")"

usage() {
  cat <<'TEXT'
usage: ./build.sh [--quick] [TARGET...]
       ./build.sh [--quick] --for MODEL...

  --quick   skip the final optimiser and keep function names, for development and profiling
  TARGET    package (the default): the four binaries and the JavaScript, in dist/
            binaries: the four binaries alone
            native: the engine under ASan and UBSan, in build/native/
  --for     the four binaries with only what these models need, in build/for/

Downloads go to LINNET_CACHE, by default ~/.cache/linnet.
TEXT
}

arguments=()
models=()
tailored=
for argument; do
  case $tailored:$argument in
    *:-h | *:--help) usage && exit ;;
    *:--quick) arguments+=(QUICK=1) ;;
    :--for) tailored=1 ;;
    *:-*) usage >&2 && exit 2 ;;
    :*) arguments+=("$argument") ;;
    *) models+=("$argument") ;;
  esac
done
[[ ! $tailored || ${#models[@]} -gt 0 ]] || { usage >&2 && exit 2; }

build() {
  make --no-print-directory -s -f wasm/build/Makefile -j "$(getconf _NPROCESSORS_ONLN)" \
    ${arguments[@]+"${arguments[@]}"} "$@"
}

# shellcheck source=wasm/build/toolchain.sh
source wasm/build/toolchain.sh
exclusively use_toolchain
if [[ $tailored ]]; then
  build probe
  (chooser=$PWD/build/tailor/choose.mjs && cd "$caller" && node "$chooser" "${models[@]}")
  build tailored
else
  build
fi
