#pragma once
#include "checksum.c"
#include "start.c"

/* Decides whether the ranks spread a nest. Unless they agree, each runs it alone and gets the original's result.
 *
 * A *handshake* has two rounds, each an all-reduce. The first compares the place and the sizes, and shows that all
 * ranks are there. A rank may withdraw only while it waits for that. The second compares the checksums of the input,
 * and carries a rank's withdrawal if there was one. So either all ranks spread the nest or none does. After a
 * withdrawal there are no more handshakes. */

/* The seconds to wait for the other ranks before running a nest alone. A program with MPI calls of its own may well be
 * waiting for this rank in one of those. */
enum { polygen_nest_timeout = 60, polygen_nest_timeout_amid_mpi = 5 };

/* The history of this file's nests. Each has its own slot, unless there are many. */
static struct {
  const char *where, *outcome;
  int misses, skips; /* After its ranks have differed n times in a row, it skips the handshake for 2^(n-1) - 1 runs. */
} polygen_nests[251];

/* Note what has become of a nest in $POLYGEN_MPI_LOG, unless that is the same as before. */
static void polygen_log(const char *where, long number, const char *outcome)
{
  const char *const last = __atomic_exchange_n(&polygen_nests[number % 251].where, where, __ATOMIC_RELAXED);
  if (__atomic_exchange_n(&polygen_nests[number % 251].outcome, outcome, __ATOMIC_RELAXED) == outcome && last == where)
    return;
  const char *const path = polygen_c_getenv("POLYGEN_MPI_LOG");
  void *const file = path && *path ? polygen_c_fopen(path, "a") : 0;
  if (file) {
    polygen_c_fprintf(file, "%s: %s\n", where, outcome);
    polygen_c_fclose(file);
  }
}

/* The nest of the current handshake. */
static struct polygen_nest {
  const char *where;
  long number;
  long exceptions; /* which MPI changes */
} polygen_current_nest;

/* Decide to run the current nest alone, and return 0. If it `warns`, it does so once for each reason. */
static int polygen_run_alone(const char *why, int warns)
{
  static const char *warned[8];
  int k = 0;
  while (k < 7 && warned[k] && warned[k] != why)
    k++;
  if (warns && !warned[k])
    polygen_c_dprintf(2, "polygen: warning: %s: %s, so each rank runs %s alone\n", polygen_current_nest.where,
        warned[k] = why, polygen_handshakes.is_over ? "them and all later ones" : "them");
  polygen_log(polygen_current_nest.where, polygen_current_nest.number, why);
  polygen_restore_exceptions(polygen_current_nest.exceptions);
  polygen_release();
  return 0;
}

static void polygen_propose(int word, long value)
{
  polygen_handshakes.local[word] = value;
  polygen_handshakes.local[word + 1] = ~value;
}

static int polygen_differs(int word) { return polygen_handshakes.all[word] != ~polygen_handshakes.all[word + 1]; }

/* Run the second round, and return whether no rank has withdrawn. One that has also says so in a control message, since
 * the round may get no further until that rank calls MPI again. */
static int polygen_finish_rounds(void)
{
  struct polygen_waiting wait = {0, 0, 0};
  polygen_post_round(1);
  while (!polygen_test(1, &polygen_handshakes.rounds[1]) && polygen_sync.withdrawn != polygen_handshakes.count)
    polygen_idle(&wait);
  polygen_handshakes.is_over = polygen_sync.withdrawn == polygen_handshakes.count ||
      polygen_handshakes.all[polygen_at_withdrawn];
  return !polygen_handshakes.is_over;
}

/* Run the current nest alone, and skip ever more of its next handshakes. */
static int polygen_back_off(const char *why)
{
  int *const misses = &polygen_nests[polygen_current_nest.number % 251].misses;
  polygen_nests[polygen_current_nest.number % 251].skips = (1 << *misses) - 1;
  *misses += *misses < 10;
  return polygen_run_alone(why, !polygen_world.rank);
}

/* Wait for the first round, and return whether all ranks have come. */
static int polygen_await_first_round(void)
{
  const int timeout = polygen_world.program_calls_mpi ? polygen_nest_timeout_amid_mpi : polygen_nest_timeout;
  struct polygen_waiting wait = {0, 0, 0};
  polygen_sync.is_awaited = 0;
  polygen_post_round(0);
  while (!polygen_test(1, &polygen_handshakes.rounds[0])) {
    if (polygen_sync.withdrawn == polygen_handshakes.count) {
      polygen_withdraw();
      return 0;
    }
    if (polygen_sync.is_awaited || polygen_is_overdue(&wait, timeout)) {
      polygen_withdraw();
      for (int peer = 0; peer < polygen_world.ranks; peer++)
        MPI_Issend(&polygen_handshakes.count, 1, MPI_LONG, peer, polygen_withdrawal_tag,
            polygen_world.control, &polygen_sync.sends[polygen_world.ranks + peer]);
      return 0;
    }
    polygen_idle(&wait);
  }
  return 1;
}

