# shellcheck shell=bash
# Finds the build's tools, or installs pinned ones into the cache. Sourced, not run.

LINNET_CACHE=${LINNET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/linnet}

die() {
  printf 'linnet: %s\n' "$@" >&2
  exit 1
}

# conda_prefix NAME PACKAGE...: prints the folder that holds these packages, installing them once.
conda_prefix() {
  local prefix=$LINNET_CACHE/$1 installer
  shift
  if [[ ! -f $prefix/.packages || $(<"$prefix/.packages") != "$*" ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) ||
      die "this needs $*, from conda-forge." \
        "Install micromamba (https://mamba.readthedocs.io), mamba or conda, and run it again."
    echo "linnet: installing $* into $prefix" >&2
    rm -rf "$prefix"
    "$installer" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2 ||
      die "could not install $*"
    echo "$*" >"$prefix/.packages"
  fi
  echo "$prefix"
}

# install_wheels PREFIX WHEEL...: installs these from PyPI, once, for the Python in that folder.
install_wheels() {
  local prefix=$1
  shift
  [[ -f $prefix/.wheels && $(<"$prefix/.wheels") == "$*" ]] && return
  echo "linnet: installing $* into $prefix" >&2
  "$prefix/bin/python" -I -m pip install -q --root-user-action=ignore --only-binary=:all: \
    "$@" >&2 || die "could not install $*"
  echo "$*" >"$prefix/.wheels"
}

onnx_folder_in() {
  dirname "$(find "$1/lib" -name onnx-ml.proto -path '*/site-packages/onnx/*' | head -n 1)"
}

# Prints the folder of ONNX's Python package, which holds onnx-ml.proto and writes the node cases.
# It comes from PyPI, since conda-forge lags behind its releases.
onnx_package() {
  local version=1.24.0 prefix
  # ONNX leaves a float that does not fit a 2- or 4-bit integer undefined, but its cases cast some.
  # This ml_dtypes wraps them, as the older cases and onnxruntime do; 0.7 would expect zeros.
  local wheels=("onnx==$version" numpy==2.4.6 ml_dtypes==0.5.4 protobuf==7.37.1 pillow==13.0.0)
  prefix=$(conda_prefix "onnx-${version%.*}" python=3.12 pip) || exit
  install_wheels "$prefix" "${wheels[@]}"
  onnx_folder_in "$prefix"
}

# The same for an older release, whose backend cases include PyTorch's and use older opsets.
older_onnx_package() {
  local prefix
  prefix=$(conda_prefix onnx onnx=1.22) || exit
  onnx_folder_in "$prefix"
}

# Prints a Python that has native onnxruntime, for the benchmark.
native_peer_python() {
  local prefix
  prefix=$(conda_prefix onnxruntime python=3.12 pip) || exit
  install_wheels "$prefix" onnxruntime==1.32.0 numpy==2.4.6
  echo "$prefix/bin/python"
}

# Emscripten 4.0.9 is the oldest that is known to build this.
has_recent_emscripten() {
  local version
  version=$(emcc -dumpversion 2>/dev/null) || return 1
  [[ $(printf '4.0.9\n%s\n' "$version" | sort -V | head -n 1) == 4.0.9 ]]
}

emscripten_prefix() { conda_prefix emscripten emscripten=4.0.9; }

use_emscripten() {
  has_recent_emscripten && return
  local prefix
  prefix=$(emscripten_prefix)
  # The binaryen that comes with that package is too old for its own optimised links.
  EM_BINARYEN_ROOT=$(conda_prefix binaryen binaryen=121)
  export EM_BINARYEN_ROOT PATH=$prefix/bin:$PATH
}

# Debian's source package is the release tarball itself, and a mirror is often nearer than GitHub.
download_debian_source() (
  command -v apt-get >/dev/null || exit 1
  mkdir -p sources lists/partial cache
  shopt -s nullglob
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ -f $list ]] && grep -q debian "$list" &&
      sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"sources/${list##*/}"
  done
  private=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/sources"
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  apt-get "${private[@]}" update
  apt-get "${private[@]}" source --download-only protobuf-c && mv "protobuf-c_$1.orig.tar.gz" "$2"
) >/dev/null 2>&1

# Prints the folder of protobuf-c's source, whose runtime no binary package holds.
protobuf_c_source() {
  local version=1.4.1 sum=4cc4facd508172f3e0a4d3a8736225d472418aee35b4ad053384b137b220339f
  local name=protobuf-c-$version
  [[ -d $LINNET_CACHE/$name ]] || (
    work=$(mktemp -d "$LINNET_CACHE/download.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    download_debian_source $version source.tar.gz ||
      curl -fsSL -o source.tar.gz \
        "https://github.com/protobuf-c/protobuf-c/releases/download/v$version/$name.tar.gz" ||
      die "could not download $name"
    [[ $(node -p 'crypto.createHash("sha256").update(fs.readFileSync(0)).digest("hex")' \
      <source.tar.gz) == "$sum" ]] || die "the download of $name has the wrong checksum"
    tar xzf source.tar.gz && mv "$name" "$LINNET_CACHE/"
  ) || exit
  echo "$LINNET_CACHE/$name"
}

# Runs a command while no other build installs tools: under an override, npm builds a git URL once
# for each of its names, all at the same time. The lock names its holder, which may have died.
exclusively() {
  local lock=$LINNET_CACHE/lock holder
  mkdir -p "$LINNET_CACHE"
  [[ -w $LINNET_CACHE ]] || { "$@"; return; }
  until ln -s $$ "$lock" 2>/dev/null; do
    if holder=$(readlink "$lock") && ! kill -0 "$holder" 2>/dev/null; then rm -f "$lock"; else sleep 1; fi
  done
  "$@"
  rm -f "$lock"
}

# Puts emcc and make on PATH, and exports what the Makefile reads.
use_toolchain() {
  mkdir -p "$LINNET_CACHE"
  use_emscripten
  command -v make >/dev/null || PATH=$(conda_prefix make make)/bin:$PATH
  # The package's copy of the sources holds the generated ones, and so needs no generators.
  if [[ ! -f wasm/build/generated.mk ]]; then
    export PROTOBUF_C=build/generated
    return
  fi
  PROTOC_BIN=$(conda_prefix protobuf-c protobuf-c=1.5.2)/bin
  ONNX_PACKAGE=$(onnx_package)
  PROTOBUF_C=$(protobuf_c_source)
  export PROTOC_BIN ONNX_PACKAGE PROTOBUF_C
}
