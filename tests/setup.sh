# shellcheck shell=bash
# What the tests, the benchmark and the linters need besides the build's tools. Sourced from the top
# of the checkout.

# shellcheck source=wasm/build/toolchain.sh
source wasm/build/toolchain.sh

# Prints the folder of a Node with this major version, installing one if there is none at hand.
node_folder() {
  local node
  for node in "$(command -v node)" "$LINNET_CACHE/emscripten/bin/node"; do
    if [[ $("$node" --version 2>/dev/null) == "v$1."* ]]; then
      dirname "$node"
      return
    fi
  done
  node=$(conda_prefix "node-$1" "nodejs=$1") || exit
  echo "$node/bin"
}

# with_node MAJOR COMMAND...: only `node` itself goes on PATH, not all that lies beside it.
with_node() {
  local folder link=$PWD/build/node-$1
  folder=$(node_folder "$1") || exit
  mkdir -p "$link"
  [[ $folder == "$link" ]] || ln -sf "$folder/node" "$link/node"
  PATH=$link:$PATH "${@:2}"
}

# with_gpu COMMAND...: gives Dawn Mesa's software adapter, unless REAL_GPU is set.
with_gpu() {
  [[ ${REAL_GPU:-} ]] && { "$@"; return; }
  local mesa link=$PWD/build/vulkan
  mesa=$(conda_prefix lavapipe mesa-lavapipe libvulkan-loader) || exit
  # Only the loader goes on the path, not all that lies beside it.
  mkdir -p "$link"
  ln -sf "$mesa/lib/libvulkan.so.1" "$link"
  LD_LIBRARY_PATH=$link VK_DRIVER_FILES=$(echo "$mesa"/share/vulkan/icd.d/lvp_icd.*.json) "$@"
}

install_packages() {
  [[ node_modules/.package-lock.json -nt package-lock.json ]] ||
    npm ci --ignore-scripts --no-audit --no-fund >&2
}

# Debian's packages, for what conda-forge lacks. A program of the same name will do. As root on
# Debian or the like, as in a container, installs those that are missing.
install_programs() {
  local name missing=()
  for name; do
    command -v "$name" >/dev/null || dpkg -s "$name" &>/dev/null || missing+=("$name")
  done
  if ((${#missing[@]} && EUID == 0)) && command -v apt-get >/dev/null; then
    echo "linnet: installing ${missing[*]} with apt-get" >&2
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >&2
  fi
}
