/* P = (A B) (C D) */
#include "harness.h"

#define NI BY_SIZE(19, 41, 180, 800, 1600)
#define NJ BY_SIZE(23, 53, 190, 900, 1800)
#define NK BY_SIZE(27, 61, 200, 1000, 2000)
#define NL BY_SIZE(31, 71, 210, 1100, 2200)
#define NM BY_SIZE(35, 79, 220, 1200, 2400)

static void kernel(int ni, int nj, int nk, int nl, int nm, double P[restrict ni][nl], double A[restrict ni][nk],
                   double B[restrict nk][nj], double C[restrict nj][nm], double D[restrict nm][nl],
                   double AB[restrict ni][nj], double CD[restrict nj][nl]) {
  int i, j, k, l, m;
#pragma scop
  for (i = 0; i < ni; i++)
    for (j = 0; j < nj; j++) {
      AB[i][j] = 0;
      for (k = 0; k < nk; k++)
        AB[i][j] = AB[i][j] + A[i][k] * B[k][j];
    }
  for (j = 0; j < nj; j++)
    for (l = 0; l < nl; l++) {
      CD[j][l] = 0;
      for (m = 0; m < nm; m++)
        CD[j][l] = CD[j][l] + C[j][m] * D[m][l];
    }
  for (i = 0; i < ni; i++)
    for (l = 0; l < nl; l++) {
      P[i][l] = 0;
      for (j = 0; j < nj; j++)
        P[i][l] = P[i][l] + AB[i][j] * CD[j][l];
    }
#pragma endscop
}

int main(void) {
  double(*P)[NL] = survey_array(NI * NL, sizeof(double));
  double(*A)[NK] = survey_array(NI * NK, sizeof(double));
  double(*B)[NJ] = survey_array(NK * NJ, sizeof(double));
  double(*C)[NM] = survey_array(NJ * NM, sizeof(double));
  double(*D)[NL] = survey_array(NM * NL, sizeof(double));
  double(*AB)[NJ] = survey_array(NI * NJ, sizeof(double));
  double(*CD)[NL] = survey_array(NJ * NL, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_DOUBLE, NI * NK, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, NK * NJ, -1, 1);
    survey_fill(C, SURVEY_DOUBLE, NJ * NM, -1, 1);
    survey_fill(D, SURVEY_DOUBLE, NM * NL, -1, 1);
  }
  survey_start();
  kernel(NI, NJ, NK, NL, NM, P, A, B, C, D, AB, CD);
  survey_stop();
  survey_output("P", P, SURVEY_DOUBLE, NI * NL);
  survey_output("AB", AB, SURVEY_DOUBLE, NI * NJ);
  survey_output("CD", CD, SURVEY_DOUBLE, NJ * NL);
  return 0;
}
