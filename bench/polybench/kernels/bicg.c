/* Ap = A p and Atr = A^T r, the two products in a step of the biconjugate gradient method */
#include "harness.h"

#define M BY_SIZE(29, 113, 390, 1900, 1800)
#define N BY_SIZE(37, 127, 410, 2100, 2200)

static void kernel(int m, int n, double A[restrict n][m], double p[restrict m], double r[restrict n],
                   double Ap[restrict n], double Atr[restrict m]) {
  int row, col;
#pragma scop
  for (col = 0; col < m; col++)
    Atr[col] = 0;
  for (row = 0; row < n; row++) {
    Ap[row] = 0;
    for (col = 0; col < m; col++) {
      Ap[row] = Ap[row] + A[row][col] * p[col];
      Atr[col] = Atr[col] + A[row][col] * r[row];
    }
  }
#pragma endscop
}

int main(void) {
  double(*A)[M] = survey_array(N * M, sizeof(double));
  double *p = survey_array(M, sizeof(double));
  double *r = survey_array(N, sizeof(double));
  double *Ap = survey_array(N, sizeof(double));
  double *Atr = survey_array(M, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, N * M, -1, 1);
    survey_fill(p, SURVEY_DOUBLE, M, -1, 1);
    survey_fill(r, SURVEY_DOUBLE, N, -1, 1);
  }
  survey_start();
  kernel(M, N, A, p, r, Ap, Atr);
  survey_stop();
  survey_output("Ap", Ap, SURVEY_DOUBLE, N);
  survey_output("Atr", Atr, SURVEY_DOUBLE, M);
  return 0;
}
