/* A = A + p q^T + r s^T, then x = x + z + beta A^T y, then w = w + alpha A x */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double alpha, double beta, double A[restrict n][n], double p[restrict n],
                   double q[restrict n], double r[restrict n], double s[restrict n], double x[restrict n],
                   double y[restrict n], double z[restrict n], double w[restrict n]) {
  int row, col;
#pragma scop
  for (row = 0; row < n; row++)
    for (col = 0; col < n; col++)
      A[row][col] = A[row][col] + p[row] * q[col] + r[row] * s[col];
  for (col = 0; col < n; col++) {
    x[col] = x[col] + z[col];
    for (row = 0; row < n; row++)
      x[col] = x[col] + beta * A[row][col] * y[row];
  }
  for (row = 0; row < n; row++)
    for (col = 0; col < n; col++)
      w[row] = w[row] + alpha * A[row][col] * x[col];
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  double *p = survey_array(N, sizeof(double));
  double *q = survey_array(N, sizeof(double));
  double *r = survey_array(N, sizeof(double));
  double *s = survey_array(N, sizeof(double));
  double *x = survey_array(N, sizeof(double));
  double *y = survey_array(N, sizeof(double));
  double *z = survey_array(N, sizeof(double));
  double *w = survey_array(N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(p, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(q, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(r, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(s, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(x, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(y, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(z, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(w, SURVEY_DOUBLE, N, -1, 1);
  }
  survey_start();
  kernel(N, 0.83, -1.27, A, p, q, r, s, x, y, z, w);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N * N);
  survey_output("x", x, SURVEY_DOUBLE, N);
  survey_output("w", w, SURVEY_DOUBLE, N);
  return 0;
}
