/* Counts the parallel regions that a program enters. The linker's --wrap sends the OpenMP runtimes'
 * entry points here; the survey finds their names in this file's COUNTED lines. A region that its `if`
 * clause keeps on one thread does not count. The runtimes are weak, since a program may have none.
 */
#include <stdarg.h>
#include <stdlib.h>

#include "probes.h"

_Atomic long survey_parallel_regions;

typedef void body(void *);

#define COUNTED(name, parameters, arguments)         \
  __attribute__((weak)) void __real_##name parameters; \
  void __wrap_##name parameters {                    \
    if (threads != 1)                                \
      survey_parallel_regions++;                     \
    __real_##name arguments;                         \
  }
#define TEAM body *work, void *data, unsigned threads
#define LOOP TEAM, long start, long end, long step
#define PASS_TEAM work, data, threads
#define PASS_LOOP PASS_TEAM, start, end, step

COUNTED(GOMP_parallel, (TEAM, unsigned flags), (PASS_TEAM, flags))
COUNTED(GOMP_parallel_start, (TEAM), (PASS_TEAM))
COUNTED(GOMP_parallel_sections, (TEAM, unsigned count, unsigned flags), (PASS_TEAM, count, flags))
COUNTED(GOMP_parallel_loop_runtime_start, (LOOP), (PASS_LOOP))
COUNTED(GOMP_parallel_loop_runtime, (LOOP, unsigned flags), (PASS_LOOP, flags))
COUNTED(GOMP_parallel_loop_nonmonotonic_runtime, (LOOP, unsigned flags), (PASS_LOOP, flags))
COUNTED(GOMP_parallel_loop_maybe_nonmonotonic_runtime, (LOOP, unsigned flags), (PASS_LOOP, flags))
COUNTED(GOMP_parallel_loop_static, (LOOP, long chunk, unsigned flags), (PASS_LOOP, chunk, flags))
COUNTED(GOMP_parallel_loop_dynamic, (LOOP, long chunk, unsigned flags), (PASS_LOOP, chunk, flags))
COUNTED(GOMP_parallel_loop_guided, (LOOP, long chunk, unsigned flags), (PASS_LOOP, chunk, flags))
COUNTED(GOMP_parallel_loop_nonmonotonic_dynamic, (LOOP, long chunk, unsigned flags), (PASS_LOOP, chunk, flags))
COUNTED(GOMP_parallel_loop_nonmonotonic_guided, (LOOP, long chunk, unsigned flags), (PASS_LOOP, chunk, flags))

/* Clang's runtime takes a pointer-sized argument for each captured variable. C cannot forward a
 * variable list, so this always passes the most that it allows; the runtime reads only `count`. */
enum { MAX_CAPTURED = 96 };
#define FOUR(at) captured[at], captured[at + 1], captured[at + 2], captured[at + 3]
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)

__attribute__((weak)) void __real___kmpc_fork_call(void *place, int count, body *work, ...);

void __wrap___kmpc_fork_call(void *place, int count, body *work, ...) {
  void *captured[MAX_CAPTURED] = {0};
  if (count > MAX_CAPTURED) {
    fprintf(stderr, "the survey's harness cannot count a region that captures %d variables\n", count);
    exit(1);
  }
  va_list list;
  va_start(list, work);
  for (int i = 0; i < count; i++)
    captured[i] = va_arg(list, void *);
  va_end(list);
  survey_parallel_regions++;
  __real___kmpc_fork_call(place, count, work, SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48), SIXTEEN(64),
                          SIXTEEN(80));
}

void survey_on_every_thread(body *work, void *argument) {
  if (__real_GOMP_parallel) /* Clang's runtime has this too */
    __real_GOMP_parallel(work, argument, 0, 0);
  else
    work(argument);
}
