#pragma once
#include "arrays.c"

/* Reads and stores of single elements of distributed arrays, outside the nests. */

/* Return an element's offset in the whole array, and give the array a shape if it has none. */
static long polygen_offset_of(const void *handle, const char *name, const void *element, int axes, const long *pitches)
{
  struct polygen_array *array = polygen_open(handle, name);
  const long offset = (unsigned long)element - (unsigned long)handle;
  if (offset < 0 || offset >= array->bytes)
    polygen_refuse(name, "has a subscript that is out of range");
  if (!__atomic_load_n(&array->data, __ATOMIC_ACQUIRE)) {
    while (__atomic_exchange_n(&array->is_being_distributed, 1, __ATOMIC_ACQUIRE))
      polygen_c_sched_yield();
    if (!array->data) {
      const long exceptions = polygen_get_exceptions();
      array->name = name;
      polygen_distribute(array, axes, pitches);
      polygen_restore_exceptions(exceptions);
    }
    __atomic_store_n(&array->is_being_distributed, 0, __ATOMIC_RELEASE);
  }
  return offset;
}

/* Every rank reads an element: its owner broadcasts it. Returns `value`, which then has it. */
POLYGEN_API void *polygen_load(const void *handle, const char *name, const void *element, int axes,
    const long *pitches, void *value, const char *where, long number, int timeout)
{
  const long offset = polygen_offset_of(handle, name, element, axes, pitches);
  const long exceptions = polygen_get_exceptions();
  char *address, kind[160];
  long bytes;
  const int owner = polygen_locate(handle, offset, &address, &bytes);
  if (address)
    __builtin_memcpy(value, address, pitches[axes - 1]);
  if (polygen_world.ranks == 1)
    return value;
  polygen_c_snprintf(kind, sizeof kind, "read of the distributed array '%s'", name);
  polygen_begin_sync(where, kind, number, timeout);
  polygen_check_array(handle, name);
  polygen_check_grid();
  polygen_require_uniform(offset);
  polygen_append(value, pitches[axes - 1]);
  polygen_broadcast(owner);
  polygen_release();
  polygen_restore_exceptions(exceptions);
  return value;
}

/* Every rank stores an element, and its owner keeps it. `size` is as for `hash_number`. */
POLYGEN_API void polygen_store(const void *handle, const char *name, const void *element, int axes,
    const long *pitches, const void *value, long size)
{
  struct polygen_array *const array = (void *)handle;
  const long offset = polygen_offset_of(handle, name, element, axes, pitches);
  char *address;
  long bytes;
  polygen_locate(array, offset, &address, &bytes);
  if (address)
    __builtin_memcpy(address, value, pitches[axes - 1]);
  const unsigned long hash = polygen_hash_number(polygen_mix(offset + 1), value, size);
  __atomic_fetch_add(array->stores[polygen_mix(polygen_c_pthread_self()) % 16], hash, __ATOMIC_RELAXED);
}
