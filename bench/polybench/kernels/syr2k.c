/* C = alpha (A B^T + B A^T) + beta C, in the lower triangle of C only */
#include "harness.h"

#define M BY_SIZE(23, 61, 200, 1000, 2000)
#define N BY_SIZE(31, 79, 240, 1200, 2600)

static void kernel(int m, int n, double alpha, double beta, double C[restrict n][n], double A[restrict n][m],
                   double B[restrict n][m]) {
  int i, j, k;
#pragma scop
  for (i = 0; i < n; i++)
    for (j = 0; j <= i; j++) {
      C[i][j] = beta * C[i][j];
      for (k = 0; k < m; k++)
        C[i][j] = C[i][j] + alpha * (A[i][k] * B[j][k] + B[i][k] * A[j][k]);
    }
#pragma endscop
}

int main(void) {
  double(*C)[N] = survey_array(N * N, sizeof(double));
  double(*A)[M] = survey_array(N * M, sizeof(double));
  double(*B)[M] = survey_array(N * M, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(C, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(A, SURVEY_DOUBLE, N * M, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, N * M, -1, 1);
  }
  survey_start();
  kernel(M, N, 0.83, -1.27, C, A, B);
  survey_stop();
  survey_output("C", C, SURVEY_DOUBLE, N * N);
  return 0;
}
