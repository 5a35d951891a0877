/* y = A^T (A x) */
#include "harness.h"

#define M BY_SIZE(29, 113, 390, 1900, 1800)
#define N BY_SIZE(37, 127, 410, 2100, 2200)

static void kernel(int m, int n, double A[restrict m][n], double x[restrict n], double y[restrict n],
                   double Ax[restrict m]) {
  int row, col;
#pragma scop
  for (col = 0; col < n; col++)
    y[col] = 0;
  for (row = 0; row < m; row++) {
    Ax[row] = 0;
    for (col = 0; col < n; col++)
      Ax[row] = Ax[row] + A[row][col] * x[col];
    for (col = 0; col < n; col++)
      y[col] = y[col] + Ax[row] * A[row][col];
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(M * N, sizeof(double));
  double *x = survey_array(N, sizeof(double));
  double *y = survey_array(N, sizeof(double));
  double *Ax = survey_array(M, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, M * N, -1, 1);
    survey_fill(x, SURVEY_DOUBLE, N, -1, 1);
  }
  survey_start();
  kernel(M, N, A, x, y, Ax);
  survey_stop();
  survey_output("y", y, SURVEY_DOUBLE, N);
  survey_output("Ax", Ax, SURVEY_DOUBLE, M);
  return 0;
}
