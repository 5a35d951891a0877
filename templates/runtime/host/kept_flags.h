#pragma once
#include "fenv.h"

/* Converts a value where the call stands. Clang would move arithmetic on it out of loops, to before the flags are saved. */
POLYGEN_INLINE double polygen_pin(long value)
{
  __asm__ __volatile__("" : "+r"(value) : : "memory");
  return (double)value;
}

/* Lowers the flags that were raised since `before`, once the `result` of the arithmetic that raised them is there. */
POLYGEN_INLINE void polygen_restore_flags(struct polygen_fenv before, long result)
{
  __asm__ __volatile__("" : : "r"(result) : "memory");
#ifdef __x86_64__
  __asm__ __volatile__("ldmxcsr %0" : : "m"(before.sse) : "memory");
#else
  polygen_set_fenv(before);
#endif
}
