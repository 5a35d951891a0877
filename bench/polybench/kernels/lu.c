/* A = L U in place, by Gaussian elimination without pivoting. The unit diagonal of L is not stored. */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double A[restrict n][n]) {
  int step, row, col;
#pragma scop
  for (step = 0; step < n; step++)
    for (row = step + 1; row < n; row++) {
      A[row][step] = A[row][step] / A[step][step];
      for (col = step + 1; col < n; col++)
        A[row][col] = A[row][col] - A[row][step] * A[step][col];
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
