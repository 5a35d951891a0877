/* Usage: gemm M N K. Multiplies on the CPEs, and checks C x against A (B x), exactly: all values are integers. */
#include <stdio.h>
#include <stdlib.h>

#include <athread.h>

#include "gemm.h"

extern void SLAVE_FUN(multiply)(void *);

static real *matrix(long size) {
  real *values = aligned_alloc(128, (size * sizeof(real) + 127) / 128 * 128);
  for (long i = 0; i < size; i++) values[i] = rand() % 7 - 3;
  return values;
}

static void add_product(double *y, const real *a, const double *x, long rows, long columns, double sign) {
  for (long i = 0; i < rows; i++)
    for (long j = 0; j < columns; j++) y[i] += sign * a[i * columns + j] * x[j];
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  long m = atol(argv[1]), n = atol(argv[2]), k = atol(argv[3]), wrong = 0;
  struct gemm job = {m, n, k, matrix(m * k), matrix(k * n), matrix(m * n)};
  double x[n], *bx = calloc(k, sizeof *bx), *error = calloc(m, sizeof *error);
  for (long j = 0; j < n; j++) x[j] = 1 + rand() % 1000;
  add_product(bx, job.b, x, k, n, 1);
  add_product(error, job.a, bx, m, k, 1);
  add_product(error, job.c, x, m, n, 1);

  athread_init();
  athread_spawn(multiply, &job);
  athread_join();
  athread_halt();

  add_product(error, job.c, x, m, n, -1);
  for (long i = 0; i < m; i++) wrong += error[i] != 0;
  printf("%ld wrong rows\n", wrong);
  free(job.a), free(job.b), free(job.c), free(bx), free(error);
  return wrong != 0;
}
