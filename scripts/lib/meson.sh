# shellcheck shell=bash
# Sets $BUILD_DIR up at one of three levels, each of which holds the one before.
# Source common.sh first.

# shellcheck source=scripts/lib/toolkits.sh
source "$ROOT/scripts/lib/toolkits.sh"

# configure OPTION...: the options of an existing build are kept, unless they are given again.
configure() {
  local log=$BUILD_DIR/configure.log again=()
  mkdir -p "$BUILD_DIR"
  if [[ -f $BUILD_DIR/build.ninja ]]; then
    (($#)) || return 0
    again=(--reconfigure)
  fi
  meson setup "${again[@]}" "$@" "$BUILD_DIR" "$ROOT" >"$log" 2>&1 || {
    cat "$log" >&2
    die "Meson could not set up $BUILD_DIR"
  }
}

# For the builds that only tests use: most of their time would go to the same headers over and over.
# shellcheck disable=SC2034
UNITY_OPTIONS=(-Dunity=on -Dunity_size=20)

# unity_compiler COMPILER: the value for CXX that goes with those options.
unity_compiler() { printf '%q ' "${SYSTEM_PYTHON:-/usr/bin/python3}" "$ROOT/scripts/lib/unity.py" "$1"; }

# compile [TARGET...]
compile() { ninja -C "$BUILD_DIR" -j "$(nproc)" "$@" >&2; }

need_product_packages() {
  need_packages g++ meson ninja-build pkg-config libspdlog-dev libfmt-dev libdw-dev \
    libcli11-dev nlohmann-json3-dev libiberty-dev
}

configure_product() {
  need_product_packages
  configure "$@"
}

configure_simulator() {
  need_product_packages
  need_toolkits
  configure -Dsimulator=true -Dtoolkits="$DOWNLOADS_DIR/toolkits" "$@"
}

configure_tests() {
  need_packages libgtest-dev libgmock-dev clang libclang-dev binutils dwz python3 hipcc libamdhip64-dev \
    libhsa-runtime-dev python3-pytest libbenchmark-dev libunwind-dev cmake
  configure_simulator -Dtests=true "$@"
}
