/* D = alpha (A B) C + beta D */
#include "harness.h"

#define NI BY_SIZE(19, 41, 180, 800, 1600)
#define NJ BY_SIZE(23, 53, 190, 900, 1800)
#define NK BY_SIZE(29, 71, 210, 1100, 2200)
#define NL BY_SIZE(33, 79, 220, 1200, 2400)

static void kernel(int ni, int nj, int nk, int nl, double alpha, double beta, double D[restrict ni][nl],
                   double A[restrict ni][nk], double B[restrict nk][nj], double C[restrict nj][nl],
                   double AB[restrict ni][nj]) {
  int i, j, k, l;
#pragma scop
  for (i = 0; i < ni; i++)
    for (j = 0; j < nj; j++) {
      AB[i][j] = 0;
      for (k = 0; k < nk; k++)
        AB[i][j] = AB[i][j] + A[i][k] * B[k][j];
    }
  for (i = 0; i < ni; i++)
    for (l = 0; l < nl; l++) {
      D[i][l] = beta * D[i][l];
      for (j = 0; j < nj; j++)
        D[i][l] = D[i][l] + alpha * AB[i][j] * C[j][l];
    }
#pragma endscop
}

int main(void) {
  double(*D)[NL] = survey_array(NI * NL, sizeof(double));
  double(*A)[NK] = survey_array(NI * NK, sizeof(double));
  double(*B)[NJ] = survey_array(NK * NJ, sizeof(double));
  double(*C)[NL] = survey_array(NJ * NL, sizeof(double));
  double(*AB)[NJ] = survey_array(NI * NJ, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(D, SURVEY_DOUBLE, NI * NL, -1, 1);
    survey_fill(A, SURVEY_DOUBLE, NI * NK, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, NK * NJ, -1, 1);
    survey_fill(C, SURVEY_DOUBLE, NJ * NL, -1, 1);
  }
  survey_start();
  kernel(NI, NJ, NK, NL, 0.83, -1.27, D, A, B, C, AB);
  survey_stop();
  survey_output("D", D, SURVEY_DOUBLE, NI * NL);
  survey_output("AB", AB, SURVEY_DOUBLE, NI * NJ);
  return 0;
}
