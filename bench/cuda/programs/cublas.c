/* The matrix product by cuBLAS, without tensor cores. */
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include "must.h"
#include "tally.h"

static REAL *on_device(const REAL *from, size_t count) {
  void *to;
  MUST(cudaMalloc(&to, count * sizeof *from));
  MUST(cudaMemcpy(to, from, count * sizeof *from, cudaMemcpyHostToDevice));
  return to;
}

static void gemm(int m, int n, int k, REAL alpha, REAL beta, const REAL *A, const REAL *B, REAL *C) {
  static cublasHandle_t handle;
  if (!handle) {
    MUST(cublasCreate(&handle));
    /* The default mode keeps float off the tensor cores, but not double. */
    MUST(cublasSetMathMode(handle, sizeof(REAL) == sizeof(float) ? CUBLAS_DEFAULT_MATH : CUBLAS_PEDANTIC_MATH));
  }
  REAL *const a = on_device(A, (size_t)m * k), *const b = on_device(B, (size_t)k * n);
  REAL *const c = on_device(C, (size_t)m * n);
  bench_launch();
  /* cuBLAS reads by columns, so it sees the transposes, and C' = B' A'. */
  MUST(_Generic(alpha, float: cublasSgemm, double: cublasDgemm)(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &alpha, b, n,
                                                                a, k, &beta, c, n));
  MUST(cudaMemcpy(C, c, (size_t)m * n * sizeof *C, cudaMemcpyDeviceToHost));
  MUST(cudaFree(a));
  MUST(cudaFree(b));
  MUST(cudaFree(c));
}

#include "product.h"
