# shellcheck shell=bash
# Runs the targets in tests/fuzz. Source common.sh and meson.sh first.

FUZZ_TARGETS=(log_reader settings line_tables exception_tables code_objects core_dumps)

# make_seeds TARGET FOLDER
make_seeds() { "$SYSTEM_PYTHON" "$ROOT/tests/fuzz/seeds.py" "$@"; }

# run_libfuzzer PROGRAM FOLDER SECONDS: the corpus, the output and any finding go into FOLDER.
# libFuzzer's own time limit is on the clock, which says little on a busy machine.
run_libfuzzer() {
  local program=$1 folder=$2 seconds=$3 fuzzer used=0 now
  # Recording a stack for every allocation would take most of the time.
  ASAN_OPTIONS=${ASAN_OPTIONS:-malloc_context_size=0} "$program" -timeout=30 -rss_limit_mb=2048 -print_final_stats=1 -artifact_prefix="$folder/" \
    "$folder/corpus" >"$folder/output.txt" 2>&1 &
  fuzzer=$!
  while now=$(ps -o cputimes= -p "$fuzzer"); do
    used=$((now))
    ((used < seconds)) || kill -USR1 "$fuzzer" 2>/dev/null
    sleep 1
  done
  if ! wait "$fuzzer"; then
    grep -v '^#[0-9]' "$folder/output.txt" | tail -n 60 | cut -c 1-300 >&2
    return 1
  fi
  printf '%s: %s CPU seconds, %s executions, %s of %s edges covered\n' "${folder##*/}" "$used" \
    "$(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/output.txt")" \
    "$(sed -n 's/^#.* cov: \([0-9]*\) .*/\1/p' "$folder/output.txt" | tail -n 1)" \
    "$(sed -n 's/^INFO: Loaded .*(\([0-9]*\) inline.*/\1/p' "$folder/output.txt")"
}

# test_fuzz_targets BUILD: a few seconds of seeded mutations, against the product's code as it is
# compiled in BUILD. The seeds come from the ordinary build.
test_fuzz_targets() {
  local build=$1 target runs status=0
  BUILD_DIR=$build compile "${FUZZ_TARGETS[@]/#/tests/fuzz/fuzz_}" || return
  for target in "${FUZZ_TARGETS[@]}"; do
    runs=1500
    [[ $target == log_reader ]] && runs=400
    rm -rf "$build/seeds/$target"
    make_seeds "$target" "$build/seeds/$target" || return
    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
      timeout 300 "$build/tests/fuzz/fuzz_$target" "$build/seeds/$target" "$runs" >&2 && continue
    say "fuzz_$target failed on $build/seeds/$target.last"
    status=1
  done
  return "$status"
}
