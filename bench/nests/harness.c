/* Checks and times the input and the output of one nest, at one shape.
 *
 *   program ROUNDS SECONDS FLOAT_TOLERANCE DOUBLE_TOLERANCE WORD...
 *
 * A word is a size, or an array: KIND:BYTES:COUNT:LOW:HIGH:ROW:DIAGONAL. KIND is f or i, for elements of BYTES bytes in
 * [LOW, HIGH). If ROW is not 0, the nest gets pointers to rows of that length. If DIAGONAL is not 0, the array is a
 * square matrix of that order with a dominant diagonal.
 *
 * Prints the seconds of one call of each side, or else what is wrong, with the status 1.
 *
 * What a call writes is restored before the next, off the clock, so every call sees the same data. Calls that are too
 * short for the clock run back to back, each on its own copy of the written arrays.
 */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef void Side(const long *size, void *const *data);
Side run_input, run_output;

enum { MOST_WORDS = 64, MOST_COPIES = 64, GUARD = 64, PERIOD = 262147 };
static const double SHORTEST_RUN = 2e-6, SHORTEST_BATCH = 1e-4;

typedef struct {
  char kind;
  long width, count, row, diagonal, bytes;
  double low, high;
  int is_written;
  char *initial, *copy[MOST_COPIES];
} Array;

static Array arrays[MOST_WORDS];
static long sizes[MOST_WORDS];
static void *arguments[MOST_COPIES][MOST_WORDS];
static int array_count, copies;

static double now(void)
{
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  static time_t first;
  if (!first) first = t.tv_sec;
  return (double)(t.tv_sec - first) + 1e-9 * t.tv_nsec;
}

/* Blocks start on different cache lines of a page, so that equal subscripts do not fall into one cache set. */
static char *allocate(long bytes)
{
  static long blocks;
  char *block = malloc(bytes + 8192);
  if (!block) perror("malloc"), exit(2);
  return block + (-(uintptr_t)block & 4095) + blocks++ * 13 % 64 * 64;
}

static void store(const Array *a, long at, double value)
{
  if (a->kind == 'f' && a->width == 4) ((float *)a->initial)[at] = value;
  else if (a->kind == 'f') ((double *)a->initial)[at] = value;
  else if (a->width == 1) ((uint8_t *)a->initial)[at] = value;
  else if (a->width == 2) ((uint16_t *)a->initial)[at] = value;
  else if (a->width == 4) ((uint32_t *)a->initial)[at] = value;
  else ((uint64_t *)a->initial)[at] = value;
}

static double load_real(const Array *a, const char *data, long at)
{
  return a->width == 4 ? ((const float *)data)[at] : ((const double *)data)[at];
}

/* Random numbers repeat after a prime period, which is faster than drawing them all. It is too long for a branch
   predictor to learn. */
static void fill(Array *a)
{
  static uint64_t state = 1;
  a->bytes = a->count * a->width + GUARD;
  a->initial = allocate(a->bytes);
  for (long at = 0; at < a->count && at < PERIOD; at++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    store(a, at, a->low + (a->high - a->low) * 0x1p-53 * (double)(int64_t)(state >> 11));
  }
  for (long at = PERIOD; at < a->count; at += PERIOD)
    memcpy(a->initial + at * a->width, a->initial, (a->count - at < PERIOD ? a->count - at : PERIOD) * a->width);
  for (long i = 0; i < a->diagonal; i++) store(a, i * a->diagonal + i, a->high * (a->diagonal + 1));
  memset(a->initial + a->bytes - GUARD, 0x3c, GUARD);
}

static void add_copy(void)
{
  for (int k = 0; k < array_count; k++) {
    Array *a = &arrays[k];
    if (copies && !a->is_written) {
      arguments[copies][k] = arguments[0][k];
      continue;
    }
    arguments[copies][k] = a->copy[copies] = memcpy(allocate(a->bytes), a->initial, a->bytes);
    if (a->row) {
      char **rows = arguments[copies][k] = allocate(a->count / a->row * sizeof *rows);
      for (long i = 0; i < a->count / a->row; i++) rows[i] = a->copy[copies] + i * a->row * a->width;
    }
  }
  copies++;
}

