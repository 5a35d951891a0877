/* Explicit steps of the heat equation, B = (1 + ri Di + rj Dj + rk Dk) A and back, with Di, Dj and Dk the second
 * differences along each index. The faces are fixed. It is stable for ri + rj + rk < 1/2.
 */
#include "harness.h"

#define TSTEPS BY_SIZE(19, 41, 100, 500, 1000)
#define N BY_SIZE(17, 21, 40, 120, 200)

static void kernel(int tsteps, int n, double ri, double rj, double rk, double A[restrict n][n][n],
                   double B[restrict n][n][n]) {
  int t, i, j, k;
#pragma scop
  for (t = 0; t < tsteps; t++) {
    for (i = 1; i < n - 1; i++)
      for (j = 1; j < n - 1; j++)
        for (k = 1; k < n - 1; k++)
          B[i][j][k] = A[i][j][k] + ri * (A[i - 1][j][k] + A[i + 1][j][k] - 2 * A[i][j][k]) +
                       rj * (A[i][j - 1][k] + A[i][j + 1][k] - 2 * A[i][j][k]) +
                       rk * (A[i][j][k - 1] + A[i][j][k + 1] - 2 * A[i][j][k]);
    for (i = 1; i < n - 1; i++)
      for (j = 1; j < n - 1; j++)
        for (k = 1; k < n - 1; k++)
          A[i][j][k] = B[i][j][k] + ri * (B[i - 1][j][k] + B[i + 1][j][k] - 2 * B[i][j][k]) +
                       rj * (B[i][j - 1][k] + B[i][j + 1][k] - 2 * B[i][j][k]) +
                       rk * (B[i][j][k - 1] + B[i][j][k + 1] - 2 * B[i][j][k]);
  }
#pragma endscop
}

int main(void) {
  double(*A)[N][N] = survey_array(N * N * N, sizeof(double));
  double(*B)[N][N] = survey_array(N * N * N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N * N, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, N * N * N, -1, 1);
  }
  survey_start();
  kernel(TSTEPS, N, 0.03, 0.05, 0.07, A, B);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N * N * N);
  survey_output("B", B, SURVEY_DOUBLE, N * N * N);
  return 0;
}
