/* Counts and times the CUDA runtime's calls, which the linker's --wrap sends here. common.sh finds their names in
 * this file's __wrap_ functions.
 *
 * Kernels are timed in bursts, so that the clock adds nothing between launches. A burst starts with a launch, and ends
 * when the device is idle after the program next copies, allocates, frees or waits.
 */
#include "tally.h"

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct bench_tally tally;
static int is_in_burst;
static double burst_started;

double bench_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

cudaError_t __real_cudaDeviceSynchronize(void);

static void wait_for_device(void) {
  const cudaError_t error = __real_cudaDeviceSynchronize();
  if (error != cudaSuccess) {
    fprintf(stderr, "error: the device failed: %s\n", cudaGetErrorString(error));
    exit(1);
  }
}

void bench_launch(void) {
  tally.launches++;
  if (!is_in_burst)
    burst_started = bench_now();
  is_in_burst = 1;
}

static void end_burst(void) {
  if (is_in_burst) {
    wait_for_device();
    tally.kernel_seconds += bench_now() - burst_started;
  }
  is_in_burst = 0;
}

struct bench_tally bench_take_tally(void) {
  end_burst();
  wait_for_device();
  const struct bench_tally taken = tally;
  tally = (struct bench_tally){0};
  return taken;
}

/* A copy within the device counts as a launch. */
static double start_copy(enum cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDeviceToDevice)
    bench_launch();
  else
    end_burst();
  return bench_now();
}

static cudaError_t end_copy(cudaError_t error, enum cudaMemcpyKind kind, size_t bytes, double started) {
  if (error != cudaSuccess || kind == cudaMemcpyDeviceToDevice)
    return error;
  wait_for_device(); /* a copy from pageable memory may return before it has arrived */
  const int is_back = kind == cudaMemcpyDeviceToHost;
  *(is_back ? &tally.to_host_seconds : &tally.to_device_seconds) += bench_now() - started;
  *(is_back ? &tally.bytes_to_host : &tally.bytes_to_device) += (long)bytes;
  return error;
}

__typeof__(cudaMemcpy) __real_cudaMemcpy;
cudaError_t __wrap_cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
  const double started = start_copy(kind);
  return end_copy(__real_cudaMemcpy(to, from, bytes, kind), kind, bytes, started);
}

__typeof__(cudaMemcpy2D) __real_cudaMemcpy2D;
cudaError_t __wrap_cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                                size_t height, enum cudaMemcpyKind kind) {
  const double started = start_copy(kind);
  const cudaError_t error = __real_cudaMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
  return end_copy(error, kind, width * height, started);
}

__typeof__(cudaMemcpyToSymbol) __real_cudaMemcpyToSymbol;
cudaError_t __wrap_cudaMemcpyToSymbol(const void *to, const void *from, size_t bytes, size_t offset,
                                      enum cudaMemcpyKind kind) {
  const double started = start_copy(kind);
  return end_copy(__real_cudaMemcpyToSymbol(to, from, bytes, offset, kind), kind, bytes, started);
}

__typeof__(cudaMalloc) __real_cudaMalloc;
cudaError_t __wrap_cudaMalloc(void **pointer, size_t bytes) {
  end_burst();
  return __real_cudaMalloc(pointer, bytes);
}

__typeof__(cudaFree) __real_cudaFree;
cudaError_t __wrap_cudaFree(void *pointer) {
  end_burst();
  return __real_cudaFree(pointer);
}

cudaError_t __wrap_cudaDeviceSynchronize(void) {
  end_burst();
  return __real_cudaDeviceSynchronize();
}

/* What <<<...>>> calls first. The name of the call that follows depends on CUDA's version. */
struct extent {
  unsigned x, y, z;
};

#ifdef CUSIM_CUDA_RUNTIME_H
void __real_cusim_configure(struct extent, struct extent, size_t);
void __wrap_cusim_configure(struct extent grid, struct extent block, size_t shared_bytes) {
  bench_launch();
  __real_cusim_configure(grid, block, shared_bytes);
}
#else
unsigned __real___cudaPushCallConfiguration(struct extent, struct extent, size_t, void *);
unsigned __wrap___cudaPushCallConfiguration(struct extent grid, struct extent block, size_t shared_bytes,
                                            void *stream) {
  bench_launch();
  return __real___cudaPushCallConfiguration(grid, block, shared_bytes, stream);
}
#endif
