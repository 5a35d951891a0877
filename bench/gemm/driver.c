/* Times `gemm` and OpenBLAS in turns: driver M N K ROUNDS. Prints their seconds, a line for each round. */
#include <cblas.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void gemm(int m, int n, int k, REAL alpha, REAL beta, const REAL *A, const REAL *B, REAL *C);

static REAL *irregular(size_t count)
{
  REAL *values = malloc(count * sizeof *values);
  for (size_t i = 0; i < count; i++)
    values[i] = (REAL)rand() / RAND_MAX + 0.5;
  return values;
}

/* Idle threads of either runtime spin for a while, and would take a core from the other's turn. */
static void let_threads_sleep(void)
{
  usleep(200000);
}

int main(int argc, char **argv)
{
  if (argc != 5)
    return 2;
  const int m = atoi(argv[1]), n = atoi(argv[2]), k = atoi(argv[3]), rounds = atoi(argv[4]);
  const size_t count = (size_t)m * n;
  const REAL *A = irregular((size_t)m * k), *B = irregular((size_t)k * n), *start = irregular(count);
  REAL *ours = irregular(count), *theirs = irregular(count);
  for (int round = -1; round < rounds; round++) { /* the first one warms up */
    let_threads_sleep();
    memcpy(ours, start, count * sizeof *ours);
    const double our_start = omp_get_wtime();
    gemm(m, n, k, 1.5, 0.75, A, B, ours);
    const double our_time = omp_get_wtime() - our_start;

    let_threads_sleep();
    memcpy(theirs, start, count * sizeof *theirs);
    const double their_start = omp_get_wtime();
    _Generic(*A, float: cblas_sgemm, double: cblas_dgemm)(
        CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1.5, A, k, B, n, 0.75, theirs, n);
    const double their_time = omp_get_wtime() - their_start;

    for (size_t i = 0; i < count; i++)
      if (!(fabs(ours[i] - theirs[i]) <= (sizeof *A == sizeof(float) ? 1e-4 : 1e-12) * theirs[i])) {
        fprintf(stderr, "element %zu is %.17g, but OpenBLAS has %.17g\n", i, (double)ours[i], (double)theirs[i]);
        return 1;
      }
    if (round >= 0)
      printf("%.9f %.9f\n", our_time, their_time);
  }
  fprintf(stderr, "%s\n", openblas_get_config());
  return 0;
}
