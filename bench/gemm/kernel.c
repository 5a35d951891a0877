/* The matrix product as people write it. */
void gemm(int m, int n, int k, REAL alpha, REAL beta, const REAL *A, const REAL *B, REAL *C)
{
#pragma scop
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      C[i * n + j] *= beta;
      for (int p = 0; p < k; p++)
        C[i * n + j] += alpha * A[i * k + p] * B[p * n + j];
    }
#pragma endscop
}
