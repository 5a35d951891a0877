#pragma once
#include "inline.h"

/* One thread's additions to an array in which data picks the elements. Those near the array's start go to a copy of its
   own, which grows up to `limit` bytes. Any other waits in `spilled` until the next such one, and is then added
   atomically. */
struct polygen_sums {
  char *own;
  unsigned long origin, bytes, limit, spilled_at;
  union { unsigned char byte; unsigned short half; unsigned word; unsigned long whole; float single; double real; } spilled;
};

POLYGEN_INLINE struct polygen_sums polygen_open_sums(const void *origin, double work)
{
  struct polygen_sums sums;
  __builtin_memset(&sums, 0, sizeof sums);
  sums.origin = (unsigned long)origin;
  sums.limit = work < 1 << 16 ? 1 << 16 : work < 1 << 28 ? (unsigned long)work : 1 << 28;
  return sums;
}

/* Add the number at `from` to that at `to`, atomically if it `is_shared`. A zero is skipped, as it may have no element. */
#define POLYGEN_ADD(type) do { \
    type amount, old, sum; \
    __builtin_memcpy(&amount, from, sizeof amount); \
    if (amount != 0 && !is_shared) \
      *(type *)to += amount; \
    else if (amount != 0) { \
      __atomic_load((type *)to, &old, __ATOMIC_RELAXED); \
      do sum = old + amount; \
      while (!__atomic_compare_exchange((type *)to, &old, &sum, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    } \
  } while (0)
POLYGEN_INLINE void polygen_add_number(void *to, const void *from, int size, int is_real, int is_shared)
{
  typedef unsigned long __attribute__((__may_alias__)) whole;
  if (is_real && size == 4) POLYGEN_ADD(float);
  else if (is_real) POLYGEN_ADD(double);
  else if (size == 1) POLYGEN_ADD(unsigned char);
  else if (size == 2) POLYGEN_ADD(unsigned short);
  else if (size == 4) POLYGEN_ADD(unsigned);
  else POLYGEN_ADD(whole);
}
#undef POLYGEN_ADD

static __attribute__((__noinline__, __unused__)) void *polygen_far_slot(struct polygen_sums *sums, unsigned long at, int size, int is_real)
{
  const unsigned long offset = at - sums->origin, bytes = offset < 1024 ? 2048 : (offset + offset / 2 + 63) & -64UL;
  char *const own = offset < sums->limit ? (char *)__builtin_calloc(bytes + 128, 1) : 0;
  if (own) {
    if (sums->own)
      __builtin_memcpy(own, sums->own, sums->bytes);
    __builtin_free(sums->own);
    sums->own = own;
    sums->bytes = bytes;
    return own + offset;
  }
  if (at != sums->spilled_at) {
    polygen_add_number((void *)sums->spilled_at, &sums->spilled, size, is_real, 1);
    __builtin_memset(&sums->spilled, 0, sizeof sums->spilled);
    sums->spilled_at = at;
  }
  return &sums->spilled;
}

/* Where a thread is to add what is meant for an element. That place lasts until it asks for another element's. */
POLYGEN_INLINE void *polygen_slot(struct polygen_sums *sums, const void *element, int size, int is_real)
{
  const unsigned long offset = (unsigned long)element - sums->origin;
  if (__builtin_expect(offset < sums->bytes, 1))
    return sums->own + offset;
  return polygen_far_slot(sums, (unsigned long)element, size, is_real);
}

/* To be called by one thread at a time, once all have left the loop. */
POLYGEN_INLINE void polygen_close_sums(struct polygen_sums *sums, int size, int is_real)
{
  char *const own = sums->own, *const origin = (char *)sums->origin;
  const unsigned long bytes = sums->bytes;
  polygen_add_number((void *)sums->spilled_at, &sums->spilled, size, is_real, 0);
  for (unsigned long offset = 0; offset < bytes; offset += size)
    polygen_add_number(origin + offset, own + offset, size, is_real, 0);
  __builtin_free(own);
}
