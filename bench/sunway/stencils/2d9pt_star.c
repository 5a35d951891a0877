/* A star of radius 2. */
#define DIMENSIONS 2
#define HALO 4
#include "stencil.h"

#define STAR(g) \
  (0.03 * g[i - 2][j] + 0.11 * g[i - 1][j] + 0.05 * g[i][j - 2] + \
   0.13 * g[i][j - 1] + 0.29 * g[i][j] + 0.14 * g[i][j + 1] + \
   0.06 * g[i][j + 2] + 0.12 * g[i + 1][j] + 0.07 * g[i + 2][j])

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 2; i < N + 2; i++)
      for (int j = 2; j < N + 2; j++)
        b[i][j] = STAR(a);
    for (int i = 2; i < N + 2; i++)
      for (int j = 2; j < N + 2; j++)
        a[i][j] = STAR(b);
  }
#pragma endscop
}
