#!/usr/bin/env bash
# fuzz.sh PROGRAM WORK SECONDS [TARGET]...: runs each fuzz target that long, and prints what it tried, reached and found.
# The corpus, the findings and the logs stay in WORK, beside the seeds, so that a later run goes on from them.
set -euo pipefail

program=$(realpath "$1")
work=$(realpath "$2")
seconds=$3
shift 3
(($#)) || mapfile -t all < <(ls "$work/seeds")

run() {
  STRETTO_FUZZ_TARGET=$1 "$program" -max_len=50000 -timeout=20 -rss_limit_mb=3000 -malloc_limit_mb=1000 \
    -artifact_prefix="$work/findings/$1/" "${@:2}" "$work/corpus/$1" "$work/seeds/$1"
}

# A fault ends a process, so each target starts again until its time is spent.
fuzz() {
  local end=$((SECONDS + seconds)) log=$work/$1.log
  mkdir -p "$work/corpus/$1" "$work/findings/$1"
  : >"$log"
  while ((SECONDS < end)); do
    run "$1" -max_total_time=$((end - SECONDS)) -print_final_stats=1 -print_funcs=0 >>"$log" 2>&1 || true
  done
  awk -v name="$1" -v found="$(find "$work/findings/$1" -type f ! -name 'slow-*' | wc -l)" '
    /^stat::number_of_executed_units/ { tried += $2 }
    $3 == "cov:" && $4 > edges { edges = $4 }
    END { printf "%-14s %9d inputs %7d edges %3d findings\n", name, tried, edges, found }' "$log"
}
export -f run fuzz
export program work seconds UBSAN_OPTIONS=print_stacktrace=1

printf '%s\n' "${@:-${all[@]}}" | xargs -P "${JOBS:-$(nproc)}" -I {} bash -c 'fuzz {}'
[[ -z $(find "$work/findings" -type f ! -name 'slow-*') ]]
