/* C = the sample covariance between the M columns of X, whose N rows are observations.
 * The columns are centred in place, after which C = X^T X / (N - 1).
 */
#include "harness.h"

#define N BY_SIZE(37, 101, 260, 1400, 3000)
#define M BY_SIZE(23, 79, 240, 1200, 2600)

static void kernel(int n, int m, double X[restrict n][m], double C[restrict m][m], double mean[restrict m]) {
  int a, b, s;
  double freedom = n - 1;
#pragma scop
  for (a = 0; a < m; a++) {
    mean[a] = 0;
    for (s = 0; s < n; s++)
      mean[a] = mean[a] + X[s][a];
    mean[a] = mean[a] / n;
    for (s = 0; s < n; s++)
      X[s][a] = X[s][a] - mean[a];
  }
  for (a = 0; a < m; a++)
    for (b = 0; b <= a; b++) {
      C[a][b] = 0;
      for (s = 0; s < n; s++)
        C[a][b] = C[a][b] + X[s][a] * X[s][b];
      C[a][b] = C[a][b] / freedom;
      C[b][a] = C[a][b];
    }
#pragma endscop
}

int main(void) {
  double(*X)[M] = survey_array(N * M, sizeof(double));
  double(*C)[M] = survey_array(M * M, sizeof(double));
  double *mean = survey_array(M, sizeof(double));
  if (survey_needs_inputs())
    survey_fill(X, SURVEY_DOUBLE, N * M, -1, 3);
  survey_start();
  kernel(N, M, X, C, mean);
  survey_stop();
  survey_output("C", C, SURVEY_DOUBLE, M * M);
  survey_output("X", X, SURVEY_DOUBLE, N * M);
  survey_output("mean", mean, SURVEY_DOUBLE, M);
  return 0;
}
