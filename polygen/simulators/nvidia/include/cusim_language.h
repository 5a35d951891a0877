/* CUDA's additions to C++. The build itself rewrites __global__, __launch_bounds__ and <<<...>>>. */
#pragma once

extern "C" {
#include "cusim.h"
}

/* `retain` suits both functions and variables, and shows in the object file, where the build looks for it. */
#define __device__ __attribute__((retain))
#define __constant__ __attribute__((retain))
/* `used` keeps the compiler from assuming that it starts as zeros. */
#define __shared__ __attribute__((used, retain)) thread_local
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __global__ __global__
#define __launch_bounds__(...) __launch_bounds__(__VA_ARGS__)

#define CUSIM_INLINE static inline __attribute__((always_inline))
#define CUSIM_QUOTE(text) #text
#define CUSIM_HERE(line) __FILE__ ":" CUSIM_QUOTE(line)
#define __syncthreads() cusim_barrier(CUSIM_HERE(__LINE__), __COUNTER__)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

/* Constant for any one thread: the runtime changes them only as it changes threads. */
extern "C" const uint3 threadIdx __asm__("cusim_thread_index"), blockIdx __asm__("cusim_block_index");
extern "C" const dim3 blockDim __asm__("cusim_block_size"), gridDim __asm__("cusim_grid_size");
constexpr int warpSize = 32;

namespace cusim {

CUSIM_INLINE void configure(dim3 grid, dim3 block, size_t dynamic_shared_bytes = 0, cudaStream_t = nullptr) {
  cusim_configure(grid, block, dynamic_shared_bytes);
}

constexpr unsigned most_threads(unsigned threads = 1024, unsigned = 0, unsigned = 0) { return threads; }

/* `Body` is a kernel's body with its arguments, of which each thread may change its own copy. */
template <class Body> void run_thread(const void *parameters) {
  Body body = *static_cast<const Body *>(parameters);
  body();
}

template <class Body> CUSIM_INLINE void launch(const char *name, unsigned most_threads, const Body &body) {
  cusim_launch(name, most_threads, run_thread<Body>, &body, sizeof body);
}

} // namespace cusim

template <class T> CUSIM_INLINE cudaError_t cudaMalloc(T **pointer, size_t size) {
  return cudaMalloc((void **)pointer, size);
}

template <class T>
CUSIM_INLINE cudaError_t cudaMemcpyToSymbol(const T &symbol, const void *from, size_t size, size_t offset = 0,
                                            cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpyToSymbol((const void *)&symbol, from, size, offset, kind);
}

template <class T>
CUSIM_INLINE cudaError_t cudaMemcpyFromSymbol(void *to, const T &symbol, size_t size, size_t offset = 0,
                                              cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpyFromSymbol(to, (const void *)&symbol, size, offset, kind);
}
