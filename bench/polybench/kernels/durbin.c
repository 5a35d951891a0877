/* Solves the Yule-Walker equations T y = -r by the Levinson-Durbin recursion. r[k] is the autocorrelation at lag
 * k + 1, and T is the symmetric Toeplitz matrix whose first row is 1, r[0], ..., r[N - 2].
 * The lags add up to less than 1/2 in magnitude, which makes T diagonally dominant and so positive definite.
 */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int n, double r[restrict n], double y[restrict n], double reversed[restrict n]) {
  int order, k;
  double error, residual, reflection;
#pragma scop
  error = 1;
  for (order = 0; order < n; order++) {
    for (k = 0; k < order; k++)
      reversed[k] = y[order - 1 - k];
    residual = r[order];
    for (k = 0; k < order; k++)
      residual = residual + r[k] * reversed[k];
    reflection = -residual / error;
    for (k = 0; k < order; k++)
      y[k] = y[k] + reflection * reversed[k];
    y[order] = reflection;
    error = error * (1 - reflection * reflection);
  }
#pragma endscop
}

int main(void) {
  double *r = survey_array(N, sizeof(double));
  double *y = survey_array(N, sizeof(double));
  double *reversed = survey_array(N, sizeof(double));
  if (survey_needs_inputs())
    survey_fill(r, SURVEY_DOUBLE, N, -0.49 / N, 0.49 / N);
  survey_start();
  kernel(N, r, y, reversed);
  survey_stop();
  survey_output("y", y, SURVEY_DOUBLE, N);
  return 0;
}
