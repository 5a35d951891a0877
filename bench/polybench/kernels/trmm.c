/* B = alpha L^T B in place, where L has ones on its diagonal and the elements of A below it.
 * A row of the product needs no earlier row of B, so the rows can be overwritten from the top.
 */
#include "harness.h"

#define M BY_SIZE(23, 61, 200, 1000, 2000)
#define N BY_SIZE(31, 79, 240, 1200, 2600)

static void kernel(int m, int n, double alpha, double B[restrict m][n], double A[restrict m][m]) {
  int row, col, below;
#pragma scop
  for (row = 0; row < m; row++)
    for (col = 0; col < n; col++) {
      for (below = row + 1; below < m; below++)
        B[row][col] = B[row][col] + A[below][row] * B[below][col];
      B[row][col] = alpha * B[row][col];
    }
#pragma endscop
}

int main(void) {
  double(*B)[N] = survey_array(M * N, sizeof(double));
  double(*A)[M] = survey_array(M * M, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(B, SURVEY_DOUBLE, M * N, -1, 1);
    survey_fill(A, SURVEY_DOUBLE, M * M, -1, 1);
  }
  survey_start();
  kernel(M, N, 0.83, B, A);
  survey_stop();
  survey_output("B", B, SURVEY_DOUBLE, M * N);
  return 0;
}
