/* Stands in for the header of bench/sunway/stencils, and gives those benchmarks to the harness.
 * The bundle defines N and STEPS.
 */
#include "harness.h"

#define SIDE (N + HALO)

#if DIMENSIONS == 2
typedef double grid[SIDE][SIDE];
#else
typedef double grid[SIDE][SIDE][SIDE];
#endif

static grid a, b;

static void run(void);
int bench_again(void);

/* The harness does not know static arrays, so the loop that repeat.h would make is written out. */
int main(void) {
  const size_t count = sizeof(grid) / sizeof(double);
  while (bench_again()) {
    unsigned long long state = 1;
    for (size_t at = 0; at < 2 * count; at++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      ((double *)(at % 2 ? &a : &b))[at / 2] = 0.5 + (double)(state >> 11) * 0x1p-53;
    }
    (survey_start)();
    run();
    (survey_stop)();
  }
  survey_output("a", a, SURVEY_DOUBLE, count);
  survey_output("b", b, SURVEY_DOUBLE, count);
  return 0;
}
