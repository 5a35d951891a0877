/* Euler steps of independent neurons, each with a leak, an instant sodium current and a gated potassium current:
 *
 *     v' = stimulus - 8 (v + 80) - 20 m(v) (v - 60) - 10 gate (v + 90)        gate' = (n(v) - gate) / tau
 *
 * where m and n are logistic curves.
 */
#include <math.h>

#include "harness.h"

#define STEPS BY_SIZE(7, 21, 50, 100, 200)
#define CELLS BY_SIZE(53, 1003, 20000, 300000, 1000000)

#define G_LEAK 8.0
#define G_NA 20.0
#define G_K 10.0
#define E_LEAK (-80.0)
#define E_NA 60.0
#define E_K (-90.0)

struct cell {
  double v, gate;
  double stimulus, tau;
};

static double steady_state(double v, double half, double slope) { return 1.0 / (1.0 + exp((half - v) / slope)); }

static void kernel(struct cell *cells, int count, int steps, double dt) {
#pragma scop
  for (int t = 0; t < steps; t++)
    for (int i = 0; i < count; i++) {
      struct cell *c = &cells[i];
      double leak = G_LEAK * (c->v - E_LEAK);
      double sodium = G_NA * steady_state(c->v, -20.0, 15.0) * (c->v - E_NA);
      double potassium = G_K * c->gate * (c->v - E_K);
      c->gate += dt * (steady_state(c->v, -25.0, 5.0) - c->gate) / c->tau;
      c->v += dt * (c->stimulus - leak - sodium - potassium);
    }
#pragma endscop
}

int main(void) {
  struct cell *cells = survey_array(CELLS, sizeof(struct cell));
  if (survey_needs_inputs())
    for (int i = 0; i < CELLS; i++) {
      cells[i].v = survey_random(-80, 0);
      cells[i].gate = survey_random(0, 0.6);
      cells[i].stimulus = survey_random(0, 40);
      cells[i].tau = survey_random(0.8, 1.5);
    }
  survey_start();
  kernel(cells, CELLS, STEPS, 0.01);
  survey_stop();
  survey_output("cells", cells, SURVEY_DOUBLE, CELLS * sizeof(struct cell) / sizeof(double));
  return 0;
}
