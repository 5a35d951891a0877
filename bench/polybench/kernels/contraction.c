/* C[a][b][i][j] += the sum over k and l of A[a][k][i][l] B[b][l][k][j] */
#include "harness.h"

#define NA BY_SIZE(3, 7, 16, 26, 48)
#define NB BY_SIZE(5, 9, 14, 24, 44)
#define NI BY_SIZE(7, 11, 18, 36, 52)
#define NJ BY_SIZE(11, 17, 20, 40, 56)
#define NK BY_SIZE(6, 13, 15, 30, 46)
#define NL BY_SIZE(9, 10, 17, 34, 50)

static void kernel(int na, int nb, int ni, int nj, int nk, int nl, double C[restrict na][nb][ni][nj],
                   double A[restrict na][nk][ni][nl], double B[restrict nb][nl][nk][nj]) {
  int a, b, i, j, k, l;
#pragma scop
  for (a = 0; a < na; a++)
    for (b = 0; b < nb; b++)
      for (i = 0; i < ni; i++)
        for (j = 0; j < nj; j++)
          for (k = 0; k < nk; k++)
            for (l = 0; l < nl; l++)
              C[a][b][i][j] += A[a][k][i][l] * B[b][l][k][j];
#pragma endscop
}

int main(void) {
  double(*C)[NB][NI][NJ] = survey_array(NA * NB * NI * NJ, sizeof(double));
  double(*A)[NK][NI][NL] = survey_array(NA * NK * NI * NL, sizeof(double));
  double(*B)[NL][NK][NJ] = survey_array(NB * NL * NK * NJ, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(C, SURVEY_DOUBLE, NA * NB * NI * NJ, -1, 1);
    survey_fill(A, SURVEY_DOUBLE, NA * NK * NI * NL, -1, 1);
    survey_fill(B, SURVEY_DOUBLE, NB * NL * NK * NJ, -1, 1);
  }
  survey_start();
  kernel(NA, NB, NI, NJ, NK, NL, C, A, B);
  survey_stop();
  survey_output("C", C, SURVEY_DOUBLE, NA * NB * NI * NJ);
  return 0;
}
