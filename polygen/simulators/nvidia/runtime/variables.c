/* The device's variables, which the build's linker script has gathered, with a guard between any two.
 *
 * Shared variables are thread-local storage of the host. One block runs at a time, so one copy serves them all. */
#include "runtime.h"

enum { HALF_GUARD = 4096 };

#define MARKER(name) \
  __thread char shared_##name##_marker __attribute__((section(".tdata.cusim." #name), aligned(128), used))
MARKER(first) = 1;
MARKER(last) = 1;

extern const char cusim_variables_start[], cusim_variables_end[];

/* One for each kernel, in the order of their code. They end where the variables start. */
typedef struct {
  uint64_t entry_end, shared_bytes;
} Kernel;
extern const Kernel cusim_kernels[];

static ARRAY_OF(Region *) shared;
static uintptr_t shared_base; /* the first marker, for the host thread that made the last call */

static Region *add_variable(RegionKind kind, uintptr_t start, const Variable *variable) {
  return region_create((Region){kind, start, variable->size, HALF_GUARD, .symbol = variable->name});
}

static void survey(uintptr_t base) {
  const Variable *first = image_thread_variable("shared_first_marker"),
                 *last = image_thread_variable("shared_last_marker");
  for (const Variable *variable = first + 1; variable < last; variable++)
    APPEND(shared) = add_variable(SHARED_VARIABLE, base + variable->start - first->start, variable);
  FOR_EACH(variable, static_variables)
    if (variables_contain(variable->start)) add_variable(GLOBAL_VARIABLE, variable->start, variable);
}

void variables_attach(void) {
  uintptr_t base = (uintptr_t)&shared_first_marker;
  if (!shared_base) survey(base);
  else if (base != shared_base) {
    FOR_EACH(region, shared) region_remove(*region);
    FOR_EACH(region, shared) (*region)->start += base - shared_base, region_add(*region);
  }
  shared_base = base;
}

bool variables_contain(uintptr_t address) {
  return (address >= (uintptr_t)cusim_variables_start && address < (uintptr_t)cusim_variables_end) ||
         (address > (uintptr_t)&shared_first_marker && address < (uintptr_t)&shared_last_marker);
}

size_t variables_shared_bytes(void (*entry)(const void *)) {
  for (const Kernel *kernel = cusim_kernels; (uintptr_t)kernel < (uintptr_t)cusim_variables_start; kernel++)
    if (site_of(entry) < kernel->entry_end) return kernel->shared_bytes;
  return 0;
}
