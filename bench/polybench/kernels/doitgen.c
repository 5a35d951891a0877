/* A[r][q] = A[r][q] T for every r and q: a change of basis along the last axis of A, in place */
#include "harness.h"

#define NR BY_SIZE(21, 25, 50, 150, 250)
#define NQ BY_SIZE(17, 19, 40, 140, 220)
#define NP BY_SIZE(23, 31, 60, 160, 270)

static void kernel(int nr, int nq, int np, double A[restrict nr][nq][np], double T[restrict np][np],
                   double old[restrict np]) {
  int r, q, p, k;
#pragma scop
  for (r = 0; r < nr; r++)
    for (q = 0; q < nq; q++) {
      for (k = 0; k < np; k++)
        old[k] = A[r][q][k];
      for (p = 0; p < np; p++) {
        A[r][q][p] = 0;
        for (k = 0; k < np; k++)
          A[r][q][p] = A[r][q][p] + old[k] * T[k][p];
      }
    }
#pragma endscop
}

int main(void) {
  double(*A)[NQ][NP] = survey_array(NR * NQ * NP, sizeof(double));
  double(*T)[NP] = survey_array(NP * NP, sizeof(double));
  double *old = survey_array(NP, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, NR * NQ * NP, -1, 1);
    survey_fill(T, SURVEY_DOUBLE, NP * NP, -1, 1);
  }
  survey_start();
  kernel(NR, NQ, NP, A, T, old);
  survey_stop();
  survey_output("A", A, SURVEY_DOUBLE, NR * NQ * NP);
  return 0;
}
