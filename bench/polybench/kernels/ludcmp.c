/* Solves A x = b: A = L U in place by Doolittle's method without pivoting, then L y = b, then U x = y.
 * Each step gives a row of U and a column of L, whose unit diagonal is not stored.
 */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double A[restrict n][n], double b[restrict n], double y[restrict n], double x[restrict n]) {
  int step, row, col, k;
  double rest;
#pragma scop
  for (step = 0; step < n; step++) {
    for (col = step; col < n; col++) {
      rest = A[step][col];
      for (k = 0; k < step; k++)
        rest = rest - A[step][k] * A[k][col];
      A[step][col] = rest;
    }
    for (row = step + 1; row < n; row++) {
      rest = A[row][step];
      for (k = 0; k < step; k++)
        rest = rest - A[row][k] * A[k][step];
      A[row][step] = rest / A[step][step];
    }
  }
  for (row = 0; row < n; row++) {
    rest = b[row];
    for (col = 0; col < row; col++)
      rest = rest - A[row][col] * y[col];
    y[row] = rest;
  }
  for (row = n - 1; row >= 0; row--) {
    rest = y[row];
    for (col = row + 1; col < n; col++)
      rest = rest - A[row][col] * x[col];
    x[row] = rest / A[row][row];
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  double *b = survey_array(N, sizeof(double));
  double *y = survey_array(N, sizeof(double));
  double *x = survey_array(N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(b, SURVEY_DOUBLE, N, -1, 1);
    for (int i = 0; i < N; i++) /* a dominant diagonal */
      A[i][i] = N * survey_random(1, 2);
  }
  survey_start();
  kernel(N, A, b, y, x);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N * N);
  survey_output("y", y, SURVEY_DOUBLE, N);
  survey_output("x", x, SURVEY_DOUBLE, N);
  return 0;
}
