/* Peaceman-Rachford steps of the heat equation, with Di and Dj the second differences along each index:
 *
 *     (1 - ri Di) V = (1 + rj Dj) U    one tridiagonal system per column
 *     (1 - rj Dj) U = (1 + ri Di) V    one per row
 *
 * The borders of U and V are fixed. Thomas's algorithm reduces the equations of a line to
 * x[k] = slope[k] x[k + 1] + offset[k], and then substitutes backwards.
 */
#include "harness.h"

#define TSTEPS BY_SIZE(19, 41, 100, 500, 1000)
#define N BY_SIZE(29, 61, 200, 1000, 2000)

static void kernel(int tsteps, int n, double ri, double rj, double U[restrict n][n], double V[restrict n][n],
                   double slope[restrict n][n], double offset[restrict n][n]) {
  int t, i, j;
  double implicit_i = 1 + 2 * ri, explicit_i = 1 - 2 * ri;
  double implicit_j = 1 + 2 * rj, explicit_j = 1 - 2 * rj;
#pragma scop
  for (t = 0; t < tsteps; t++) {
    for (j = 1; j < n - 1; j++) {
      slope[j][0] = 0;
      offset[j][0] = V[0][j];
      for (i = 1; i < n - 1; i++) {
        slope[j][i] = ri / (implicit_i - ri * slope[j][i - 1]);
        offset[j][i] = (explicit_j * U[i][j] + rj * (U[i][j - 1] + U[i][j + 1]) + ri * offset[j][i - 1]) /
                       (implicit_i - ri * slope[j][i - 1]);
      }
      for (i = n - 2; i >= 1; i--)
        V[i][j] = slope[j][i] * V[i + 1][j] + offset[j][i];
    }
    for (i = 1; i < n - 1; i++) {
      slope[i][0] = 0;
      offset[i][0] = U[i][0];
      for (j = 1; j < n - 1; j++) {
        slope[i][j] = rj / (implicit_j - rj * slope[i][j - 1]);
        offset[i][j] = (explicit_i * V[i][j] + ri * (V[i - 1][j] + V[i + 1][j]) + rj * offset[i][j - 1]) /
                       (implicit_j - rj * slope[i][j - 1]);
      }
      for (j = n - 2; j >= 1; j--)
        U[i][j] = slope[i][j] * U[i][j + 1] + offset[i][j];
    }
  }
#pragma endscop
}

int main(void) {
  double(*U)[N] = survey_array(N * N, sizeof(double));
  double(*V)[N] = survey_array(N * N, sizeof(double));
  double(*slope)[N] = survey_array(N * N, sizeof(double));
  double(*offset)[N] = survey_array(N * N, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(U, SURVEY_DOUBLE, N * N, -1, 1);
    survey_fill(V, SURVEY_DOUBLE, N * N, -1, 1);
  }
  survey_start();
  kernel(TSTEPS, N, 0.19, 0.13, U, V, slope, offset);
  survey_stop();
  survey_output("U", U, SURVEY_DOUBLE, N * N);
  survey_output("V", V, SURVEY_DOUBLE, N * N);
  return 0;
}
