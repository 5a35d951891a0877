/* The centre and the two points after it along each axis, with none before it. */
#define DIMENSIONS 3
#define HALO 2
#include "stencil.h"

#define CORNER(g) \
  (0.31 * g[i][j][k] + 0.17 * g[i][j][k + 1] + 0.09 * g[i][j][k + 2] + 0.15 * g[i][j + 1][k] + \
   0.08 * g[i][j + 2][k] + 0.13 * g[i + 1][j][k] + 0.07 * g[i + 2][j][k])

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 0; i < N; i++)
      for (int j = 0; j < N; j++)
        for (int k = 0; k < N; k++)
          b[i][j][k] = CORNER(a);
    for (int i = 0; i < N; i++)
      for (int j = 0; j < N; j++)
        for (int k = 0; k < N; k++)
          a[i][j][k] = CORNER(b);
  }
#pragma endscop
}
