/* C = alpha S B + beta C, where the symmetric S is given by the lower triangle of A */
#include "harness.h"

#define M BY_SIZE(23, 61, 200, 1000, 2000)
#define N BY_SIZE(31, 79, 240, 1200, 2600)

static void kernel(int m, int n, double alpha, double beta, double C[restrict m][n], double A[restrict m][m],
                   double B[restrict m][n]) {
  int i, j, k;
  double dot;
#pragma scop
  for (i = 0; i < m; i++)
    for (j = 0; j < n; j++) {
      dot = 0;
      for (k = 0; k <= i; k++)
        dot = dot + A[i][k] * B[k][j];
      for (k = i + 1; k < m; k++)
        dot = dot + A[k][i] * B[k][j];
      C[i][j] = alpha * dot + beta * C[i][j];
    }
#pragma endscop
}

int main(void) {
  double(*C)[N] = survey_array(M * N, sizeof(double));
  double(*A)[M] = survey_array(M * M, sizeof(double));
  double(*B)[N] = survey_array(M * N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(C, SURVEY_DOUBLE, M * N, -1, 1);
    survey_fill(A, SURVEY_DOUBLE, M * M, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, M * N, -1, 1);
  }
  survey_start();
  kernel(M, N, 0.83, -1.27, C, A, B);
  survey_stop();
  survey_output("C", C, SURVEY_DOUBLE, M * N);
  return 0;
}
