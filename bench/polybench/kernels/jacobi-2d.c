/* Each inner point of B becomes the mean of the five nearest points of A, and then the other way round */
#include "harness.h"

#define TSTEPS BY_SIZE(19, 41, 100, 500, 1000)
#define N BY_SIZE(31, 89, 250, 1300, 2800)

static void kernel(int tsteps, int n, double weight, double A[restrict n][n], double B[restrict n][n]) {
  int t, i, j;
#pragma scop
  for (t = 0; t < tsteps; t++) {
    for (i = 1; i < n - 1; i++)
      for (j = 1; j < n - 1; j++)
        B[i][j] = (A[i - 1][j] + A[i][j - 1] + A[i][j] + A[i][j + 1] + A[i + 1][j]) * weight;
    for (i = 1; i < n - 1; i++)
      for (j = 1; j < n - 1; j++)
        A[i][j] = (B[i - 1][j] + B[i][j - 1] + B[i][j] + B[i][j + 1] + B[i + 1][j]) * weight;
  }
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  double(*B)[N] = survey_array(N * N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, N * N, -1, 1);
  }
  survey_start();
  kernel(TSTEPS, N, 1.0 / 5, A, B);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N * N);
  survey_output("B", B, SURVEY_DOUBLE, N * N);
  return 0;
}
