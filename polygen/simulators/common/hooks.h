/* The hooks that instrumented code calls before each load and store. The build renames GCC's __tsan_*, Clang's
 * __asan_* and the C library's functions on memory to these. One file of a runtime includes this, and defines the
 * two functions below. */
#pragma once

#include "common.h"

/* A load or a store. Clang does not say which are volatile, so with it any may be. */
HOT void on_access(const void *pointer, size_t size, bool writing, bool maybe_volatile, Site site);
/* An operand of memcpy or the like. */
static void on_bulk(const void *pointer, size_t size, bool writing, Site site);

#define HOOK(name, size, writing, maybe_volatile) \
  EXPORT void simulator_##name(const void *pointer) { on_access(pointer, size, writing, maybe_volatile, CALLER); }
#define HOOKS(size)                                  \
  HOOK(tsan_read##size, size, false, false)          \
  HOOK(tsan_volatile_read##size, size, false, true)  \
  HOOK(asan_load##size##_noabort, size, false, true) \
  HOOK(tsan_write##size, size, true, false)          \
  HOOK(tsan_volatile_write##size, size, true, true)  \
  HOOK(asan_store##size##_noabort, size, true, true)
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

/* For any other size, or an unknown alignment. */
#define RANGE_HOOK(name, writing, maybe_volatile)                  \
  EXPORT void simulator_##name(const void *pointer, size_t size) { \
    on_access(pointer, size, writing, maybe_volatile, CALLER);     \
  }
RANGE_HOOK(tsan_read_range, false, false)
RANGE_HOOK(asan_loadN_noabort, false, true)
RANGE_HOOK(tsan_write_range, true, false)
RANGE_HOOK(asan_storeN_noabort, true, true)

/* The compilers call these too, for the sake of libraries that are not linked. */
EXPORT void simulator_tsan_init(void) {}
EXPORT void simulator_tsan_vptr_update(void) {}
EXPORT void simulator_asan_handle_no_return(void) {}

/* What host code needs to do something once. */
EXPORT int simulator_tsan_atomic32_exchange(int *flag, int value) {
  return __atomic_exchange_n(flag, value, __ATOMIC_SEQ_CST);
}

EXPORT void *simulator_memmove(void *to, const void *from, size_t size) {
  on_bulk(from, size, false, CALLER);
  on_bulk(to, size, true, CALLER);
  return memmove(to, from, size);
}

EXPORT void *simulator_memcpy(void *, const void *, size_t) __attribute__((alias("simulator_memmove")));

EXPORT void *simulator_memset(void *to, int byte, size_t size) {
  on_bulk(to, size, true, CALLER);
  return memset(to, byte, size);
}

EXPORT int simulator_memcmp(const void *left, const void *right, size_t size) {
  on_bulk(left, size, false, CALLER);
  on_bulk(right, size, false, CALLER);
  return memcmp(left, right, size);
}
