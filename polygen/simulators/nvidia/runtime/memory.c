/* cudaMalloc and cudaFree.
 *
 * Each allocation is a mapping of its own, between wide guards. It is protected except while a call uses it, so the
 * host faults on it even in code that is not instrumented. A freed one keeps its addresses for a long while. */
#include "runtime.h"

enum { GUARD_UNIT = 1 << 20, WIDEST_GUARD = 1 << 30, QUARANTINE = 1024 };

static ARRAY_OF(Region *) open_regions;
static Region *quarantine[QUARANTINE];
static size_t frees;

/* With a `start`, this discards what was there. */
static void *reserve(uintptr_t start, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
  return mmap((void *)start, size, PROT_NONE, flags, -1, 0);
}

static void protect(const Region *region, int protection) {
  if (mprotect((void *)region->start, region->size, protection)) FAIL("out of memory");
}

void memory_open(Region *region) {
  if (region->kind != ALLOCATION) return;
  FOR_EACH(opened, open_regions)
    if (*opened == region) return;
  protect(region, PROT_READ | PROT_WRITE);
  APPEND(open_regions) = region;
}

void memory_close_all(void) {
  while (open_regions.count) protect(open_regions.items[--open_regions.count], PROT_NONE);
}

void memory_fill(Region *region, size_t offset, size_t size) {
  for (size_t page = offset / PAGE_BYTES; page * PAGE_BYTES < offset + size; page++) {
    if (region->kind == ALLOCATION && !region->pages[page].is_filled)
      memset((char *)region->start + page * PAGE_BYTES, POISON, PAGE_BYTES);
    region->pages[page].is_filled = true;
  }
}

static cudaError_t allocate_region(void **pointer, size_t size, Site site) {
  if (!pointer) return cudaErrorInvalidValue;
  if (!size) return *pointer = NULL, cudaSuccess;
  if (size > device_capacity - totals.device_bytes) return cudaErrorMemoryAllocation;
  size_t guard = size < WIDEST_GUARD ? round_to(size, GUARD_UNIT) : WIDEST_GUARD;
  char *mapping = reserve(0, size + 2 * guard);
  if (mapping == MAP_FAILED) return cudaErrorMemoryAllocation;

  region_create((Region){ALLOCATION, (uintptr_t)mapping + guard, size, guard, .allocated = site});
  totals.device_bytes += size;
  totals.device_peak_bytes = MAX(totals.device_peak_bytes, totals.device_bytes);
  *pointer = mapping + guard;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t size) {
  return call_end(call_begin(CALLER, cudaErrorMemoryAllocation) ?: allocate_region(pointer, size, CALLER));
}

static void free_region(uintptr_t address, Site site) {
  Region *region = region_near(address);
  if (region && region->kind == FREED) region_check(region, address, 0, site, "frees");
  if (!region || region->kind != ALLOCATION || region->start != address)
    violation("bad-free", site, "frees a pointer that cudaMalloc did not return");
  races_release(region);
  release(region->pages);
  access_forget(region);
  reserve(region->start, region->size);
  region->kind = FREED, region->freed = site, region->pages = NULL;
  totals.device_bytes -= region->size;

  Region **slot = &quarantine[frees++ % QUARANTINE], *oldest = *slot;
  *slot = region;
  if (!oldest) return;
  region_remove(oldest);
  munmap((void *)(oldest->start - oldest->guard), oldest->size + 2 * oldest->guard);
  release(oldest);
}

cudaError_t cudaFree(void *pointer) {
  cudaError_t error = call_begin(CALLER, cudaErrorUnknown);
  if (!error && pointer) free_region((uintptr_t)pointer, CALLER);
  return call_end(error);
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
  cudaError_t error = call_begin(CALLER, cudaErrorUnknown);
  if (!error && available) *available = device_capacity - totals.device_bytes;
  if (!error && total) *total = device_capacity;
  return call_end(error);
}
