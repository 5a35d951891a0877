/* C += A * B on N x N doubles that start on a 128-byte line. With -DANY_SIZE, polygen does not know N. */
#include <stdio.h>

static double A[N][N] __attribute__((aligned(128))), B[N][N] __attribute__((aligned(128))),
    C[N][N] __attribute__((aligned(128)));

static void product(int n, double c[n][n], double a[n][n], double b[n][n])
{
#ifndef ANY_SIZE
#define n N
#endif
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++)
        c[i][j] += a[i][k] * b[k][j];
#pragma endscop
#undef n
}

int main(void)
{
  unsigned long state = 1;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      A[i][j] = (double)(state >> 40) / (1 << 24);
      B[j][i] = (double)(state >> 16 & 0xffffff) / (1 << 24);
    }
  product(N, C, A, B);
  union { double value; unsigned long bits; } element;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      element.value = C[i][j], state = state * 1099511628211u + element.bits;
  printf("%016lx\n", state);
  return 0;
}
