/* A box of radius 2. */
#define DIMENSIONS 3
#define HALO 4
#include "stencil.h"

/* The weights rise from each point to the next, and add up to 1. */
#define POINT(g, z, y, x) (125 + 25 * (z) + 5 * (y) + (x)) / 15625.0 * g[i + (z)][j + (y)][k + (x)]
#define ROW(g, z, y) \
  POINT(g, z, y, -2) + POINT(g, z, y, -1) + POINT(g, z, y, 0) + POINT(g, z, y, 1) + POINT(g, z, y, 2)
#define PLANE(g, z) \
  ROW(g, z, -2) + ROW(g, z, -1) + ROW(g, z, 0) + ROW(g, z, 1) + ROW(g, z, 2)
#define BOX(g) \
  (PLANE(g, -2) + PLANE(g, -1) + PLANE(g, 0) + PLANE(g, 1) + PLANE(g, 2))

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 2; i < N + 2; i++)
      for (int j = 2; j < N + 2; j++)
        for (int k = 2; k < N + 2; k++)
          b[i][j][k] = BOX(a);
    for (int i = 2; i < N + 2; i++)
      for (int j = 2; j < N + 2; j++)
        for (int k = 2; k < N + 2; k++)
          a[i][j][k] = BOX(b);
  }
#pragma endscop
}
