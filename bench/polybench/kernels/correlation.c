/* R = Pearson's correlation between the M columns of X, whose N rows are observations.
 * The columns are centred and scaled to length one in place, after which R = X^T X.
 */
#include <math.h>

#include "harness.h"

#define N BY_SIZE(37, 101, 260, 1400, 3000)
#define M BY_SIZE(23, 79, 240, 1200, 2600)

static void kernel(int n, int m, double X[restrict n][m], double R[restrict m][m], double mean[restrict m],
                   double length[restrict m]) {
  int a, b, s;
#pragma scop
  for (a = 0; a < m; a++) {
    mean[a] = 0;
    for (s = 0; s < n; s++)
      mean[a] = mean[a] + X[s][a];
    mean[a] = mean[a] / n;
    length[a] = 0;
    for (s = 0; s < n; s++) {
      X[s][a] = X[s][a] - mean[a];
      length[a] = length[a] + X[s][a] * X[s][a];
    }
    length[a] = sqrt(length[a]);
    for (s = 0; s < n; s++)
      X[s][a] = X[s][a] / length[a];
  }
  for (a = 0; a < m; a++) {
    for (b = 0; b < a; b++) {
      R[a][b] = 0;
      for (s = 0; s < n; s++)
        R[a][b] = R[a][b] + X[s][a] * X[s][b];
      R[b][a] = R[a][b];
    }
    R[a][a] = 1;
  }
#pragma endscop
}

int main(void) {
  double(*X)[M] = survey_array(N * M, sizeof(double));
  double(*R)[M] = survey_array(M * M, sizeof(double));
  double *mean = survey_array(M, sizeof(double));
  double *length = survey_array(M, sizeof(double));
  if (survey_needs_inputs())
    survey_fill(X, SURVEY_DOUBLE, N * M, -1, 3);
  survey_start();
  kernel(N, M, X, R, mean, length);
  survey_stop();
  survey_output("R", R, SURVEY_DOUBLE, M * M);
  survey_output("X", X, SURVEY_DOUBLE, N * M);
  survey_output("mean", mean, SURVEY_DOUBLE, M);
  survey_output("length", length, SURVEY_DOUBLE, M);
  return 0;
}
