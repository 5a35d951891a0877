/* Solves U X = B for each column of B, where U is the upper triangle of A, with X in the place of B */
#include "harness.h"

#define N BY_SIZE(37, 121, 400, 1000, 2000)
#define NRHS BY_SIZE(19, 67, 250, 700, 1500)

static void kernel(int n, int nrhs, const double *restrict A, double *restrict B) {
#pragma scop
  for (int j = 0; j < nrhs; j++)
    for (int i = n - 1; i >= 0; i--) {
      double sum = B[i * nrhs + j];
      for (int k = i + 1; k < n; k++)
        sum -= A[i * n + k] * B[k * nrhs + j];
      B[i * nrhs + j] = sum / A[i * n + i];
    }
#pragma endscop
}

int main(void) {
  double *A = survey_array(N * N, sizeof(double));
  double *B = survey_array(N * NRHS, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, N * NRHS, -1, 1);
    for (int i = 0; i < N; i++) /* a dominant diagonal */
      A[i * N + i] = N * survey_random(1, 2);
  }
  survey_start();
  kernel(N, NRHS, A, B);
  survey_stop();
  survey_output("X", B, SURVEY_DOUBLE, N * NRHS);
  return 0;
}
