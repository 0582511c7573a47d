# shellcheck shell=bash
# The loader tests against an aarch64 build, under qemu-user. Source common.sh first.

# Needs the native test build. GoogleTest writes its report where GTEST_OUTPUT says.
test_aarch64() {
  local folder=$BUILD_DIR/aarch64 log=$BUILD_DIR/configure-aarch64.log
  # Each step is checked, since `set -e` is off in a function that is called before `||`.
  need_packages g++-aarch64-linux-gnu qemu-user || return
  if [[ ! -f $folder/build.ninja ]]; then
    meson setup --cross-file "$ROOT/scripts/lib/aarch64.ini" -Dbuildtype=plain -Dwerror=true \
      -Dcli=false -Dloader_hosts=true "$folder" "$ROOT" >"$log" 2>&1 || {
      cat "$log" >&2
      return 1
    }
  fi
  ninja -C "$folder" -j "$(nproc)" >&2 || return
  # The cross toolchain has no libunwind. qemu accepts MADV_WIPEONFORK and ignores it, so there a
  # child cannot tell that it is one unless a fork handler runs.
  LOADER_BUILD=$folder LOADER_EMULATOR=qemu-aarch64 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu \
    "$BUILD_DIR/tests/preload/loader/loader_test" --gtest_brief=1 \
    --gtest_filter='-Unwinder.CallsBesideTheHostsLibunwind:*Forks.ThatRunNoHandlers*'
}
