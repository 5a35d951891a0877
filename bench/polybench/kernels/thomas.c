/* Solves a tridiagonal system for each row by the Thomas algorithm:
 * lower[i] x[i - 1] + diagonal[i] x[i] + upper[i] x[i + 1] = rhs[i], with x in the place of rhs.
 */
#include "harness.h"

#define SYSTEMS BY_SIZE(23, 131, 1000, 16000, 32000)
#define N BY_SIZE(37, 101, 400, 1000, 1500)

static void kernel(int systems, int n, const float *lower, const float *diagonal, const float *upper, float *rhs,
                   float *scratch) {
#pragma scop
  for (int s = 0; s < systems; s++) {
    const float *a = lower + s * n;
    const float *b = diagonal + s * n;
    const float *c = upper + s * n;
    float *x = rhs + s * n;
    scratch[0] = c[0] / b[0];
    x[0] = x[0] / b[0];
    for (int i = 1; i < n; i++) {
      float pivot = b[i] - a[i] * scratch[i - 1];
      scratch[i] = c[i] / pivot;
      x[i] = (x[i] - a[i] * x[i - 1]) / pivot;
    }
    for (int i = n - 2; i >= 0; i--)
      x[i] -= scratch[i] * x[i + 1];
  }
#pragma endscop
}

int main(void) {
  float *lower = survey_array(SYSTEMS * N, sizeof(float));
  float *diagonal = survey_array(SYSTEMS * N, sizeof(float));
  float *upper = survey_array(SYSTEMS * N, sizeof(float));
  float *rhs = survey_array(SYSTEMS * N, sizeof(float));
  float *scratch = survey_array(N, sizeof(float));
  if (survey_needs_inputs()) {
    survey_fill(lower, SURVEY_FLOAT, SYSTEMS * N, -1, 1);
    survey_fill(diagonal, SURVEY_FLOAT, SYSTEMS * N, 2.5, 4); /* dominant */
    survey_fill(upper, SURVEY_FLOAT, SYSTEMS * N, -1, 1);
    survey_fill(rhs, SURVEY_FLOAT, SYSTEMS * N, -1, 1);
  }
  survey_start();
  kernel(SYSTEMS, N, lower, diagonal, upper, rhs, scratch);
  survey_stop();
  survey_output("x", rhs, SURVEY_FLOAT, SYSTEMS * N);
  return 0;
}
