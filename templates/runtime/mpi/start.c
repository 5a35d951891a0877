#pragma once
#include "imports.c"
#include "rounds.c"
#include "waiting.c"

/* Starts and ends MPI, and decides which thread may use it. Every output with a runtime has this file. */

/* The callback of MPI_Finalize. A rank answers the others until all have ended and no message is in flight. */
static int polygen_leave(MPI_Comm self, int key, void *value, void *extra)
{
  struct polygen_waiting wait = {0, 0, 0};
  MPI_Request barrier = MPI_REQUEST_NULL;
  (void)self, (void)key, (void)value, (void)extra;
  while (!polygen_try_lock(polygen_held_for_exit) && !polygen_is_locked(polygen_held_for_exit))
    polygen_c_sched_yield();
  polygen_world.has_ended = 1;
  polygen_decline_handshakes();
  for (int is_done = 0; !is_done; polygen_sleep(wait.length > 0.1)) {
    polygen_idle(&wait);
    if (barrier != MPI_REQUEST_NULL)
      is_done = polygen_test(1, &barrier);
    else if (polygen_test(2, polygen_handshakes.rounds) && polygen_test(2 * polygen_world.ranks, polygen_sync.sends))
      MPI_Ibarrier(polygen_world.control, &barrier);
  }
  for (polygen_input.source = -1; !polygen_input_is_done(); polygen_c_sched_yield())
    polygen_move_input(1);
  return MPI_SUCCESS;
}

/* Make polygen's communicators. All ranks call this together, once MPI runs. */
POLYGEN_API void polygen_join(void)
{
  MPI_Comm *const copies[] =
      {&polygen_world.comm, &polygen_world.checks, &polygen_world.handshakes, &polygen_world.control};
  MPI_Request request;
  int ranks, key;
  polygen_world.process = polygen_c_getpid();
  polygen_world.started = MPI_Wtime();
  for (int k = 0; k < 4; k++) {
    MPI_Comm_idup(k ? polygen_world.comm : MPI_COMM_WORLD, copies[k], &request);
    polygen_await(&request);
    MPI_Comm_set_errhandler(*copies[k], MPI_ERRORS_ARE_FATAL);
  }
  MPI_Comm_rank(polygen_world.comm, &polygen_world.rank);
  MPI_Comm_size(polygen_world.comm, &ranks);
  polygen_sync.reports = polygen_resize(0, ranks * sizeof *polygen_sync.reports);
  polygen_sync.sends = polygen_resize(0, 2 * ranks * sizeof request);
  for (int k = 0; k < 2 * ranks; k++)
    polygen_sync.sends[k] = MPI_REQUEST_NULL;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, polygen_leave, &key, 0);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, 0);
  polygen_world.ranks = ranks;
}

static void polygen_finalize(void)
{
  ((int (*)(void))polygen_next_symbol("MPI_Finalize", (polygen_function)polygen_c_PMPI_Finalize))();
}

static int polygen_must_finalize(void)
{
  return polygen_world.owns_mpi && !polygen_world.has_failed && !polygen_is_forked() && polygen_is_running();
}

/* A program whose main calls pthread_exit ends with its last thread, so MPI's threads have to go. */
static void polygen_at_main_thread_exit(void *unused)
{
  (void)unused;
  if (!polygen_must_finalize())
    return;
  while (!polygen_try_lock(polygen_held_for_exit))
    polygen_c_sched_yield();
  polygen_finalize();
}

static void polygen_watch_main_thread(void)
{
  unsigned key;
  if (polygen_c_pthread_key_create && !polygen_c_pthread_key_create(&key, polygen_at_main_thread_exit))
    polygen_c_pthread_setspecific(key, &polygen_world);
}

/* glibc passes the exit status to a handler as a second argument. */
static void polygen_at_exit(void *unused, int status)
{
  (void)unused, (void)status;
  if (!polygen_must_finalize())
    return;
#ifdef __gnu_linux__
  polygen_world.status = status & 255;
#endif
  while (!polygen_try_lock(polygen_held_for_exit))
    if (polygen_is_locked(polygen_held_for_work))
      polygen_fail("a rank exits, from another thread or a signal handler, while it works with the other ranks");
  if (polygen_world.status) /* The others may end the job before this process has got to it. */
    polygen_c_fflush(0);
  polygen_finalize();
}

/* Hold or release each signal that is not in a mask. */
static void polygen_change_signals(const void *mask, int (*change)(int))
{
  for (int number = 1; number <= 64; number++)
    if (!polygen_c_sigismember(mask, number))
      change(number);
}

/* A program that this one runs must not join the job, so the variables that lead to the launcher are removed. In their
 * place goes a `mark` with the process id, which a program that replaces this one by exec finds. */
static void polygen_hide_launcher(const char *mark)
{
  static const char *const names[] = {"PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_SERVER_URI", "PMIX_SERVER_URI2",
      "PMIX_SERVER_URI21", "PMIX_SERVER_URI3", "PMIX_SERVER_URI4", "PMIX_SERVER_URI41"};
  for (unsigned k = 0; k < sizeof names / sizeof *names; k++)
    polygen_c_unsetenv(names[k]);
  if (polygen_world.ranks > 1)
    polygen_c_setenv(mark, "1", 1);
}