/* Run the first round, and return whether the handshake goes on. */
static int polygen_compare_sizes(int is_safe, long sizes)
{
  static const char *const absent = "not every rank has come to these loops with a size that is worth spreading";
  const long *const all = polygen_handshakes.all;
  polygen_propose(polygen_at_place, polygen_current_nest.number);
  polygen_propose(polygen_at_sizes, sizes);
  polygen_propose(polygen_at_mode, polygen_floating_point_mode());
  polygen_handshakes.local[polygen_at_unsafe] = !is_safe;
  polygen_handshakes.local[polygen_at_reporter] = polygen_world.ranks - polygen_world.rank;
  if (!polygen_await_first_round())
    return polygen_run_alone(absent, polygen_sync.withdrawn != polygen_handshakes.count);
  const int is_reporter = all[polygen_at_reporter] == polygen_world.ranks - polygen_world.rank;
  if (all[polygen_at_failed]) {
    polygen_sync.where = polygen_current_nest.where;
    polygen_world.status = all[polygen_at_failed] % 256;
    polygen_sleep(is_reporter ? 0 : 2000);
    polygen_stop("rank %ld has exited with status %d, and will not come to these loops",
        all[polygen_at_failed] / 256, polygen_world.status);
  }
  if (all[polygen_at_ended] || polygen_differs(polygen_at_place)) {
    polygen_withdraw();
    return polygen_run_alone(absent, is_reporter);
  }
  const char *why = 0;
  if (polygen_differs(polygen_at_sizes))
    why = "the sizes of these loops differ between ranks";
  else if (polygen_differs(polygen_at_mode))
    why = "the rounding mode or flush-to-zero of these loops differs between ranks";
  if (!why && !all[polygen_at_unsafe])
    return 1;
  if (!polygen_finish_rounds())
    return polygen_run_alone(absent, 0);
  return why ? polygen_back_off(why) : polygen_run_alone("a safety test of these loops fails", 0);
}

/* Begin a handshake, given a digest of the sizes. On 1, the caller adds the input and calls `finish_handshake`. */
POLYGEN_API int polygen_begin_handshake(const char *where, long number, int is_marked, int is_safe, long sizes)
{
  const long exceptions = polygen_get_exceptions();
  const char *why = polygen_is_locked(polygen_held_for_work) ? "the ranks are at work on other loops" : 0;
#ifdef _OPENMP
  if (polygen_c_omp_get_level()) /* also with one thread, since other ranks may have more */
    why = "these loops are inside an OpenMP parallel region";
#endif
  if (why || (why = polygen_claim(is_marked))) {
    polygen_log(where, number, why);
    polygen_restore_exceptions(exceptions);
    return 0;
  }
  polygen_current_nest = (struct polygen_nest){where, number, exceptions};
  if (!is_marked && (polygen_world.program_calls_mpi || polygen_world.has_own_data)) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return polygen_run_alone("the program uses MPI itself, and these loops are not marked '#pragma scop spread'",
        !rank);
  }
  polygen_sync.where = where;
  polygen_sync.kind = "nest";
  polygen_sync.timeout = polygen_nest_timeout;
  polygen_join_late();
  polygen_sync.kind = 0;
  if (polygen_handshakes.is_over) {
    polygen_test(2, polygen_handshakes.rounds); /* lets the last handshake move on */
    return polygen_run_alone("the ranks have not all come to earlier loops together", 0);
  }
  if (polygen_world.ranks == 1)
    return polygen_run_alone("there is only one rank", 0);
  if (polygen_nests[number % 251].skips) {
    polygen_nests[number % 251].skips--;
    return polygen_run_alone("the ranks have differed in recent runs of these loops", 0);
  }
  return polygen_compare_sizes(is_safe, sizes);
}

/* Run the second round. Returns the number of ranks that share the nest: all, which then keep the lock, or 1. */
POLYGEN_API int polygen_finish_handshake(void)
{
  polygen_propose(polygen_at_input, polygen_take_checksum());
  if (!polygen_finish_rounds())
    return 1 + polygen_run_alone("another rank has given up waiting for this one", 0);
  if (polygen_differs(polygen_at_input))
    return 1 + polygen_back_off("the input of these loops differs between ranks");
  polygen_nests[polygen_current_nest.number % 251].misses = 0;
  polygen_log(polygen_current_nest.where, polygen_current_nest.number, "spread");
  polygen_restore_exceptions(polygen_current_nest.exceptions);
  return polygen_world.ranks;
}
