/* A star of radius 2. */
#define DIMENSIONS 3
#define HALO 4
#include "stencil.h"

#define STAR(g) \
  (0.01 * g[i - 2][j][k] + 0.07 * g[i - 1][j][k] + 0.03 * g[i][j - 2][k] + 0.09 * g[i][j - 1][k] + \
   0.05 * g[i][j][k - 2] + 0.11 * g[i][j][k - 1] + 0.22 * g[i][j][k] + 0.12 * g[i][j][k + 1] + \
   0.06 * g[i][j][k + 2] + 0.10 * g[i][j + 1][k] + 0.04 * g[i][j + 2][k] + 0.08 * g[i + 1][j][k] + \
   0.02 * g[i + 2][j][k])

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 2; i < N + 2; i++)
      for (int j = 2; j < N + 2; j++)
        for (int k = 2; k < N + 2; k++)
          b[i][j][k] = STAR(a);
    for (int i = 2; i < N + 2; i++)
      for (int j = 2; j < N + 2; j++)
        for (int k = 2; k < N + 2; k++)
          a[i][j][k] = STAR(b);
  }
#pragma endscop
}
