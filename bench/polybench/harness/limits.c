/* Prints this machine's double-precision peak in GFlop/s and its bandwidths in GB/s, as JSON, each the
 * best of several tries. The argument is the size in bytes of each of the three arrays.
 */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2
#endif

enum { CHAINS = 12, STEPS = 1 << 22, TRIES = 7 };

typedef double vector __attribute__((vector_size(LANES * sizeof(double))));

static volatile double factor = 0.999, sink;
static double *a, *b, *c;
static long length;

/* Enough independent multiply-adds to hide their latency. Each function returns the work it did. */
static double multiply_add(void) {
  double operations = 0;
#pragma omp parallel reduction(+ : operations)
  {
    vector x[CHAINS], scale = (vector){0} + factor;
    for (int i = 0; i < CHAINS; i++)
      x[i] = scale * factor + (double)i;
    for (long step = 0; step < STEPS; step++)
#pragma GCC unroll 12
      for (int i = 0; i < CHAINS; i++)
        x[i] = x[i] * scale + scale;
    for (int i = 0; i < CHAINS; i++)
      for (int lane = 0; lane < LANES; lane++)
        sink = x[i][lane];
    operations += 2.0 * STEPS * CHAINS * LANES;
  }
  return operations;
}

/* As in STREAM, the read that precedes a write is not counted. */
static double triad(void) {
  double scale = factor;
#pragma omp parallel for simd schedule(static)
  for (long i = 0; i < length; i++)
    a[i] = b[i] + scale * c[i];
  return 3.0 * sizeof(double) * length;
}

static double read_only(void) {
  double sum = 0;
#pragma omp parallel for simd schedule(static) reduction(+ : sum)
  for (long i = 0; i < length; i++)
    sum += a[i] * b[i] + c[i];
  sink = sum;
  return 3.0 * sizeof(double) * length;
}

static double best_rate(double (*work)(void)) {
  double best = 0;
  for (int i = 0; i < TRIES; i++) {
    double start = omp_get_wtime(), rate = work();
    rate /= 1e9 * (omp_get_wtime() - start);
    best = rate > best ? rate : best;
  }
  return best;
}

int main(int argc, char **argv) {
  length = argc == 2 ? atol(argv[1]) / (long)sizeof(double) : 0;
  if (!length || !(a = malloc(3 * length * sizeof(double))))
    return 1;
  b = a + length;
  c = b + length;
#pragma omp parallel for schedule(static)
  for (long i = 0; i < length; i++)
    a[i] = b[i] = c[i] = 1;
  printf("{\"peak_gflops\": %.2f, ", best_rate(multiply_add));
  printf("\"triad_gbytes\": %.2f, ", best_rate(triad));
  printf("\"read_gbytes\": %.2f}\n", best_rate(read_only));
  return 0;
}
