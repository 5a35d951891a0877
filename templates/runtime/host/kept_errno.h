#pragma once
#include "errno.h"
#include "inline.h"

POLYGEN_INLINE int polygen_get_errno(void) { return *polygen_errno(); }
POLYGEN_INLINE void polygen_set_errno(int polygen_value) { *polygen_errno() = polygen_value; }
#if defined _OPENMP && defined __clang__
/* Clang starts its runtime on entry to a function that has a parallel region, and that changes errno. */
extern int polygen_start_runtime(void) __asm__("omp_get_max_threads");
__attribute__((__constructor__)) static void polygen_start_early(void)
{
  const int before = polygen_get_errno();
  polygen_start_runtime();
  polygen_set_errno(before);
}
#endif
