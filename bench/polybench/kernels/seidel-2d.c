/* Gauss-Seidel sweeps: row by row and in place, each inner point becomes the mean of the 3 x 3 block around it */
#include "harness.h"

#define TSTEPS BY_SIZE(19, 41, 100, 500, 1000)
#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int tsteps, int n, double A[restrict n][n]) {
  int t, row, col;
#pragma scop
  for (t = 0; t < tsteps; t++)
    for (row = 1; row < n - 1; row++)
      for (col = 1; col < n - 1; col++)
        A[row][col] = (A[row - 1][col - 1] + A[row - 1][col] + A[row - 1][col + 1] +
                       A[row][col - 1] + A[row][col] + A[row][col + 1] +
                       A[row + 1][col - 1] + A[row + 1][col] + A[row + 1][col + 1]) / 9;
#pragma endscop
}

int main(void) {
  double(*A)[N] = survey_array(N * N, sizeof(double));
  if (survey_needs_inputs())
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
  survey_start();
  kernel(TSTEPS, N, A);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N * N);
  return 0;
}
