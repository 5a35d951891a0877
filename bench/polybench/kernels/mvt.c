/* u = u + A x and v = v + A^T y */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double A[restrict n][n], double x[restrict n], double y[restrict n], double u[restrict n],
                   double v[restrict n]) {
  int row, col;
#pragma scop
  for (row = 0; row < n; row++)
    for (col = 0; col < n; col++)
      u[row] = u[row] + A[row][col] * x[col];
  for (col = 0; col < n; col++)
    for (row = 0; row < n; row++)
      v[col] = v[col] + A[row][col] * y[row];
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  double *x = survey_array(N, sizeof(double));
  double *y = survey_array(N, sizeof(double));
  double *u = survey_array(N, sizeof(double));
  double *v = survey_array(N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(x, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(y, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(u, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(v, SURVEY_DOUBLE, N, -1, 1);
  }
  survey_start();
  kernel(N, A, x, y, u, v);
  survey_stop();
  survey_output("u", u, SURVEY_DOUBLE, N);
  survey_output("v", v, SURVEY_DOUBLE, N);
  return 0;
}
