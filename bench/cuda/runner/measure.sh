# measure.sh KERNEL: checks and times each tool's program, and prints its row of results.csv.
set -u
. runner/common.sh
open_case "$1"

# try TOOL SIZE RUNS: sets `figures`, and raises `error` to the largest seen.
try() {
  log=$work/$1-$2.log
  rm -f "$work/figures" "$work/found"
  # The inner shell is there so that its word on a signal goes to the log.
  SURVEY_LOAD=$work/$2.inputs SURVEY_RESULTS=$work/found BENCH_FIGURES=$work/figures BENCH_RUNS=$3 BENCH_LIMIT=$limit \
    sh -c '"$0"; exit' "$work/$1-$2" >"$log" 2>&1 </dev/null
  code=$?
  if grep -q 'polygen: cannot use a GPU' "$log"; then
    fail "$1" fallback "at size $2: $(grep 'polygen: cannot use a GPU' "$log")"
  elif [ "$code" -gt 128 ] && [ "$(kill -l "$code" 2>/dev/null)" = ALRM ]; then
    fail "$1" timeout "at size $2: over $limit s"
  elif [ "$code" != 0 ] || [ ! -s "$work/figures" ]; then
    fail "$1" error "at size $2: exit status $code: $(gist "$log")"
  elif figures=$(cat "$work/figures") && [ "$(echo "$figures" | cut -d, -f2)" = 0 ]; then
    fail "$1" fallback "at size $2: no kernel was launched"
  elif [ "$1" != copy ]; then
    verdict=$(work/compare "$work/found" "$work/$2.expected") || fail "$1" wrong "at size $2: ${verdict#* }"
    error=$(echo "${error:-0} $verdict" | awk '{ print ($2 + 0 > $1 + 0 ? $2 : $1) }')
  fi
}

# No field has a comma or a quote, so none needs quoting.
field() {
  printf '%s' "$1" | tr ',"\n' ";' "
}

for tool in $tools; do
  error= status=ok detail=
  for size in $sizes; do
    has_failed "$tool" || try "$tool" "$size" "$([ "$size" = "$timed_size" ] && echo "$runs" || echo 0)"
  done
  if has_failed "$tool"; then
    read -r status detail <"$work/$tool.failed"
    figures=,,,,,,,,,
  fi
  printf '1,%s,%s,%s,' "$(field "$device")" "$([ "$platform" = gpu ] && echo 0 || echo 1)" "$group"
  printf '%s,' "$kernel" "$timed_size" "$amount" "$unit" "$(field "$cost_model")" "$tool" "$status" "$error" "$figures"
  printf '%s\n' "$(field "$detail")"
done
rm -f "$work/found" "$work"/*.inputs "$work"/*.expected
