/* The threads of a block take turns, each running to its next barrier.
 *
 * Every thread must do as thread 0 did: stop at the same barrier, or return. So if thread 0 returns without
 * meeting a barrier, no thread needs a stack of its own, and the others follow on the same one. */
#include "runtime.h"

/* The tops of the stacks are staggered, so that they do not all compete for the same lines of the cache. */
enum { STACK_GUARD = 64 * 1024, STAGGER = 320, STAGGERS = 64 };

typedef struct {
  const char *where; /* null for the end of the kernel */
  int barrier;
} Stop;

__thread uintptr_t thread_stack;
unsigned thread_number;

static uintptr_t stacks[MOST_THREADS];
static Fiber fibers[MOST_THREADS], host;
static Stop first_stop; /* thread 0's, in this epoch */

static uintptr_t stack_of(unsigned thread) {
  if (!stacks[thread]) {
    char *low = mmap(NULL, STACK_GUARD + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (low == MAP_FAILED || mprotect(low + STACK_GUARD, STACK_BYTES, PROT_READ | PROT_WRITE)) FAIL("out of memory");
    stacks[thread] = (uintptr_t)low + STACK_GUARD;
  }
  return stacks[thread];
}

COLD void report_divergence(Stop stop) {
  if (!stop.where)
    violation("divergent-barrier", site_of(first_stop.where), "returns while %s waits at this barrier", thread_name(0));
  if (!first_stop.where)
    violation("divergent-barrier", site_of(stop.where), "waits at this barrier, and %s has returned", thread_name(0));
  violation("divergent-barrier", site_of(stop.where),
            "waits at this barrier, and %s at another\n%s: note: that barrier", thread_name(0), first_stop.where);
}

/* Ends the running thread's turn. Returns false if it was the last of the epoch; thread 0 is then the next. */
static bool next_turn(Stop stop) {
  races_end_turn();
  access_end_spin();
  if (!thread_number) first_stop = stop;
  else if (stop.where != first_stop.where || stop.barrier != first_stop.barrier) report_divergence(stop);

  if (++thread_number == launch.threads) thread_number = 0;
  if (traffic_enabled && thread_number % WARP == 0) traffic_end_warp();
  Triple *at = &cusim_thread_index, size = cusim_block_size;
  if (++at->x == size.x && (at->x = 0, ++at->y == size.y) && (at->y = 0, ++at->z == size.z)) at->z = 0;
  return thread_number;
}

static void run_threads(void);

/* Leaves the present stack for that of the thread whose turn it is. */
static void resume(Fiber *from) {
  thread_stack = stack_of(thread_number);
  if (launch.epoch == launch.block_epoch)
    fibers[thread_number] = fiber_create(thread_stack + STACK_BYTES - thread_number % STAGGERS * STAGGER, run_threads);
  fiber_switch(from, fibers[thread_number]);
}

static void run_threads(void) {
  Fiber finished;
  for (;;) {
    launch.entry(launch.parameters);
    if (!next_turn((Stop){0})) fiber_switch(&finished, host);
    if (launch.epoch != launch.block_epoch) resume(&finished);
  }
}

EXPORT void cusim_barrier(const char *where, int barrier) {
  if (!thread_stack) violation("unsupported", site_of(where), "__syncthreads works only on the device");
  Fiber *fiber = &fibers[thread_number];
  if (!next_turn((Stop){where, barrier})) launch.epoch++, totals.barriers++;
  if (launch.threads > 1) resume(fiber);
}

void block_run(void) {
  launch.block_epoch = ++launch.epoch;
  resume(&host);
  thread_stack = 0;
}
