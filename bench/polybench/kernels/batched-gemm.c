/* C[b] = A[b] B[b] for every b */
#include "harness.h"

#define NB BY_SIZE(3, 7, 16, 128, 384)
#define NI BY_SIZE(13, 37, 96, 192, 256)
#define NJ BY_SIZE(19, 43, 112, 224, 288)
#define NK BY_SIZE(17, 53, 128, 256, 320)

static void kernel(int nb, int ni, int nj, int nk, float C[restrict nb][ni][nj], float A[restrict nb][ni][nk],
                   float B[restrict nb][nk][nj]) {
  int b, i, j, k;
#pragma scop
  for (b = 0; b < nb; b++)
    for (i = 0; i < ni; i++)
      for (j = 0; j < nj; j++) {
        C[b][i][j] = 0;
        for (k = 0; k < nk; k++)
          C[b][i][j] += A[b][i][k] * B[b][k][j];
      }
#pragma endscop
}

int main(void) {
  float(*C)[NI][NJ] = survey_array(NB * NI * NJ, sizeof(float));
  float(*A)[NI][NK] = survey_array(NB * NI * NK, sizeof(float));
  float(*B)[NK][NJ] = survey_array(NB * NK * NJ, sizeof(float));
  if (survey_needs_inputs()) {
    survey_fill(A, SURVEY_FLOAT, NB * NI * NK, -1, 1);
    survey_fill(B, SURVEY_FLOAT, NB * NK * NJ, -1, 1);
  }
  survey_start();
  kernel(NB, NI, NJ, NK, C, A, B);
  survey_stop();
  survey_output("C", C, SURVEY_FLOAT, NB * NI * NJ);
  return 0;
}
