# shellcheck shell=bash
# Runs the suites against a product that was built with sanitizers. The simulator, the hosts and
# the suites that only start programs come from the ordinary build.
# Source common.sh and meson.sh first.

# Tests that cannot work with a sanitizer's runtime in LD_PRELOAD.
UNSANITIZABLE=(
  # The runtime loads the system's libstdc++ first.
  'Downloaded*'
  # Its frames and thread-local storage do not fit.
  'Threads.ATinyStack*'
  # The host has a malloc of its own, or its own copy of the runtime.
  'OwnFailure.*' 'StartAndEnd.AHostBuiltWithAsan'
  # Unlike glibc's, GCC 12's runtime does not hold its allocator's locks over a fork, so the child of
  # a program whose other threads allocate can hang in malloc.
  'Fork.AThousandTimesAmongEightThreads' 'Fork.AChildKeepsTheNames*' 'OnAndOff/Forks.*'
  # UBSan needs a pipe to check an object's type, and this host has no descriptor to spare.
  'States/AwkwardStderr.*/3'
  # The runtime refuses RTLD_DEEPBIND, and its dlopen loses the caller's $ORIGIN.
  'Bypass.*Deep*' 'Bypass.ASlot*' 'Bypass.Is*' 'Bypass.ADlsym*' 'Bypass.RaisesNo*'
  'Scope.APluginFindsItsNeighbours'
  # It must be the first preload, and it calls dlsym before a wrapper in C can run.
  'Orders/SecondPreload.*/2' 'Orders/SecondPreload.*/3' 'Orders/SecondPreload.*/6'
  'Orders/SecondPreload.*/7' 'Dlsym.OurFileMayBeRenamed' 'Dlsym.AWrapperBehindUs*'
)

# What ThreadSanitizer runs.
THREADED=(
  '*Threads*' 'Faults.F3APersistent*' 'Faults.SyncModeNeverSpoils*' 'StartAndEnd.CallsFrom*'
)

# sanitizer_build NAME SANITIZERS TARGET...
sanitizer_build() {
  local BUILD_DIR=$BUILD_DIR/$1
  CXX=$(unity_compiler c++) configure -Dtests=true -Dtoolkits="$DOWNLOADS_DIR/toolkits" \
    -Db_sanitize="$2" "${UNITY_OPTIONS[@]}" \
    -Doptimization=0 -Ddebug=false -Dcpp_args=-g1 && compile "${@:3}"
}

# sanitizer_suite NAME PROGRAM PATTERN...: any process's report fails it, seen by a test or not.
sanitizer_suite() (
  local name=$1 program=$2 IFS=: status=0 report
  local log=$BUILD_DIR/$name/logs/${program##*/}
  local json=${GTEST_OUTPUT:-json:$BUILD_DIR/results}
  mkdir -p "${log%/*}"
  rm -f "$log".*

  # Signals are left to the hosts, some of which mean to die of them. Our singletons leak by design.
  local common=log_path=$log.report:use_sigaltstack=0
  common+=:handle_segv=0:handle_sigbus=0:handle_sigfpe=0
  export ASAN_OPTIONS=$common:detect_leaks=0:intercept_tls_get_addr=0:quarantine_size_mb=16
  # Beside ASan, GCC's UBSan ignores log_path for all but the summary, which is off by default.
  export UBSAN_OPTIONS=$common:print_stacktrace=1:print_summary=1
  export TSAN_OPTIONS=$common:atexit_sleep_ms=0:suppressions=$ROOT/tests/support/tsan.supp
  # The runtime looks for the C++ functions that it wraps only once, as it starts.
  TEST_PRELOAD=$(c++ -print-file-name="lib$name.so"):libstdc++.so.6:$BUILD_DIR/$name/libgpuguard.so
  export TEST_PRELOAD
  if [[ $name == tsan ]]; then
    # Under LD_AUDIT, which the simulator uses, the loader sizes static TLS before it sees a library.
    export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=1048576
  else
    export TEST_CLI=$BUILD_DIR/$name/gpuguard
  fi
  # A version manager's shim would start the runtime in dozens of shells.
  PATH=${SYSTEM_PYTHON%/*}:$PATH

  say "$name: ${program##*/}"
  GTEST_OUTPUT=${json%/}/$name/ "$program" --gtest_brief=1 \
    --gtest_filter="${*:3}-${UNSANITIZABLE[*]}" >"$log.txt" 2>&1 || status=1
  ((status == 0)) || cat "$log.txt" >&2
  for report in "$log".report.*; do
    # A host that calls swapcontext gets a warning that is no finding.
    grep -qsv "doesn't fully support makecontext" "$report" || continue
    cat "$report" >&2
    status=1
  done
  return "$status"
)

# This and test_with_tsan need the ordinary build to be complete, and put their results under
# GTEST_OUTPUT.
test_with_asan() {
  local suite longest status=0 tests=$BUILD_DIR/tests
  sanitizer_build asan address,undefined libgpuguard.so gpuguard || return

  # This one keeps a core busy for as long as all the rest takes.
  sanitizer_suite asan "$tests/preload/scenarios/scenarios_test" '*' &
  longest=$!
  sanitizer_suite asan "$tests/preload/harmless/harmless_test" '*' || status=1
  # The runtime's dlopen also loses the caller's RUNPATH.
  LD_LIBRARY_PATH=$tests/preload/loader/hosts sanitizer_suite asan "$tests/preload/loader/loader_test" '*' || status=1

  # These link the product's code, and so are built again.
  if BUILD_DIR=$BUILD_DIR/asan compile tests/unit/unit_test tests/unit/symbols/{symbols_test,symbolize}; then
    for suite in unit/unit unit/symbols/symbols; do
      sanitizer_suite asan "$BUILD_DIR/asan/tests/${suite}_test" '*' || status=1
    done
  else
    status=1
  fi
  wait "$longest" || status=1
  return "$status"
}

test_with_tsan() {
  local suite status=0
  sanitizer_build tsan thread libgpuguard.so || return
  for suite in scenarios harmless; do
    sanitizer_suite tsan "$BUILD_DIR/tests/preload/$suite/${suite}_test" "${THREADED[@]}" ||
      status=1
  done
  return "$status"
}
