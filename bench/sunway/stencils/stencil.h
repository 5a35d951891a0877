/* What the stencil benchmarks share: sizes, data, and a main that prints a checksum of every bit.
 *
 * A benchmark defines DIMENSIONS and HALO, includes this file, and defines run(). N is the number of points that a
 * sweep updates along each axis; HALO is how many more the grid has, on both sides together.
 */
#ifndef STENCIL_H
#define STENCIL_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#if !defined N && DIMENSIONS == 2
#define N 4096
#elif !defined N
#define N 256
#endif
#ifndef STEPS
#define STEPS 2
#endif
#define SIDE (N + HALO)

#if DIMENSIONS == 2
typedef double grid[SIDE][SIDE];
#else
typedef double grid[SIDE][SIDE][SIDE];
#endif

static grid a, b;

static void run(void);

static void fill(void *data, uint64_t state) {
  for (size_t at = 0; at < sizeof(grid); at += sizeof(double)) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    const double value = 0.5 + (double)(state >> 11) * 0x1p-53;
    memcpy((char *)data + at, &value, sizeof value);
  }
}

/* Each step is one-to-one, so a change to any single value changes the result. */
static unsigned long long checksum(const void *data) {
  uint64_t sum = 0;
  for (size_t at = 0; at < sizeof(grid); at += sizeof(double)) {
    uint64_t bits;
    memcpy(&bits, (const char *)data + at, sizeof bits);
    sum = (sum ^ bits) * 0x9e3779b97f4a7c15u;
    sum ^= sum >> 32;
  }
  return sum;
}

int main(void) {
  fill(a, 1);
  fill(b, 2);
  run();
  printf("%016llx %016llx\n", checksum(a), checksum(b));
  return 0;
}

#endif
