#pragma once
#include "inline.h"

/* OpenMP's threads spin for a millisecond or more before they sleep, unless the environment says otherwise. So where
   nests follow each other closely, only the first pays for waking them. */
#ifdef _OPENMP
extern double polygen_omp_seconds(void) __asm__("omp_get_wtime");
extern char *polygen_environment(const char *) __asm__("getenv");
static __attribute__((__unused__)) int polygen_stay_awake(void)
{
  static long last_call;
  static int spinning; /* 0 until the environment is read */
  const long now = (long)(polygen_omp_seconds() * 1e6), gap = now - __atomic_load_n(&last_call, __ATOMIC_RELAXED);
  __atomic_store_n(&last_call, now, __ATOMIC_RELAXED);
  if (!__atomic_load_n(&spinning, __ATOMIC_RELAXED)) {
    const char *const policy = polygen_environment("OMP_WAIT_POLICY");
    const int is_limited = polygen_environment("GOMP_SPINCOUNT") || polygen_environment("KMP_BLOCKTIME");
    __atomic_store_n(&spinning, is_limited || (policy && (*policy | 32) == 112 /* passive */) ? -1 : 1, __ATOMIC_RELAXED);
  }
  return gap < 1000 && __atomic_load_n(&spinning, __ATOMIC_RELAXED) > 0;
}
#else
POLYGEN_INLINE int polygen_stay_awake(void) { return 0; }
#endif
