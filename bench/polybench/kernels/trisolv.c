/* Solves L x = b by forward substitution, where L is the lower triangle of A */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double A[restrict n][n], double b[restrict n], double x[restrict n]) {
  int row, col;
#pragma scop
  for (row = 0; row < n; row++) {
    x[row] = 0;
    for (col = 0; col < row; col++)
      x[row] = x[row] + A[row][col] * x[col];
    x[row] = (b[row] - x[row]) / A[row][row];
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  double *b = survey_array(N, sizeof(double));
  double *x = survey_array(N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(b, SURVEY_DOUBLE, N, -1, 1);
    for (int i = 0; i < N; i++) /* a dominant diagonal */
      A[i][i] = N * survey_random(1, 2);
  }
  survey_start();
  kernel(N, A, b, x);
  survey_stop();
  survey_output("x", x, SURVEY_DOUBLE, N);
  return 0;
}
