/* Times one OpenBLAS routine under the harness: blas ROUTINE M N K. Without arguments, prints the version. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

/* The Fortran interface, which needs no header. */
typedef const char *option;
void dgemm_(option, option, int *, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
void dsymm_(option, option, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
void dsyrk_(option, option, int *, int *, double *, double *, int *, double *, double *, int *);
void dsyr2k_(option, option, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
void dtrmm_(option, option, option, option, int *, int *, double *, double *, int *, double *, int *);
void dpotrf_(option, int *, double *, int *, int *);
void dgetrf_(int *, int *, double *, int *, int *, int *);
char *openblas_get_config(void);

/* The kernels' arrays are row-major, so every call is for the transposed problem. Returns 0 on success. */
static int call(const char *routine, int m, int n, int k, double *a, double *b, double *c, int *pivots) {
  double alpha = 1.5, beta = 1.2;
  int info = 0;
  if (!strcmp(routine, "dgemm"))
    dgemm_("N", "N", &n, &m, &k, &alpha, b, &n, a, &k, &beta, c, &n);
  else if (!strcmp(routine, "dsymm"))
    dsymm_("R", "U", &n, &m, &alpha, a, &m, b, &n, &beta, c, &n);
  else if (!strcmp(routine, "dsyrk"))
    dsyrk_("U", "T", &n, &k, &alpha, a, &k, &beta, c, &n);
  else if (!strcmp(routine, "dsyr2k"))
    dsyr2k_("U", "T", &n, &k, &alpha, a, &k, b, &k, &beta, c, &n);
  else if (!strcmp(routine, "dtrmm"))
    dtrmm_("R", "U", "T", "U", &n, &m, &alpha, a, &m, c, &n);
  else if (!strcmp(routine, "dpotrf"))
    dpotrf_("U", &n, c, &n, &info);
  else if (!strcmp(routine, "dgetrf"))
    dgetrf_(&n, &n, c, &n, pivots, &info);
  else
    return 1;
  return info;
}

/* With a dominant diagonal, so that the factorizations succeed and exchange no rows. */
static double *matrix(int rows, int columns) {
  double *values = survey_array((size_t)rows * columns, sizeof(double));
  survey_fill(values, SURVEY_DOUBLE, (size_t)rows * columns, 0, 1);
  for (size_t i = 0; i < (size_t)(rows < columns ? rows : columns); i++)
    values[i * columns + i] += columns;
  return values;
}

int main(int argc, char **argv) {
  if (argc != 5)
    return puts(openblas_get_config()) < 0;
  int m = atoi(argv[2]), n = atoi(argv[3]), k = atoi(argv[4]);
  double *a = matrix(m, k), *b = matrix(k, n);
  int *pivots = survey_array(n, sizeof(int));
  /* The first call starts the threads and maps the library's buffers. */
  int failed = call(argv[1], m, n, k, a, b, matrix(m, n), pivots);
  double *c = matrix(m, n);
  survey_start();
  failed |= call(argv[1], m, n, k, a, b, c, pivots);
  survey_stop();
  return failed != 0;
}
