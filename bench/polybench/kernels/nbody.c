/* The gravitational force on each body from all the others, with G = 1. Softening keeps close pairs finite. */
#include <math.h>

#include "harness.h"

#define N BY_SIZE(37, 301, 2000, 10000, 30000)

#define SOFTENING 0.01f

typedef struct {
  float x, y, z;
  float mass;
  float fx, fy, fz;
} Body;

static void kernel(Body *bodies, int n) {
#pragma scop
  for (int i = 0; i < n; i++) {
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
      if (j == i)
        continue;
      float dx = bodies[j].x - bodies[i].x;
      float dy = bodies[j].y - bodies[i].y;
      float dz = bodies[j].z - bodies[i].z;
      float inverse = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
      float pull = bodies[j].mass * inverse * inverse * inverse;
      ax += pull * dx;
      ay += pull * dy;
      az += pull * dz;
    }
    bodies[i].fx = bodies[i].mass * ax;
    bodies[i].fy = bodies[i].mass * ay;
    bodies[i].fz = bodies[i].mass * az;
  }
#pragma endscop
}

int main(void) {
  size_t floats = N * sizeof(Body) / sizeof(float);
  Body *bodies = survey_array(N, sizeof(Body));
  if (survey_needs_inputs()) {
    survey_fill(bodies, SURVEY_FLOAT, floats, -1, 1);
    for (int i = 0; i < N; i++)
      bodies[i].mass = survey_random(0.5, 2);
  }
  survey_start();
  kernel(bodies, N);
  survey_stop();
  survey_output("bodies", bodies, SURVEY_FLOAT, floats);
  return 0;
}
