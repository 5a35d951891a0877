#!/bin/sh
# Builds, checks and times the bundled programs. Run it with --help.
set -u
cd "$(dirname "$0")" || exit 2
. runner/common.sh

usage="usage: sh run.sh [OPTION]... [KERNEL | GROUP]...
  --arch ARCH    for nvcc (default native)
  --jobs N       builds at a time (default: the cores)
  --runs N       timed runs after the warm-up (default 7)
  --limit N      seconds that a program may take, or 0 for any (default 20)
  --build-only   compile and link; needs no GPU
  --emulate      run on polygen's emulator; needs polygen, and its times mean nothing
cases.txt lists the kernels and their groups. NVCC and CC name the compilers."

stop() {
  printf 'run.sh: error: %s\n' "$1" >&2
  exit 2
}

arch=native jobs=$(nproc 2>/dev/null || echo 4) runs=7 limit=20 build_only=0 platform=gpu filter=
while [ $# -gt 0 ]; do
  case $1 in
  --arch) arch=${2:?--arch needs a value} && shift ;;
  --jobs | --runs | --limit)
    case ${2:-} in '' | *[!0-9]*) stop "$1 needs a number" ;; esac
    eval "${1#--}=$2" && shift
    ;;
  --build-only) build_only=1 ;;
  --emulate) platform=emulator ;;
  -h | --help) echo "$usage" && exit ;;
  -*) stop "there is no option $1; see --help" ;;
  *)
    tr ' ' '\n' <cases.txt | grep -qxF -e "$1" || stop "there is no kernel or group '$1'; see cases.txt"
    filter="$filter $1"
    ;;
  esac
  shift
done
kernels=$(awk -v f="$filter " 'f == " " || index(f, " " $1 " ") || index(f, " " $2 " ") { print $1 }' cases.txt)

: "${CC:=cc}" "${NVCC:=nvcc}"
nvcc="$NVCC -O3 -arch=$arch" rpath= why_no_cublas= device=emulator
for program in "${CC%% *}" "$([ $platform = gpu ] && echo "${NVCC%% *}" || echo polygen)" awk xargs; do
  command -v "$program" >/dev/null || stop "$program is not on PATH"
done

set_up_gpu() {
  if [ $build_only = 0 ]; then
    $nvcc runner/device.cu -o work/device 2>work/device.log || stop "nvcc failed: $(gist work/device.log)"
    device=$(work/device) || stop "there is no usable GPU ($device), so nothing was measured"
  fi
  $nvcc -c harness/tally.c -o work/tally.o || stop "cannot compile the harness"
  echo '#include <cublas_v2.h>' >work/has_cublas.c
  $nvcc -E work/has_cublas.c >/dev/null 2>&1 || why_no_cublas="nvcc finds no cublas_v2.h"
  top=$($nvcc --dryrun -c runner/device.cu 2>&1 | sed -n 's/^#\$ TOP=//p')
  rpath=-Xlinker=-rpath=$top/lib64:$top/lib
}

set_up_emulator() {
  mkdir work/emulator
  for name in empty.c empty_kernel.cu cuda.h; do : >work/emulator/$name; done
  why_no_cublas="the emulator has no cuBLAS"
}

rm -rf work && mkdir work || stop "cannot write in $PWD"
"set_up_$platform"
for name in harness adapter repeat once; do
  $CC -O2 -fPIC -c harness/$name.c -o work/$name.o || stop "cannot compile the harness"
done
$CC -O2 $tolerances runner/compare.c -o work/compare -lm && $CC -O2 runner/noise.c -o work/noise ||
  stop "cannot compile the checker"
export CC nvcc rpath why_no_cublas device platform build_only runs limit NVIDIA_TF32_OVERRIDE=0

echo "Building, $jobs at a time" >&2
echo "$kernels" | xargs -n 1 -P "$jobs" sh runner/prepare.sh || stop "building was cut short"
if [ $build_only = 1 ]; then
  grep '' work/*/*.failed /dev/null 2>/dev/null
  ! grep -qs '^error' work/*/*.failed && ! ls work/*/polygen.failed >/dev/null 2>&1 || exit 1
  echo "Built. Nothing was run."
  exit
fi

{
  cat about.txt
  echo "device: $device"
  $CC --version | sed 1q
  [ $platform != gpu ] || { echo "$nvcc" && $NVCC --version && nvidia-smi; }
} >machine.txt 2>&1
printf %s format_version,device,emulated,group,kernel,size,amount,unit,cost_model,tool,status,error,runs,launches, \
  kernel_seconds,to_device_seconds,to_host_seconds,whole_seconds,least_kernel_seconds,most_kernel_seconds, >results.csv
echo bytes_to_device,bytes_to_host,detail >>results.csv
for kernel in $kernels; do
  echo "Running $kernel" >&2
  sh runner/measure.sh "$kernel" >>results.csv || stop "running $kernel was cut short"
done
echo "Wrote $PWD/results.csv" >&2
awk -f runner/report.awk results.csv
