/* Yee's scheme for Maxwell's equations in a plane: the electric field (Ex, Ey) and the magnetic field Hz advance
 * in turn, each by the curl of the other, and a source drives the first row of Ey. It is stable for ce ch < 1/2.
 */
#include "harness.h"

#define TMAX BY_SIZE(19, 41, 100, 500, 1000)
#define NX BY_SIZE(23, 61, 200, 1000, 2000)
#define NY BY_SIZE(31, 79, 240, 1200, 2600)

static void kernel(int tmax, int nx, int ny, double ce, double ch, double Ex[restrict nx][ny],
                   double Ey[restrict nx][ny], double Hz[restrict nx][ny], double source[restrict tmax]) {
  int t, i, j;
#pragma scop
  for (t = 0; t < tmax; t++) {
    for (i = 0; i < nx; i++)
      for (j = 1; j < ny; j++)
        Ex[i][j] = Ex[i][j] + ce * (Hz[i][j] - Hz[i][j - 1]);
    for (j = 0; j < ny; j++)
      Ey[0][j] = source[t];
    for (i = 1; i < nx; i++)
      for (j = 0; j < ny; j++)
        Ey[i][j] = Ey[i][j] - ce * (Hz[i][j] - Hz[i - 1][j]);
    for (i = 0; i < nx - 1; i++)
      for (j = 0; j < ny - 1; j++)
        Hz[i][j] = Hz[i][j] + ch * ((Ex[i][j + 1] - Ex[i][j]) - (Ey[i + 1][j] - Ey[i][j]));
  }
#pragma endscop
}

int main(void) {
  double(*Ex)[NY] = survey_array(NX * NY, sizeof(double));
  double(*Ey)[NY] = survey_array(NX * NY, sizeof(double));
  double(*Hz)[NY] = survey_array(NX * NY, sizeof(double));
  double *source = survey_array(TMAX, sizeof(double));
  if (survey_needs_inputs()) {
    survey_fill(Ex, SURVEY_DOUBLE, NX * NY, -1, 1);
    survey_fill(Ey, SURVEY_DOUBLE, NX * NY, -1, 1);
    survey_fill(Hz, SURVEY_DOUBLE, NX * NY, -1, 1);
    survey_fill(source, SURVEY_DOUBLE, TMAX, -1, 1);
  }
  survey_start();
  kernel(TMAX, NX, NY, 0.61, 0.53, Ex, Ey, Hz, source);
  survey_stop();
  survey_output("Ex", Ex, SURVEY_DOUBLE, NX * NY);
  survey_output("Ey", Ey, SURVEY_DOUBLE, NX * NY);
  survey_output("Hz", Hz, SURVEY_DOUBLE, NX * NY);
  return 0;
}
