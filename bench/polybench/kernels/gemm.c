/* C = alpha A B + beta C */
#include "harness.h"

#define NI BY_SIZE(21, 61, 200, 1000, 2000)
#define NJ BY_SIZE(25, 70, 220, 1100, 2300)
#define NK BY_SIZE(29, 83, 240, 1200, 2600)

static void kernel(int ni, int nj, int nk, double alpha, double beta, double C[restrict ni][nj],
                   double A[restrict ni][nk], double B[restrict nk][nj]) {
  int i, j, k;
#pragma scop
  for (i = 0; i < ni; i++)
    for (j = 0; j < nj; j++) {
      C[i][j] = beta * C[i][j];
      for (k = 0; k < nk; k++)
        C[i][j] = C[i][j] + alpha * A[i][k] * B[k][j];
    }
#pragma endscop
}

int main(void) {
  double(*C)[NJ] = survey_array(NI * NJ, sizeof(double));
  double(*A)[NK] = survey_array(NI * NK, sizeof(double));
  double(*B)[NJ] = survey_array(NK * NJ, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(C, SURVEY_DOUBLE, NI * NJ, -1, 1);
    survey_fill(A, SURVEY_DOUBLE, NI * NK, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, NK * NJ, -1, 1);
  }
  survey_start();
  kernel(NI, NJ, NK, 0.83, -1.27, C, A, B);
  survey_stop();
  survey_output("C", C, SURVEY_DOUBLE, NI * NJ);
  return 0;
}
