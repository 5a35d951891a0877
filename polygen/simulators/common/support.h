/* Small tools for every simulator: memory that the program's heap checks ignore, and text for reports. */
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, position + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The byte that fills fresh memory: a NaN as a float or a double, and -1 as an integer. */
enum { POISON = 0xff };

static inline size_t round_to(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* Zeroed memory. These stop the program when none is left. */
void *allocate(size_t bytes);
void *reallocate(void *block, size_t bytes);
void release(void *block);

/* A growing array. APPEND yields the new last element, and moves the others. */
#define ARRAY_OF(type)      \
  struct {                  \
    type *items;            \
    size_t count, capacity; \
  }
#define APPEND(array)                                                                      \
  (*({                                                                                     \
    if ((array).count == (array).capacity) {                                               \
      (array).capacity = 2 * (array).capacity + 16;                                        \
      (array).items = reallocate((array).items, (array).capacity * sizeof *(array).items); \
    }                                                                                      \
    &(array).items[(array).count++];                                                       \
  }))

/* Formats a piece of a report. It is never freed, since the program is about to stop. */
const char *text(const char *format, ...) PRINTF_LIKE(1);

/* Flushes the program's output, prints the report, and exits without running the program's exit handlers. */
_Noreturn void stop(const char *report);

#endif
