/* A box of radius 1. */
#define DIMENSIONS 3
#define HALO 2
#include "stencil.h"

/* The weights rise from each point to the next, and add up to 1. */
#define POINT(g, z, y, x) (27 + 9 * (z) + 3 * (y) + (x)) / 729.0 * g[i + (z)][j + (y)][k + (x)]
#define ROW(g, z, y) \
  POINT(g, z, y, -1) + POINT(g, z, y, 0) + POINT(g, z, y, 1)
#define PLANE(g, z) \
  ROW(g, z, -1) + ROW(g, z, 0) + ROW(g, z, 1)
#define BOX(g) \
  (PLANE(g, -1) + PLANE(g, 0) + PLANE(g, 1))

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 1; i < N + 1; i++)
      for (int j = 1; j < N + 1; j++)
        for (int k = 1; k < N + 1; k++)
          b[i][j][k] = BOX(a);
    for (int i = 1; i < N + 1; i++)
      for (int j = 1; j < N + 1; j++)
        for (int k = 1; k < N + 1; k++)
          a[i][j][k] = BOX(b);
  }
#pragma endscop
}