static void restore(void)
{
  for (Array *a = arrays; a < arrays + array_count; a++)
    for (int c = 0; a->is_written && c < copies; c++) memcpy(a->copy[c], a->initial, a->bytes);
}

static void require_normal(const Array *a)
{
  double least = a->width == 4 ? FLT_MIN : DBL_MIN;
  for (long at = 0; at < a->count; at++) {
    double value = fabs(load_real(a, a->copy[0], at));
    if (value != 0 && !(value >= least && value <= DBL_MAX))
      printf("bad data: the input leaves %g in element %ld of array %td\n", value, at, a - arrays), exit(1);
  }
}

static void require_equal(const Array *a, const char *expected, double tolerance)
{
  const char *found = a->copy[0];
  if (!memcmp(expected, found, a->bytes)) return;
  if (memcmp(expected + a->bytes - GUARD, found + a->bytes - GUARD, GUARD))
    printf("wrong result: a store past the end of array %td\n", a - arrays), exit(1);
  if (a->kind != 'f') printf("wrong result: the integers of array %td differ\n", a - arrays), exit(1);
  for (long at = 0; at < a->count; at++) {
    double x = load_real(a, expected, at), y = load_real(a, found, at);
    if (!(fabs(x - y) <= tolerance * (1 + fabs(x))))
      printf("wrong result: element %ld of array %td is %.17g, not %.17g\n", at, a - arrays, y, x), exit(1);
  }
}

/* Also finds out which arrays the nest writes. */
static void check(double float_tolerance, double double_tolerance)
{
  char *expected[MOST_WORDS];
  run_input(sizes, arguments[0]);
  for (int k = 0; k < array_count; k++) {
    Array *a = &arrays[k];
    a->is_written = memcmp(a->copy[0], a->initial, a->bytes) != 0;
    expected[k] = a->is_written ? memcpy(allocate(a->bytes), a->copy[0], a->bytes) : a->initial;
    if (a->is_written && a->kind == 'f') require_normal(a);
  }
  restore();
  run_output(sizes, arguments[0]);
  for (int k = 0; k < array_count; k++)
    require_equal(&arrays[k], expected[k], arrays[k].width == 4 ? float_tolerance : double_tolerance);
}

static double time_clock(void)
{
  double best = INFINITY;
  for (int round = 0; round < 5; round++) {
    double start = now();
    for (int k = 1; k < 20; k++) now();
    best = fmin(best, (now() - start) / 20);
  }
  return best;
}

/* The mean seconds of a call over one batch. */
static double time_batch(Side *side, double clock_cost)
{
  double first = now(), end, total = 0;
  long calls = 0;
  do {
    restore();
    double start = now();
    for (int c = 0; c < copies; c++) side(sizes, arguments[c]);
    end = now();
    total += end - start - clock_cost, calls += copies;
  } while (end - first < SHORTEST_BATCH);
  return fmax(total / calls, 1e-10);
}

int main(int argc, char **argv)
{
  if (argc < 5 || argc > MOST_WORDS) return fputs("see harness.c for the arguments\n", stderr), 2;
  int size_count = 0;
  for (char **word = argv + 5; *word; word++) {
    Array *a = &arrays[array_count];
    if (sscanf(*word, "%c:%ld:%ld:%lf:%lf:%ld:%ld", &a->kind, &a->width, &a->count, &a->low, &a->high, &a->row,
               &a->diagonal) == 7)
      fill(a), array_count++;
    else
      sizes[size_count++] = atol(*word);
  }
  add_copy();
  check(atof(argv[3]), atof(argv[4]));

  double clock_cost = time_clock(), call = time_batch(run_input, clock_cost);
  while (copies < MOST_COPIES && copies * call < SHORTEST_RUN) add_copy();
  Side *const sides[] = {run_input, run_output};
  double best[] = {INFINITY, INFINITY}, end = now() + atof(argv[2]);
  for (int round = 0; round < atoi(argv[1]) || now() < end; round++)
    for (int side = 0; side < 2; side++) best[side] = fmin(best[side], time_batch(sides[side], clock_cost));
  printf("%.4e %.4e\n", best[0], best[1]);
  return 0;
}
