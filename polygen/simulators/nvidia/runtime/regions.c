/* The allocations and variables that make up the device's memory: finding them, naming them, and their bounds. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

static ARRAY_OF(Region *) regions; /* sorted by start */

static size_t count_starting_by(uintptr_t address) {
  size_t low = 0, high = regions.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (regions.items[middle]->start <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

void region_add(Region *region) {
  size_t index = count_starting_by(region->start);
  APPEND(regions) = NULL;
  memmove(regions.items + index + 1, regions.items + index, (regions.count - 1 - index) * sizeof region);
  regions.items[index] = region;
}

void region_remove(const Region *region) {
  size_t index = count_starting_by(region->start) - 1;
  memmove(regions.items + index, regions.items + index + 1, (--regions.count - index) * sizeof region);
}

Region *region_near(uintptr_t address) {
  size_t index = count_starting_by(address);
  Region *below = index ? regions.items[index - 1] : NULL, *above = index < regions.count ? regions.items[index] : NULL;
  if (below && address - below->start < below->size + below->guard) return below;
  return above && above->start - address <= above->guard ? above : NULL;
}

/* A mangled name ends in the variable's own, after its length. "E" or a number such as "_0" may follow. */
const char *unmangled(const char *symbol) {
  if (strncmp(symbol, "_Z", 2)) return symbol;
  for (const char *digits = symbol + strlen(symbol); --digits > symbol;) {
    char *name;
    size_t length = isdigit(*digits) ? strtoul(digits, &name, 10) : 0;
    if (!length || length > strlen(name) || isdigit(digits[-1])) continue;
    const char *rest = name + length;
    if (!*rest || !strcmp(rest, "E") || (*rest == '_' && !rest[strspn(rest, "_0123456789")]))
      return text("%.*s", (int)length, name);
  }
  return symbol;
}

const char *region_name(const Region *region) {
  if (!region->symbol) return text("the allocation from %s", site_text(region->allocated));
  return text("the %s variable '%s'", region->kind == SHARED_VARIABLE ? "shared" : "device", unmangled(region->symbol));
}

void region_check(const Region *region, uintptr_t address, size_t size, Site site, const char *action) {
  if (region->kind == FREED)
    violation("use-after-free", site, "%s %s, which has been freed\n%s: note: freed here", action, region_name(region),
              site_text(region->freed));
  size_t offset = address - region->start;
  if (offset > region->size || size > region->size - offset)
    violation("out-of-bounds", site, "%s bytes %ld to %ld of %s, which has %zu bytes", action, (long)offset,
              (long)(offset + size - 1), region_name(region), region->size);
}
