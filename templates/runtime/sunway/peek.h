#pragma once
#include "../shared/bounds.h"
#include "dma.h"

/* Reads one element of main memory. A narrow one is the start of a whole word. */
static __thread_local long polygen_peeked[4] __attribute__((aligned(64)));
static inline void polygen_read(void *value, void *from, int bytes)
{
  polygen_get_now(polygen_peeked, from, polygen_max(bytes, POLYGEN_DMA_UNIT));
  __builtin_memcpy(value, polygen_peeked, bytes);
}
#define polygen_peek(type, from) \
  __extension__({ type polygen_value; polygen_read(&polygen_value, from, sizeof(type)); polygen_value; })
