# shellcheck shell=bash
# Runs the targets in tests/fuzz. Source common.sh and meson.sh first.

FUZZ_TARGETS=(log_reader settings line_tables exception_tables code_objects)

# make_seeds TARGET FOLDER
make_seeds() { "$SYSTEM_PYTHON" "$ROOT/tests/fuzz/seeds.py" "$@"; }

# run_libfuzzer PROGRAM FOLDER SECONDS: the corpus, the output and any finding go into FOLDER.
# libFuzzer's own time limit is on the clock, which says little on a busy machine.
run_libfuzzer() {
  local program=$1 folder=$2 seconds=$3 fuzzer used=0 now
  "$program" -timeout=30 -rss_limit_mb=2048 -print_final_stats=1 -artifact_prefix="$folder/" \
    "$folder/corpus" >"$folder/output.txt" 2>&1 &
  fuzzer=$!
  while now=$(ps -o cputimes= -p "$fuzzer"); do
    used=$((now))
    ((used < seconds)) || kill -USR1 "$fuzzer" 2>/dev/null
    sleep 1
  done
  if ! wait "$fuzzer"; then
    grep -v '^#[0-9]' "$folder/output.txt" | tail -n 60 >&2
    return 1
  fi
  printf '%s: %s CPU seconds, %s executions, %s of %s edges covered\n' "${folder##*/}" "$used" \
    "$(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/output.txt")" \
    "$(sed -n 's/^#.* cov: \([0-9]*\) .*/\1/p' "$folder/output.txt" | tail -n 1)" \
    "$(sed -n 's/^INFO: Loaded .*(\([0-9]*\) inline.*/\1/p' "$folder/output.txt")"
}
