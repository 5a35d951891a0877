/* Each case is correct if n is 0, and breaks a rule if it is 1. A comment marks the line, the rule and a phrase. */
#include "cuda_cases.h"

/* A case that is one kernel, on 1024 zeros. */
#define KERNEL(name, grid, block)                                               \
  __global__ void name##_kernel(int *a, int n);                                 \
  CASE(name) { name##_kernel<<<grid, block>>>(zeros<int>(1024), n); OK(cudaGetLastError()); } \
  __global__ void name##_kernel(int *a, int n)
#define T threadIdx.x

__device__ int table[8];
__constant__ int weights[4];
static int host_array[8];

/* Bounds */

KERNEL(write_past_the_end, 4, 256) {
  a[blockIdx.x * 256 + T + n] = 1; // [out-of-bounds] thread 255 of block 3 in 'write_past_the_end_kernel': writes bytes 4096 to 4099 of the allocation from
}

KERNEL(read_before_the_start, 1, 1) {
  a[1] = a[-n]; // [out-of-bounds] reads bytes -4 to -1
}

KERNEL(memcpy_past_the_end, 1, 1) {
  memcpy(a + 1020 + n, a, 16); // [out-of-bounds] writes bytes 4084 to 4099
}

KERNEL(shared_past_the_end, 1, dim3(8, 4)) {
  __shared__ float tile[4][8], other[4][8];
  other[threadIdx.y][T] = 0;
  tile[threadIdx.y + n][T] = 1; // [out-of-bounds] thread (0, 3) of block 0 in 'shared_past_the_end_kernel': writes bytes 128 to 131 of the shared variable 'tile'
  __syncthreads();
  a[threadIdx.y * 8 + T] = tile[threadIdx.y][T] + other[threadIdx.y][T];
}

KERNEL(device_variable_past_the_end, 1, 8) {
  table[T + n] = 1; // [out-of-bounds] the device variable 'table', which has 32 bytes
}

KERNEL(constant_past_the_end, 1, 4) {
  a[T] = weights[T + n]; // [out-of-bounds] the device variable 'weights'
}

CASE(copy_past_the_device_end) {
  OK(cudaMemcpy(zeros<int>(4), host_array, 16 + n, cudaMemcpyHostToDevice)); // [out-of-bounds] host: writes bytes 0 to 16
}

CASE(copy_past_the_host_end) {
  OK(cudaMemcpy(malloc(16), zeros<int>(8), 16 + n, cudaMemcpyDeviceToHost)); // [out-of-bounds] of a heap block
}

CASE(rows_past_the_end) {
  OK(cudaMemcpy2D(zeros<int>(6), 16, host_array, 8, 8, 2 + n, cudaMemcpyHostToDevice)); // [out-of-bounds] bytes 0 to 39
}

/* The two memories */

__global__ void touch(int *a) {
  *a = 1; /* Cases that name this kernel are reported here. */
}

CASE(null_on_the_device) { touch<<<1, 1>>>(n ? NULL : zeros<int>(1)); } // [out-of-bounds] @touch null pointer
CASE(host_heap_on_the_device) { touch<<<1, 1>>>(n ? (int *)malloc(4) : zeros<int>(1)); } // [wrong-memory] @touch not device memory
CASE(host_variable_on_the_device) { touch<<<1, 1>>>(n ? host_array : zeros<int>(1)); } // [wrong-memory] @touch the host's variable 'host_array'

CASE(device_memory_on_the_host) {
  int *a = zeros<int>(1);
  touch<<<1, 1>>>(a);
  if (n) *a = 2; // [wrong-memory] which is device memory
}

CASE(device_memory_in_the_c_library) {
  char *a = zeros<char>(8);
  if (n) printf("%zu", strlen(a)); // [wrong-memory] which is device memory
}

CASE(device_variable_on_the_host) {
  if (n) ((volatile int *)table)[n] = 1; // [wrong-memory] host: writes the device variable 'table'
}

CASE(copy_the_wrong_way) {
  OK(cudaMemcpy(zeros<int>(1), host_array, 4, n ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice)); // [wrong-memory] reads host memory as if
}

/* Lifetimes */

CASE(kernel_after_free) { // [use-after-free] @touch note: freed here
  int *a = zeros<int>(1);
  touch<<<1, 1>>>(a);
  if (n) OK(cudaFree(a));
  zeros<int>(1);
  touch<<<1, 1>>>(a);
}

CASE(copy_after_free) {
  int *a = zeros<int>(1);
  if (n) OK(cudaFree(a));
  OK(cudaMemcpy(host_array, a, 4, cudaMemcpyDeviceToHost)); // [use-after-free] has been freed
}

CASE(free_twice) {
  int *a = zeros<int>(1);
  if (n) OK(cudaFree(a));
  OK(cudaFree(a)); // [use-after-free] frees the allocation
}

CASE(free_the_middle) {
  OK(cudaFree(zeros<int>(2) + n)); // [bad-free] did not return
}

/* Alignment */

KERNEL(misaligned_double, 1, 1) {
  *(double *)(a + n) = 1; // [misaligned] 4 bytes past a multiple of 8
}

KERNEL(misaligned_vector, 1, 1) {
  ((float4 *)(a + 2 * n))->x = 1; // [misaligned] 8 bytes past a multiple of 16
}

KERNEL(misaligned_atomic, 1, 1) {
  atomicAdd((unsigned long long *)(a + n), 1); // [misaligned] atomically
}

/* Barriers */

KERNEL(last_thread_returns, 1, 64) {
  if (n && T == 63) return;
  __syncthreads(); // [divergent-barrier] thread 63 of block 0 in 'last_thread_returns_kernel': returns while thread 0 waits
}

KERNEL(first_thread_returns, 2, 64) {
  __syncthreads();
  if (T >= n * blockIdx.x) __syncthreads(); // [divergent-barrier] thread 0 has returned
}

KERNEL(two_barriers, 1, 64) {
  if (T + n < 64) __syncthreads(); else __syncthreads(); // [divergent-barrier] thread 0 at another
}

/* Races */

KERNEL(shared_read_after_write, 2, 64) {
  __shared__ int s[64];
  s[T] = T;
  if (!n) __syncthreads();
  a[blockIdx.x * 64 + T] = s[T / 2]; // [shared-race] reads byte 0 of the shared variable 's', which thread 0 writes
}

KERNEL(shared_write_after_read, 1, 64) {
  __shared__ int s[65];
  for (int step = 0; step < 2; step++) {
    s[T] = step; // [shared-race] which thread 0 reads
    __syncthreads();
    a[T] += s[T + 1];
    if (!n) __syncthreads();
  }
}

KERNEL(the_last_reader_writes, 1, 64) {
  __shared__ int s;
  if (T == 0) s = 1;
  __syncthreads();
  a[T] = s;
  if (!n) __syncthreads();
  if (T == 63) s = 2; // [shared-race] which thread 0 reads
}

KERNEL(two_threads_write, 1, 64) {
  a[T >> n] = T; // [global-race] which thread 0 writes
}

KERNEL(neighbouring_bytes, 1, 64) {
  if (T == 0) ((long long *)a)[n ? 1 : 8] = 1;
  ((char *)a)[T] = 1; // [global-race] writes byte 8 of
}

KERNEL(a_barrier_does_not_order_blocks, 2, 1) {
  a[blockIdx.x] = 1;
  __syncthreads();
  a[2 + blockIdx.x] = a[n ? 0 : blockIdx.x]; // [global-race] thread 0 of another block writes
}

KERNEL(one_block_zeroes_a_sum, 2, 32) {
  if (n && blockIdx.x == 0 && T == 0) *a = 0;
  __syncthreads();
  atomicAdd(a, 1); // [global-race] atomically updates byte 0
}

KERNEL(read_an_unfinished_sum, 1, 32) {
  atomicAdd(a, 1);
  if (!n) __syncthreads();
  if (T == 31) a[1] = *a; // [global-race] thread 0 atomically updates
}

KERNEL(wait_for_another_block, 2, 1) {
  if ((int)blockIdx.x == n) atomicExch(a, 1);
  else while (!atomicAdd(a, 0)) {} // [deadlock] spins on memory that does not change
}

/* Launches */

CASE(nobody_asks_why_a_launch_failed) {
  touch<<<dim3(1, 1, n ? 65536 : 1), 1>>>(zeros<int>(1)); // [launch-limit] a grid of (1, 1, 65536)
}

#ifndef __NVCC__ /* It refuses this one when it compiles. */
CASE(barrier_on_the_host) {
  if (n) __syncthreads(); // [unsupported] only on the device
}
#endif
