#pragma once
#include "../shared/bounds.h"
#include "dma.h"

extern int polygen_FILE_failures[];

/* Tell the MPE that this CPE cannot run the kernel. */
static void polygen_fail(void)
{
  static __thread_local struct { volatile long reply; int word; } report;
  void *const to = &polygen_FILE_failures[(int)_PEN], *const from = &report.word;
  report.reply = 0, report.word = 1;
  polygen_fence();
  polygen_dma_put(to, from, 4, &report.reply);
  polygen_dma_wait(&report.reply, 1);
}

/* Each kernel allocates its LDM and frees it, so all kernels of a program share it. RMA relies on every CPE getting the
 * same block. Nothing is promised of that block's alignment. */
static inline void *polygen_align(char *block) { return block + (-(unsigned long)block & 63); }

/* Set up a kernel's channels, and get its arguments. */
static inline void polygen_begin(struct polygen_channel *channels, void *arguments, void *from, int bytes)
{
  polygen_channels = channels;
  for (int number = 0; number <= POLYGEN_BLOCKING_CHANNEL; number++)
    polygen_reset(number);
  polygen_get_now(arguments, from, bytes);
}

/* Puts are waited for only when their buffers are needed again, so some may still be in flight. */
static inline void polygen_end(int channels)
{
  for (int number = 0; number < channels; number++)
    polygen_wait_dma(number);
}
