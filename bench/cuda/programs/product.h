/* The main of a matrix product, for a file that has defined gemm. The bundle defines REAL, NI, NJ, NK and ROW_STEP.
 *
 * The original loops would take minutes, so every ROW_STEP-th row is checked, counted from the last, and the
 * original computes only those.
 */
#include <string.h>

#include "harness.h"

static void multiply(const REAL *A, const REAL *B, REAL *C) {
#ifdef BENCH_ORIGINAL
  for (long i = NI - 1; i >= 0; i -= ROW_STEP)
    gemm(1, NJ, NK, 0.83, -1.27, A + i * NK, B, C + i * NJ);
#else
  gemm(NI, NJ, NK, 0.83, -1.27, A, B, C);
#endif
}

int main(void) {
  const enum survey_type type = sizeof(REAL) == sizeof(float) ? SURVEY_FLOAT : SURVEY_DOUBLE;
  REAL *const A = survey_array(NI * NK, sizeof(REAL));
  REAL *const B = survey_array(NK * NJ, sizeof(REAL));
  REAL *const C = survey_array(NI * NJ, sizeof(REAL));
  if (survey_needs_inputs()) {
    survey_fill(A, type, NI * NK, -1, 1);
    survey_fill(B, type, NK * NJ, -1, 1);
    survey_fill(C, type, NI * NJ, -1, 1);
  }
  survey_start();
  multiply(A, B, C);
  survey_stop();
  size_t count = 0;
  for (long i = (NI - 1) % ROW_STEP; i < NI; i += ROW_STEP, count += NJ)
    memmove(C + count, C + i * NJ, NJ * sizeof(REAL));
  survey_output("C", C, type, count);
  return 0;
}
