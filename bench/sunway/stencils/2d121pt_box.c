/* A box of radius 5. */
#define DIMENSIONS 2
#define HALO 10
#include "stencil.h"

/* The weights rise from each point to the next, and add up to 1. */
#define POINT(g, y, x) (121 + 11 * (y) + (x)) / 14641.0 * g[i + (y)][j + (x)]
#define ROW(g, y) \
  POINT(g, y, -5) + POINT(g, y, -4) + POINT(g, y, -3) + POINT(g, y, -2) + POINT(g, y, -1) + POINT(g, y, 0) + \
  POINT(g, y, 1) + POINT(g, y, 2) + POINT(g, y, 3) + POINT(g, y, 4) + POINT(g, y, 5)
#define BOX(g) \
  (ROW(g, -5) + ROW(g, -4) + ROW(g, -3) + ROW(g, -2) + ROW(g, -1) + ROW(g, 0) + \
   ROW(g, 1) + ROW(g, 2) + ROW(g, 3) + ROW(g, 4) + ROW(g, 5))

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 5; i < N + 5; i++)
      for (int j = 5; j < N + 5; j++)
        b[i][j] = BOX(a);
    for (int i = 5; i < N + 5; i++)
      for (int j = 5; j < N + 5; j++)
        a[i][j] = BOX(b);
  }
#pragma endscop
}
