/* A = Q R by modified Gram-Schmidt. A is left with its columns orthogonal but not normalised, and only the upper
 * triangle of R is written. A is tall, so that random columns are far from dependent.
 */
#include <math.h>

#include "harness.h"

#define M BY_SIZE(37, 79, 240, 1400, 2900)
#define N BY_SIZE(23, 61, 200, 1000, 2000)

static void kernel(int m, int n, double A[restrict m][n], double Q[restrict m][n], double R[restrict n][n]) {
  int row, col, later;
#pragma scop
  for (col = 0; col < n; col++) {
    R[col][col] = 0;
    for (row = 0; row < m; row++)
      R[col][col] = R[col][col] + A[row][col] * A[row][col];
    R[col][col] = sqrt(R[col][col]);
    for (row = 0; row < m; row++)
      Q[row][col] = A[row][col] / R[col][col];
    for (later = col + 1; later < n; later++) {
      R[col][later] = 0;
      for (row = 0; row < m; row++)
        R[col][later] = R[col][later] + Q[row][col] * A[row][later];
      for (row = 0; row < m; row++)
        A[row][later] = A[row][later] - R[col][later] * Q[row][col];
    }
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(M * N, sizeof(double));
  double(*Q)[N] = survey_array(M * N, sizeof(double));
  double(*R)[N] = survey_array(N * N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, M * N, -1, 1);
    survey_fill(R, SURVEY_DOUBLE, N * N, -1, 1);
  }
  survey_start();
  kernel(M, N, A, Q, R);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, M * N);
  survey_output("Q", Q, SURVEY_DOUBLE, M * N);
  survey_output("R", R, SURVEY_DOUBLE, N * N);
  return 0;
}
