#pragma once
#include "inline.h"
#include "threads.h"

/* A team that stays together for a whole loop takes turns: all threads share a step, or the first does it alone.
   They wait for each other between two steps, unless the first does both. Each has its own copy of `was_shared`. */
POLYGEN_INLINE void polygen_start_step(int *was_shared, int is_shared)
{
#ifdef _OPENMP
  if (*was_shared || is_shared) {
#pragma omp barrier
  }
#endif
  *was_shared = is_shared;
}
POLYGEN_INLINE int polygen_does_serial_step(int *was_shared)
{
  polygen_start_step(was_shared, 0);
  return polygen_thread() == 0;
}
