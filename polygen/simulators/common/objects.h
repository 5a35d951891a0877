/* The bounds of the host program's objects: heap blocks, static variables and stack frames. */
#ifndef SIM_OBJECTS_H
#define SIM_OBJECTS_H

#include "support.h"

/* Notes the calling thread's stack frames above `stack_pointer`, and the size of a kernel's argument ((size_t)-1
 * if unknown). The thread must stay where it is while objects_check is in use. */
void objects_freeze(const void *stack_pointer, const void *argument, size_t argument_size);

/* Null if the bytes lie within one object, as far as can be known. Otherwise a phrase that says why not. */
const char *objects_check(uintptr_t start, size_t size, bool writing);

bool objects_on_stack(uintptr_t address);

#endif
