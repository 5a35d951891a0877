/* The part of CUDA's runtime interface that the emulator has. C sees the calls, and a .cu file the language too. */
#ifndef CUSIM_CUDA_RUNTIME_H
#define CUSIM_CUDA_RUNTIME_H

#include <stddef.h>

#define CUSIM_ERRORS(X)                                                               \
  X(cudaSuccess, 0, "no error")                                                       \
  X(cudaErrorInvalidValue, 1, "an argument is invalid")                               \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                    \
  X(cudaErrorInitializationError, 3, "the process was forked after CUDA had started") \
  X(cudaErrorInvalidConfiguration, 9, "the grid or the block is invalid")             \
  X(cudaErrorInvalidPitchValue, 12, "a pitch is invalid")                             \
  X(cudaErrorInvalidSymbol, 13, "the symbol is not a device variable")                \
  X(cudaErrorInvalidMemcpyDirection, 21, "the direction of the copy is invalid")      \
  X(cudaErrorInsufficientDriver, 35, "the driver is too old")                         \
  X(cudaErrorNoDevice, 100, "there is no CUDA device")                                \
  X(cudaErrorInvalidDevice, 101, "no device has that number")                         \
  X(cudaErrorLaunchOutOfResources, 701, "the launch needs too many resources")        \
  X(cudaErrorLaunchFailure, 719, "the launch failed")                                 \
  X(cudaErrorUnknown, 999, "unknown error")
#define CUSIM_ENUMERATOR(name, number, description) name = number,
typedef enum cudaError { CUSIM_ERRORS(CUSIM_ENUMERATOR) } cudaError_t;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

typedef struct CUstream_st *cudaStream_t;

#ifdef __cplusplus
#define CUSIM_DEFAULT(value) = value
extern "C" {
#else
#define CUSIM_DEFAULT(value)
#endif
#pragma GCC visibility push(default)

cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaGetLastError(void);
cudaError_t cudaPeekAtLastError(void);
const char *cudaGetErrorString(cudaError_t error);

cudaError_t cudaMalloc(void **pointer, size_t size);
cudaError_t cudaFree(void *pointer);
cudaError_t cudaMemGetInfo(size_t *available, size_t *total);
cudaError_t cudaMemset(void *to, int byte, size_t size);
cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind);
cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                         enum cudaMemcpyKind kind);
cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *from, size_t size, size_t offset CUSIM_DEFAULT(0),
                               enum cudaMemcpyKind kind CUSIM_DEFAULT(cudaMemcpyHostToDevice));
cudaError_t cudaMemcpyFromSymbol(void *to, const void *symbol, size_t size, size_t offset CUSIM_DEFAULT(0),
                                 enum cudaMemcpyKind kind CUSIM_DEFAULT(cudaMemcpyDeviceToHost));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#include "cusim_language.h"
#include "cusim_library.h"
#endif

#endif
