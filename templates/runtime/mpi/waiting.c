#pragma once
#include "exceptions.c"
#include "stdin.c"

/* Waits for other ranks, and finds out why one does not come.
 *
 * A *sync point* is a place that all ranks must reach in the same order: a @communicate block, or a use of a
 * distributed array. A rank that has waited at one for a second reports that to the others, which read such reports
 * whenever they wait or end. */

struct polygen_report {
  long count, number;
  char where[160], kind[160];
};

/* Files that different releases have translated share this, so its symbol and layout are fixed. */
POLYGEN_WEAK struct {
  const char *where, *kind; /* Of the sync point that this rank is at. No kind outside of one. */
  int timeout; /* In seconds, or 0 once all ranks are known to be there. */
  long count, history[4096]; /* How many sync points it has entered, and the numbers of the last ones. */
  int is_awaited; /* Another rank waits at a sync point that this one has yet to come to. */
  int is_far_ahead; /* Of a rank that waits, so that the history cannot tell whether the two have parted. */
  long withdrawn; /* The handshake from which another rank has withdrawn, if any. */
  long arrays; /* How many distributed arrays have been used at a sync point. */
  struct polygen_report *reports; /* To each rank. */
  MPI_Request *sends; /* For each rank its report, then for each its withdrawal. */
} polygen_sync __asm__("__polygen_mpi_steps");

/* Leave a sync point or a nest, before the program's own code runs again. */
POLYGEN_API void polygen_release(void)
{
  polygen_sync.kind = 0;
  polygen_unlock();
}

/* End all ranks with an error at the current sync point. */
POLYGEN_PRINTF
POLYGEN_API void polygen_stop(const char *format, ...)
{
  char text[1024];
  __builtin_va_list values;
  __builtin_va_start(values, format);
  polygen_c_vsnprintf(text, sizeof text, format, values);
  __builtin_va_end(values);
  int rank = polygen_world.rank;
  if (!polygen_world.ranks)
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  polygen_fail("%s: rank %d: %s", polygen_sync.where, rank, text);
}

/* Stop if another rank waits at a sync point that this one has passed by, or will never reach. */
static void polygen_check_report(const struct polygen_report *report, int sender)
{
  const long ahead = polygen_sync.count - report->count;
  char ending[64] = "";
  polygen_sync.is_awaited |= ahead < 0;
  polygen_sync.is_far_ahead |= ahead >= 4096;
  if (ahead < 0 ? !polygen_world.has_ended : ahead >= 4096 ||
      polygen_sync.history[report->count % 4096] == report->number)
    return;
  if (ahead < 0)
    polygen_c_snprintf(ending, sizeof ending, polygen_world.status ? "; it has exited with status %d"
        : "; it has ended", polygen_world.status);
  polygen_fail("%s: rank %d: rank %d waits in the %s at line %ld, but this rank did not come to that %s%s",
      report->where, polygen_world.rank, sender, report->kind, report->number % 10000000, report->kind, ending);
}

static void polygen_read_control_messages(void)
{
  MPI_Status status;
  struct polygen_report report;
  int has_message;
  while (MPI_Iprobe(MPI_ANY_SOURCE, polygen_report_tag, polygen_world.control, &has_message, &status), has_message) {
    MPI_Recv(&report, sizeof report, MPI_BYTE, status.MPI_SOURCE, polygen_report_tag, polygen_world.control, &status);
    polygen_check_report(&report, status.MPI_SOURCE);
  }
  while (MPI_Iprobe(MPI_ANY_SOURCE, polygen_withdrawal_tag, polygen_world.control, &has_message, &status), has_message)
    MPI_Recv(&polygen_sync.withdrawn, 1, MPI_LONG, status.MPI_SOURCE, polygen_withdrawal_tag,
        polygen_world.control, &status);
}

/* Tell each rank that has read the last report where this one waits. */
static void polygen_send_reports(void)
{
  for (int peer = 0; peer < polygen_world.ranks; peer++) {
    struct polygen_report *const report = &polygen_sync.reports[peer];
    if (peer == polygen_world.rank || !polygen_test(1, &polygen_sync.sends[peer]))
      continue;
    *report = (struct polygen_report){polygen_sync.count, polygen_sync.history[polygen_sync.count % 4096], "", ""};
    polygen_c_snprintf(report->where, sizeof report->where, "%s", polygen_sync.where);
    polygen_c_snprintf(report->kind, sizeof report->kind, "%s", polygen_sync.kind);
    MPI_Issend(report, sizeof *report, MPI_BYTE, peer, polygen_report_tag, polygen_world.control,
        &polygen_sync.sends[peer]);
  }
}

/* The state of one wait. Times are in seconds. */
struct polygen_waiting {
  double since, length, last_report; /* All are 0 before its first turn. */
};

/* Whether a wait has outlasted $POLYGEN_MPI_TIMEOUT, or else `timeout` plus ten times the run time before it. A timeout
 * of 0 means no limit. */
POLYGEN_API int polygen_is_overdue(const struct polygen_waiting *wait, int timeout)
{
  if (wait->length < 0.1)
    return 0;
  const char *const given = polygen_c_getenv("POLYGEN_MPI_TIMEOUT");
  char *end;
  if (!given || !*given)
    return timeout && wait->length > timeout + 10 * (wait->since - polygen_world.started);
  const double limit = polygen_c_strtod(given, &end);
  if (*end || !(limit >= 0))
    polygen_fail("POLYGEN_MPI_TIMEOUT is not a number of seconds");
  return limit > 0 && wait->length > limit;
}

/* One turn of a waiting loop: yield, forward stdin, exchange reports, and check the timeout. */
POLYGEN_API void polygen_idle(struct polygen_waiting *wait)
{
  const double now = MPI_Wtime();
  polygen_c_sched_yield();
  wait->since = wait->since ? wait->since : now;
  wait->length = now - wait->since;
  if (wait->length < 0.001)
    return;
  if (polygen_world.ranks) {
    polygen_move_input(wait->length > 1);
    polygen_read_control_messages();
  }
  if (!polygen_sync.kind || !polygen_sync.timeout)
    return;
  if (polygen_world.ranks && wait->length > 1 + 2 * wait->last_report) {
    wait->last_report = wait->length;
    polygen_send_reports();
  }
  /* A rank that waits in the program's own MPI call reads no report, and cannot be told from one that is slow. */
  const int is_blind = polygen_world.program_calls_mpi || polygen_sync.is_far_ahead || !polygen_world.ranks;
  if (polygen_is_overdue(wait, is_blind * polygen_sync.timeout))
    polygen_stop("not every rank has come to this %s after %ld s; if one is only slow, set POLYGEN_MPI_TIMEOUT to "
        "more seconds", polygen_sync.kind, (long)(wait->length + 0.5));
}

/* Wait for a request. MPI_Wait spins, which is a hundred times slower where ranks share a core. */
POLYGEN_API void polygen_await(MPI_Request *request)
{
  struct polygen_waiting wait = {0, 0, 0};
  const long exceptions = polygen_get_exceptions();
  while (!polygen_test(1, request))
    polygen_idle(&wait);
  polygen_restore_exceptions(exceptions);
}
