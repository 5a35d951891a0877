/* S = L L^T, column by column. The lower triangle of A holds the symmetric positive definite S and receives L. */
#include <math.h>

#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double A[restrict n][n]) {
  int row, col, k;
#pragma scop
  for (col = 0; col < n; col++) {
    for (row = col; row < n; row++)
      for (k = 0; k < col; k++)
        A[row][col] = A[row][col] - A[row][k] * A[col][k];
    A[col][col] = sqrt(A[col][col]);
    for (row = col + 1; row < n; row++)
      A[row][col] = A[row][col] / A[col][col];
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    for (int i = 0; i < N; i++) /* a dominant diagonal */
      A[i][i] = N * survey_random(1, 2);
  }
  survey_start();
  kernel(N, A);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N * N);
  return 0;
}
