/* Two points before the centre along i, and two after it along j. */
#define DIMENSIONS 2
#define HALO 2
#include "stencil.h"

#define CORNER(g) \
  (0.09 * g[i - 2][j] + 0.19 * g[i - 1][j] + 0.37 * g[i][j] + 0.23 * g[i][j + 1] + 0.12 * g[i][j + 2])

static void run(void) {
#pragma scop
  for (int t = 0; t < STEPS; t++) {
    for (int i = 2; i < N + 2; i++)
      for (int j = 0; j < N; j++)
        b[i][j] = CORNER(a);
    for (int i = 2; i < N + 2; i++)
      for (int j = 0; j < N; j++)
        a[i][j] = CORNER(b);
  }
#pragma endscop
}