/* Start MPI for a program that does not. MPI_Init_thread is not called by name, or the scan of imports would take
 * that for the program's call. */
static void polygen_start(int is_before_main)
{
  extern void *__dso_handle __attribute__((__visibility__("hidden")));
  const polygen_function init = polygen_next_symbol("MPI_Init_thread", (polygen_function)polygen_c_PMPI_Init_thread);
  const int error = *polygen_c___errno_location(), was_open = polygen_c_fcntl(0, 1) >= 0; /* F_GETFD */
  const int level = polygen_world.program_calls_mpi ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
  const long length = is_before_main ? polygen_input_length() : 0, local[] = {length, ~length};
  long environment[32], mask[16], all[2];
  MPI_Request request;
  int provided;
  char mark[64];
  polygen_c_snprintf(mark, sizeof mark, "POLYGEN_MPI_STARTED_IN_%d", polygen_c_getpid());
  if (polygen_c_getenv(mark))
    polygen_fail("a rank has replaced itself by exec, and cannot start MPI again; call MPI_Init after the exec");
  if (polygen_c_fegetenv && polygen_c_fesetenv)
    polygen_c_fegetenv(environment);
  /* Signals are for the program's threads. MPI's and the one for stdin inherit a mask that blocks them. */
  polygen_c_sigprocmask(0, 0, mask);
  polygen_change_signals(mask, polygen_c_sighold);
  ((int (*)(int *, char ***, int, int *))init)(0, 0, level, &provided);
  polygen_world.owns_mpi = 1;
  polygen_c___cxa_atexit(polygen_at_exit, 0, &__dso_handle); /* In a library, before MPI is unloaded. */
  polygen_join();
  polygen_hide_launcher(mark);
  if (is_before_main)
    polygen_watch_main_thread();
  if (is_before_main && polygen_world.ranks > 1) {
    MPI_Iallreduce(local, all, 2, MPI_LONG, MPI_MAX, polygen_world.comm, &request);
    polygen_await(&request);
    if (all[0] < 0 || all[0] != ~all[1]) {
      if (provided < level)
        polygen_fail("this MPI allows no thread for passing stdin on; give each rank a file as stdin");
      polygen_forward_input(was_open);
    }
  }
  polygen_change_signals(mask, polygen_c_sigrelse);
  if (polygen_c_fegetenv && polygen_c_fesetenv)
    polygen_c_fesetenv(environment);
  *polygen_c___errno_location() = error;
}

/* Record what this file knows of the program. All translated files do so before any of them starts MPI. */
__attribute__((__constructor__(101)))
static void polygen_register_file(void)
{
  polygen_world.program_calls_mpi |= polygen_settings.calls_mpi;
  polygen_world.program_starts_mpi |= polygen_settings.starts_mpi;
  polygen_world.has_own_data |= polygen_settings.has_own_data;
}

/* Start MPI before main, so that every rank gets stdin, and one that ends before its first region is noticed. */
__attribute__((__constructor__(102)))
static void polygen_before_main(void)
{
  int has_begun;
  MPI_Initialized(&has_begun);
  const int is_known = polygen_scan_imports() || polygen_settings.has_main;
  polygen_world.program_calls_mpi |= !polygen_world.owns_mpi && (has_begun || !is_known);
  if (is_known && !has_begun && !polygen_world.program_starts_mpi)
    polygen_start(1);
}

/* Take the lock for work with the other ranks, or return why this thread cannot. `may_start` is for a place that all
 * ranks come to. */
POLYGEN_API const char *polygen_claim(int may_start)
{
  const unsigned long self = polygen_c_pthread_self();
  unsigned long first = 0;
  int has_begun, is_chosen;
  if (polygen_is_forked())
    return "this process is a fork of a rank, and cannot use MPI";
  MPI_Initialized(&has_begun);
  may_start &= !polygen_settings.starts_mpi;
  if (has_begun ? !polygen_is_running() : !may_start)
    return "MPI is not running here: it is before MPI_Init or after MPI_Finalize";
  if (has_begun && !polygen_world.owns_mpi)
    MPI_Is_thread_main(&is_chosen);
  else
    is_chosen = __atomic_compare_exchange_n(&polygen_world.thread, &first, self, 0, __ATOMIC_RELAXED,
        __ATOMIC_RELAXED) || first == self;
  if (!is_chosen)
    return "this is not the thread that uses MPI";
  while (!polygen_is_locked(polygen_held_for_work) && !polygen_try_lock(polygen_held_for_work)) {
    if (polygen_is_locked(polygen_held_for_exit))
      return "the program is ending";
    polygen_c_sched_yield();
  }
  return 0;
}

/* Join if the ranks have not yet: the program has started MPI from Fortran or before it loaded this file, or has not
 * started it. Call it with the lock held, at a place that all ranks reach. */
POLYGEN_API void polygen_join_late(void)
{
  if (!polygen_world.ranks)
    polygen_is_running() ? polygen_join() : polygen_start(0);
}
