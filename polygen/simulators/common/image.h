/* What the running executable knows about itself: its variables, its segments and its source lines. */
#ifndef SIM_IMAGE_H
#define SIM_IMAGE_H

#include "support.h"

typedef struct {
  uintptr_t start;
  size_t size;
  const char *name;
} Variable;

typedef ARRAY_OF(Variable) Variables;

/* Both sorted by start. A thread-local variable's start is its offset in the thread's storage. */
extern Variables static_variables, thread_variables;
extern size_t thread_storage_bytes;

/* Call once, before anything else here. */
void image_load(void);

/* One of the runtime's own thread-local variables. Stops a program that has been stripped. */
const Variable *image_thread_variable(const char *name);

/* The last variable that starts at or before `address`, or null. */
const Variable *variable_before(const Variables *variables, uintptr_t address);

bool image_contains(uintptr_t address);
bool image_is_constant(uintptr_t address, size_t size);

/* A place in the source: a "file:line" string or a return address, as an offset into the executable. */
typedef uint32_t Site;

extern const char __executable_start[];

static inline Site site_of(const void *pointer) { return (uintptr_t)pointer - (uintptr_t)__executable_start; }
#define CALLER site_of(__builtin_return_address(0))

/* "file:line". Slow: for reports only. */
const char *site_text(Site site);

#endif
