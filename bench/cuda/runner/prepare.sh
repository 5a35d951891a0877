# prepare.sh KERNEL: all that needs no GPU. Builds the programs, and runs the original loops.
set -u
. runner/common.sh
open_case "$1"
mkdir -p "$work"

# build_original SIZE
build_original() {
  $CC -O3 -ffp-contract=off -DBENCH_ORIGINAL -I"$case" -Iharness -include "$case/$1.h" -include harness/repeat.h \
    "$case/kernel.c" work/harness.o work/adapter.o work/once.o -o "$work/original-$1" -lm
}

# run_original SIZE: it makes the inputs too, so that every tool starts from the same bits.
run_original() (
  export SURVEY_SAVE="$work/$1.inputs" SURVEY_RESULTS="$work/$1.expected"
  if [ "$noise" = 0 ]; then
    "$work/original-$1"
  else
    work/noise "$noise" | SURVEY_LOAD=/dev/stdin "$work/original-$1"
  fi
)

# The files of TOOL at SIZE. Only PPCG's differ between sizes.
sources() {
  for source in "$case/$1.c" "$case/$1_kernel.cu" "$case/$1-$2.cu"; do
    [ ! -f "$source" ] || echo "$source"
  done
}

# build_for_gpu TOOL SIZE
build_for_gpu() {
  objects= libraries=
  [ "$1" != cublas ] || libraries="-lcublas $rpath"
  for source in $(sources "$1" "$2"); do
    case $source in
    *.c) object=$work/$1-$2.o before="-include $case/$2.h -include harness/repeat.h" ;;
    *) object=$work/${source##*/}.o before= ;;
    esac
    [ -f "$object" ] || $nvcc -I"$case" -Iharness $before -c "$source" -o "$object" || return
    objects="$objects $object"
  done
  $nvcc $objects work/harness.o work/adapter.o work/repeat.o work/tally.o "-Xlinker=${wraps#,}" $libraries \
    -o "$work/$1-$2" -lm
}

# build_for_emulator TOOL SIZE: polygen build passes no -I to CUDA files, hence CPATH.
build_for_emulator() {
  CPATH="$case:harness:work/emulator" polygen build work/emulator/empty.c -o "$work/$1-$2" --target cuda --simulate -- \
    $(sources "$1" "$2") -include "$case/$2.h" -include harness/repeat.h harness/tally.c \
    work/harness.o work/adapter.o work/repeat.o "-Wl$wraps"
}

for tool in $tools; do
  [ ! -f "$case/$tool.untranslated" ] || fail "$tool" untranslated "$(cat "$case/$tool.untranslated")"
  [ "$tool" != cublas ] || [ -z "$why_no_cublas" ] || fail cublas absent "$why_no_cublas"
done
for size in $sizes; do
  log=$work/original-$size.log
  if ! { build_original "$size" && { [ "$build_only" = 1 ] || run_original "$size"; }; } >"$log" 2>&1; then
    for tool in $tools; do fail "$tool" error "the original loops at size $size: $(gist "$log")"; done
  fi
  for tool in $tools; do
    log=$work/$tool-$size.build.log
    has_failed "$tool" || "build_for_$platform" "$tool" "$size" >"$log" 2>&1 ||
      fail "$tool" error "building at size $size: $(gist "$log")"
  done
done
