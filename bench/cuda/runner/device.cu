/* Prints the name of the GPU if it runs a kernel, and otherwise why not. */
#include <cuda_runtime.h>
#include <stdio.h>

static __global__ void nothing() {}

int main() {
  cudaDeviceProp properties;
  cudaError_t error = cudaGetDeviceProperties(&properties, 0);
  if (error == cudaSuccess) {
    nothing<<<1, 1>>>();
    error = cudaGetLastError();
  }
  if (error == cudaSuccess)
    error = cudaDeviceSynchronize();
  puts(error == cudaSuccess ? properties.name : cudaGetErrorString(error));
  return error != cudaSuccess;
}
