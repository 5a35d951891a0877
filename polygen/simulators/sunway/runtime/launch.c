/* The MPE's calls, the life of a launch, and the totals. */
#include <inttypes.h>

#include "objects.h"
#include "output.h"
#include "runtime.h"

EXPORT __thread char _PEN, _ROW, _COL, _CGN;
EXPORT __thread int _MYID;

Totals totals;
int core_group;

static bool initialized;

/* The kernel runs inside the join. That is the latest moment allowed, so an MPE that looks at the results
 * any earlier sees none of them. */
static struct {
  void (*entry)(void *); /* null unless a spawn awaits its join */
  const char *name;
  void *argument;
  size_t argument_size;
  int core_groups;
  Site site;
} launch;

Site enter_call(const char *where) {
  Site site = site_of(where);
  if (!self) violation("lifecycle", site, "this call works only on a CPE");
  ldm_check_stack(site, (uintptr_t)__builtin_frame_address(0));
  access_end_spin();
  return site;
}

static void run_kernel(void) {
  _MYID = _PEN = self->id;
  _ROW = self->id / MESH_SIDE;
  _COL = self->id % MESH_SIDE;
  _CGN = core_group;
  swsim_cycles = 0;
  access_end_spin();
  launch.entry(launch.argument);
  clock_return();
  transfer_check_none_left(self);
  ldm_check_freed();
}

static void check_idle(Site site, const char *call) {
  if (launch.entry)
    violation("lifecycle", site, "%s before the last spawn was joined\n%s: note: that spawn", call,
              site_text(launch.site));
}

int swsim_init(void) {
  initialized = true;
  return 0;
}

int swsim_spawn(const char *where, const char *name, void (*entry)(void *), void *argument, unsigned long argument_size,
                int groups) {
  Site site = site_of(where);
  if (!initialized) violation("lifecycle", site, "spawn before athread_init");
  check_idle(site, "spawn");
  if (!totals.launches++) {
    read_leniencies();
    image_load();
    ldm_survey(site);
  }
  launch = (__typeof__(launch)){entry, name, argument, argument_size, groups, site};
  return 0;
}

int swsim_join(const char *where) {
  if (!launch.entry) violation("lifecycle", site_of(where), "join without a spawn");
  objects_freeze(__builtin_dwarf_cfa(), launch.argument, launch.argument_size);
  memory_reset();
  double slowest = 0;
  for (core_group = 0; core_group < launch.core_groups; core_group++) {
    mesh_run(run_kernel);
    /* An RMA may have been sent to a CPE that had already returned. */
    FOR_EACH_CPE(cpe, ALL_CPES) transfer_check_none_left(cpe);
    double seconds = clock_replay();
    if (seconds > slowest) slowest = seconds;
  }
  double start = totals.modelled_seconds;
  totals.modelled_seconds = start + LAUNCH_SECONDS + slowest;
  trace_launch(launch.name, start, totals.modelled_seconds);
  launch.entry = NULL;
  return 0;
}

int swsim_halt(const char *where) {
  check_idle(site_of(where), "halt");
  return 0;
}

__attribute__((constructor(101))) static void start(void) {
  clock_enabled = totals_wanted();
  clock_enabled |= trace_open();
}

__attribute__((destructor(101))) static void finish(void) {
  if (launch.entry && !self) violation("lifecycle", launch.site, "the program ends without joining this spawn");
  trace_close();
  /* Whole picoseconds, since the program may have set a locale with a decimal comma. */
  totals_write("{\"version\": 1, \"launches\": %" PRIu64 ", \"dma_bytes\": %" PRIu64 ", \"rma_bytes\": %" PRIu64
               ", \"ldm_peak_bytes\": %" PRIu64 ", \"modelled_seconds\": %.0fe-12}\n",
               totals.launches, totals.dma_bytes, totals.rma_bytes, totals.ldm_peak_bytes,
               totals.modelled_seconds * 1e12);
}
