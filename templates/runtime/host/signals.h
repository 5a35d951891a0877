#pragma once
#include "threads.h"

/* Block all signals but faults in worker threads. One that the caller blocks later must not reach an idle worker. */
extern int polygen_mask_signals(int, const void *, void *) __asm__("pthread_sigmask");
POLYGEN_INLINE void polygen_block_signals(void)
{
  enum { block = 0, faults = 0x4f8 /* SIGILL to SIGFPE, and SIGSEGV */, profiling = 1 << 26 /* SIGPROF */ };
  static const unsigned long signals[16] = {~(unsigned long)(faults | profiling)};
  if (polygen_thread())
    polygen_mask_signals(block, signals, 0);
}
#ifdef _OPENMP
__attribute__((__constructor__)) static void polygen_watch_signals(void) { polygen_on_new_thread = polygen_block_signals; }
#endif
