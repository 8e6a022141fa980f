#!/usr/bin/env bash
# fuzz.sh PROGRAM WORK SECONDS [TARGET]...: runs each fuzz target that long, and prints what it tried, reached and found.
# The corpus, the findings and the logs stay in WORK, beside the seeds, so that a later run goes on from them.
set -euo pipefail

program=$(realpath "$1")
work=$(realpath "$2")
seconds=$3
shift 3
(($#)) || mapfile -t all < <(ls "$work/seeds")

# The sources under src/ whose coverage a target is judged by.
parser_of() {
  case $1 in
    onnx) echo 'formats/onnx/(operators/|[a-z_]+[.])' ;;
    pickle) echo formats/torch/pickle ;;
    torchscript) echo formats/torch/script/ ;;
    pt2) echo formats/torch/export/ ;;
    graphdef) echo formats/tensorflow/ ;;
    saved_model) echo formats/tensorflow/saved_model ;;
    checkpoint) echo 'formats/tensorflow/(checkpoint|table)' ;;
    paddle_*) echo formats/paddle/ ;;
    engine_file) echo 'formats/engine_file/(reader|decoder)' ;;
    ranges) echo api/quantization/ranges_file ;;
    arrays) echo 'cli/files/(np|tensor_proto)' ;;
    *) echo "formats/$1" ;;
  esac
}

# A fault ends a process, so each target starts again until its time is spent.
fuzz() {
  local end=$((SECONDS + seconds)) log=$work/$1.log
  mkdir -p "$work/corpus/$1" "$work/findings/$1"
  : >"$log"
  while ((SECONDS < end)); do
    STRETTO_FUZZ_TARGET=$1 "$program" -max_total_time=$((end - SECONDS)) -max_len=50000 -timeout=20 -rss_limit_mb=3000 \
      -malloc_limit_mb=1000 -print_final_stats=1 -print_funcs=0 -print_coverage=1 \
      -artifact_prefix="$work/findings/$1/" "$work/corpus/$1" "$work/seeds/$1" >>"$log" 2>&1 || true
  done
  awk -v name="$1" -v parser="/src/$(parser_of "$1")" -v found="$(find "$work/findings/$1" -type f ! -name 'slow-*' | wc -l)" '
    /^stat::number_of_executed_units/ { tried += $2 }
    $3 == "cov:" && $4 > edges { edges = $4 }
    /^COVERAGE:/ { reached = total = entered = functions = 0 }
    /COVERED_FUNC:/ && $NF ~ parser { split($5, n, "/"); reached += n[1]; total += n[2]; entered += n[1] > 0; functions++ }
    END { printf "%-14s %8d inputs %6d edges; of the parser, %3d%% of %4d functions and %3d%% of edges; %d findings\n",
          name, tried, edges, 100 * entered / (functions + !functions), functions, 100 * reached / (total + !total), found }' "$log"
}
export -f parser_of fuzz
# Recording the stack of each allocation would take a seventh of the time. A finding shows them when it is run alone.
export program work seconds ASAN_OPTIONS=malloc_context_size=2 UBSAN_OPTIONS=print_stacktrace=1

printf '%s\n' "${@:-${all[@]}}" | xargs -P "${JOBS:-$(nproc)}" -I {} bash -c 'fuzz {}'
[[ -z $(find "$work/findings" -type f ! -name 'slow-*') ]]
