/* The acoustic wave equation p_tt = v^2 (p_xx + p_yy), by leapfrog steps. The pressure on the boundary is fixed. */
#include "harness.h"

#define STEPS BY_SIZE(7, 21, 60, 120, 300)
#define NX BY_SIZE(37, 91, 300, 1200, 2400)
#define NY BY_SIZE(23, 67, 250, 1000, 2000)

static void kernel(int steps, int nx, int ny, float dt, float dx, const float *velocity, float *previous,
                   float *current, float *next) {
#pragma scop
  for (int t = 0; t < steps; t++) {
    for (int y = 1; y < ny - 1; y++)
      for (int x = 1; x < nx - 1; x++) {
        int at = y * nx + x;
        float courant = velocity[at] * dt / dx;
        float laplacian = current[at - 1] + current[at + 1] + current[at - nx] + current[at + nx] - 4.0f * current[at];
        next[at] = 2.0f * current[at] - previous[at] + courant * courant * laplacian;
      }
    for (int y = 1; y < ny - 1; y++)
      for (int x = 1; x < nx - 1; x++) {
        previous[y * nx + x] = current[y * nx + x];
        current[y * nx + x] = next[y * nx + x];
      }
  }
#pragma endscop
}

int main(void) {
  float *velocity = survey_array(NX * NY, sizeof(float));
  float *previous = survey_array(NX * NY, sizeof(float));
  float *current = survey_array(NX * NY, sizeof(float));
  float *next = survey_array(NX * NY, sizeof(float));
  if (survey_needs_inputs()) {
    survey_fill(velocity, SURVEY_FLOAT, NX * NY, 1500, 4500); /* stable while v dt / dx is under 0.7 */
    survey_fill(previous, SURVEY_FLOAT, NX * NY, -1, 1);
    survey_fill(current, SURVEY_FLOAT, NX * NY, -1, 1);
  }
  survey_start();
  kernel(STEPS, NX, NY, 0.001f, 10.0f, velocity, previous, current, next);
  survey_stop();
  survey_output("current", current, SURVEY_FLOAT, NX * NY);
  survey_output("previous", previous, SURVEY_FLOAT, NX * NY);
  return 0;
}
