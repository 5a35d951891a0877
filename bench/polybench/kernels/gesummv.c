/* y = alpha A x + beta B x */
#include "harness.h"

#define N BY_SIZE(31, 89, 250, 1300, 2800)

static void kernel(int n, double alpha, double beta, double A[restrict n][n], double B[restrict n][n],
                   double x[restrict n], double y[restrict n], double Ax[restrict n], double Bx[restrict n]) {
  int row, col;
#pragma scop
  for (row = 0; row < n; row++) {
    Ax[row] = 0;
    Bx[row] = 0;
    for (col = 0; col < n; col++) {
      Ax[row] = Ax[row] + A[row][col] * x[col];
      Bx[row] = Bx[row] + B[row][col] * x[col];
    }
    y[row] = alpha * Ax[row] + beta * Bx[row];
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  double(*B)[N] = survey_array(N * N, sizeof(double));
  double *x = survey_array(N, sizeof(double));
  double *y = survey_array(N, sizeof(double));
  double *Ax = survey_array(N, sizeof(double));
  double *Bx = survey_array(N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(x, SURVEY_DOUBLE, N, -1, 1);
  }
  survey_start();
  kernel(N, 0.83, -1.27, A, B, x, y, Ax, Bx);
  survey_stop();
  survey_output("y", y, SURVEY_DOUBLE, N);
  return 0;
}
