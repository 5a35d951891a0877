/* Each inner point of B becomes the mean of the three nearest points of A, and then the other way round */
#include "harness.h"

#define TSTEPS BY_SIZE(19, 41, 100, 500, 1000)
#define N BY_SIZE(37, 121, 400, 2000, 4000)

static void kernel(int tsteps, int n, double weight, double A[restrict n], double B[restrict n]) {
  int t, i;
#pragma scop
  for (t = 0; t < tsteps; t++) {
    for (i = 1; i < n - 1; i++)
      B[i] = (A[i - 1] + A[i] + A[i + 1]) * weight;
    for (i = 1; i < n - 1; i++)
      A[i] = (B[i - 1] + B[i] + B[i + 1]) * weight;
  }
#pragma endscop
}

int main(void) {
  double *A = survey_array(N, sizeof(double));
  double *B = survey_array(N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, N, -1, 1);
  }
  survey_start();
  kernel(TSTEPS, N, 1.0 / 3, A, B);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, N);
  survey_output("B", B, SURVEY_DOUBLE, N);
  return 0;
}
