/* A box of radius 4. */
#define DIMENSIONS 2
#define HALO 8
#include "stencil.h"

/* The weights rise from each point to the next, and add up to 1. */
#define POINT(g, y, x) (81 + 9 * (y) + (x)) / 6561.0 * g[i + (y)][j + (x)]
#define ROW(g, y) \
  POINT(g, y, -4) + POINT(g, y, -3) + POINT(g, y, -2) + POINT(g, y, -1) + POINT(g, y, 0) + \
  POINT(g, y, 1) + POINT(g, y, 2) + POINT(g, y, 3) + POINT(g, y, 4)
#define BOX(g) \
  (ROW(g, -4) + ROW(g, -3) + ROW(g, -2) + ROW(g, -1) + ROW(g, 0) + \
   ROW(g, 1) + ROW(g, 2) + ROW(g, 3) + ROW(g, 4))

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 4; i < N + 4; i++)
      for (int j = 4; j < N + 4; j++)
        b[i][j] = BOX(a);
    for (int i = 4; i < N + 4; i++)
      for (int j = 4; j < N + 4; j++)
        a[i][j] = BOX(b);
  }
#pragma endscop
}
