/* Goes in front of a surveyed program, and makes a loop of what lies between survey_start and survey_stop.
 * survey_start loads the inputs afresh each time.
 */
#ifndef BENCH_REPEAT_H
#define BENCH_REPEAT_H

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "harness.h"

/* Whether to run the kernel once more. The first call comes before any run, and says yes. */
int bench_again(void);

/* PPCG's host code is C++, and PolyBench's headers do not say that these are C. */
void *polybench_alloc_data(unsigned long long count, int element_bytes);
int survey_fprintf(FILE *file, const char *format, ...);
void survey_dump_end(const char *name);

#ifdef __cplusplus
}
#endif

/* No braces, as what a program declares between the two may be used after them. */
#define survey_start() \
  bench_again();       \
  bench_repeat:        \
  survey_start()
#define survey_stop() \
  survey_stop();      \
  if (bench_again())  \
  goto bench_repeat

#endif
