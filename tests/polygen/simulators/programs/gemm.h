/* C += A * B, with A of m x k and B of k x n. */
#ifdef SINGLE
typedef float real;
#else
typedef double real;
#endif

struct gemm {
  long m, n, k;
  real *a, *b, *c;
};
