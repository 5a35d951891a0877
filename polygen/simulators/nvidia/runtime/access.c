/* The checks on the loads and stores in a .cu file. The hooks of hooks.h bring each of them here. */
#include "hooks.h"
#include "runtime.h"

static const char *const verbs[] = {[READ] = "reads", [WRITE] = "writes", [ATOMIC] = "updates"};

/* The instructions that have touched device memory, by number and by site. */

enum { SHORTEST_CALL = 4 }; /* in bytes, so no two sites are closer */

static ARRAY_OF(Site) sites;
static Instruction *by_site;

void access_start(void) { by_site = allocate((site_of(__etext) / SHORTEST_CALL + 1) * sizeof *by_site); }

Site instruction_site(uint32_t number) { return sites.items[number - 1]; }

void access_forget(const Region *region) {
  FOR_EACH(site, sites)
    if (by_site[*site / SHORTEST_CALL].region == region) by_site[*site / SHORTEST_CALL].region = NULL;
}

/* Besides its stack, a thread may read its coordinates, the kernel's arguments, and constants. */
static bool is_given(uintptr_t address, size_t size) {
  const Triple *const coordinates[] = {&cusim_thread_index, &cusim_block_index, &cusim_block_size, &cusim_grid_size};
  for (size_t i = 0; i < COUNT_OF(coordinates); i++)
    if (lies_in(address, size, (uintptr_t)coordinates[i], sizeof(Triple))) return true;
  return lies_in(address, size, (uintptr_t)launch.parameters, launch.parameter_bytes);
}

/* Returns the region and notes it in the instruction. Null for an access that needs no further check. */
COLD Region *locate(uintptr_t address, size_t size, AccessKind kind, Site site) {
  if (kind == READ && is_given(address, size)) return NULL;
  Region *region = region_near(address);
  if (!region) {
    if (kind == READ && image_is_constant(address, size)) return NULL;
    if (address < PAGE_BYTES) violation("out-of-bounds", site, "%s through a null pointer", verbs[kind]);
    const Variable *variable = variable_at(address);
    if (variable)
      violation("wrong-memory", site, "%s the host's variable '%s'\nhelp: declare it __device__, or pass its value",
                verbs[kind], unmangled(variable->name));
    violation("wrong-memory", site,
              "%s %p, which is not device memory\nnote: the pointer is the host's, or the index is far out of bounds",
              verbs[kind], (void *)address);
  }
  region_check(region, address, size, site, verbs[kind]);
  Instruction *instruction = &by_site[site / SHORTEST_CALL];
  if (!instruction->number) APPEND(sites) = site, instruction->number = sites.count;
  return instruction->region = region;
}

/* The first use of a region by this launch, or of shared memory by this block. */
COLD void open_region(Region *region, Epoch since) {
  region->opened = since;
  if (region->kind == SHARED_VARIABLE) memset((void *)region->start, POISON, region->size);
  else memory_open(region);
}

HOT void check_on_device(uintptr_t address, size_t size, AccessKind kind, Site site) {
  const Instruction *instruction = &by_site[site / SHORTEST_CALL];
  Region *region = instruction->region;
  if (!region || !lies_in(address, size, region->start, region->size)) region = locate(address, size, kind, site);
  if (!region) return;
  size_t offset = address - region->start;
  Epoch since = region->kind == SHARED_VARIABLE ? launch.block_epoch : launch.first_epoch;
  if (region->opened != since) open_region(region, since);
  if (offset % PAGE_BYTES + size > PAGE_BYTES || !region->pages[offset / PAGE_BYTES].is_filled)
    memory_fill(region, offset, size);
  races_check(region, offset, size, kind, instruction);
  if (traffic_enabled) traffic_count(region, offset, size, instruction);
}

/* The host faults on an allocation by itself, but not on a variable. */
COLD void check_on_host(uintptr_t address, AccessKind kind, Site site) {
  if (!variables_contain(address)) return;
  call_begin(site, cudaSuccess);
  const Region *region = region_near(address);
  violation("wrong-memory", site, "%s %s\nhelp: use cudaMemcpyToSymbol or cudaMemcpyFromSymbol", verbs[kind],
            region ? region_name(region) : "a device variable");
}

/* Spinning. No other thread runs before this one reaches a barrier, so one that keeps polling would never end. */

enum { FEW_WORDS = 8 };
#ifdef __clang__ /* with which any load may be volatile */
enum { HOPELESS = 1 << 28 };
#else
enum { HOPELESS = 1 << 22 };
#endif

static uint64_t polls, polled_words; /* a bit for each word's hash */

void access_end_spin(void) { polls = polled_words = 0; }

HOT void count_poll(uintptr_t address, Site site) {
  polled_words |= (uint64_t)1 << (address * 0x9e3779b97f4a7c15u >> 58);
  if (++polls < HOPELESS) return;
  if (__builtin_popcountll(polled_words) <= FEW_WORDS)
    violation("deadlock", site,
              "spins on memory that does not change\nhelp: CUDA does not promise that the thread it waits for runs");
  access_end_spin();
}

HOT void on_access(const void *pointer, size_t size, bool writing, bool maybe_volatile, Site site) {
  uintptr_t address = (uintptr_t)pointer;
  if (!size) return;
  if (!thread_stack) check_on_host(address, writing ? WRITE : READ, site);
  else if (!lies_in(address, size, thread_stack, STACK_BYTES)) {
    check_on_device(address, size, writing ? WRITE : READ, site);
    if (writing) access_end_spin();
    else if (maybe_volatile) count_poll(address, site);
  }
}

static void on_bulk(const void *pointer, size_t size, bool writing, Site site) {
  on_access(pointer, size, writing, false, site);
}

/* The build renames the compiler's handler for a misaligned pointer to this. */
typedef struct {
  const char *file;
  uint32_t line, column;
  const struct {
    uint16_t kind, details;
    char name[];
  } *type;
  uint8_t alignment_shift;
} AlignmentCheck;

static _Noreturn void report_misaligned(uintptr_t address, size_t alignment, const char *what, Site site) {
  violation("misaligned", site, "accesses %s at %zu bytes past a multiple of %zu", what, address % alignment,
            alignment);
}

EXPORT void cusim_misaligned(const AlignmentCheck *check, uintptr_t address) {
  report_misaligned(address, (size_t)1 << check->alignment_shift, check->type->name, CALLER);
}

EXPORT void cusim_atomic_load(const void *pointer, void *value, size_t size, bool is_compare_and_swap) {
  uintptr_t address = (uintptr_t)pointer;
  if (!thread_stack) violation("unsupported", CALLER, "atomic functions work only on the device");
  if (address % size) report_misaligned(address, size, "a word atomically", CALLER);
  if (lies_in(address, size, thread_stack, STACK_BYTES))
    violation("wrong-memory", CALLER, "updates a local variable atomically");
  if (is_compare_and_swap) {
    Region *region = locate(address, size, ATOMIC, CALLER);
    races_excuse_guess(region, address - region->start, size);
  }
  check_on_device(address, size, ATOMIC, CALLER);
  memcpy(value, pointer, size);
}

EXPORT void cusim_atomic_store(void *pointer, const void *value, size_t size) {
  if (memcmp(pointer, value, size)) access_end_spin();
  else count_poll((uintptr_t)pointer, CALLER);
  memcpy(pointer, value, size);
}
