#pragma once
#include "../host/bounds.h"
#include "libc.h"

/* The state of MPI in this process, the lock on it, and errors and memory. */
#include <mpi.h>

/* Weak, so that the program has one copy however many of its files are translated. */
POLYGEN_WEAK struct {
  /* Copies of the world, so that no message meets one of the program's: for data, for uniformity checks, for
   * handshakes, and for control messages from rank to rank. */
  MPI_Comm comm, checks, handshakes, control;
  int rank, ranks; /* No ranks until those copies are made. */
  int program_calls_mpi, program_starts_mpi, has_own_data;
  int owns_mpi; /* polygen has started it, and has to end it. */
  int process, lock, has_ended, status, has_failed;
  unsigned long thread; /* The one that may communicate, where polygen owns MPI. */
  double started;
} polygen_world;

enum { polygen_unlocked, polygen_held_for_work, polygen_held_for_input, polygen_held_for_exit };

enum { polygen_report_tag, polygen_withdrawal_tag, polygen_input_tag };

POLYGEN_API void polygen_sleep(int milliseconds) { polygen_c_poll(0, 0, milliseconds); }

/* Whether all of these requests are done. MPI_Testall draws false warnings from gcc with MPI_STATUSES_IGNORE. */
POLYGEN_API int polygen_test(int count, MPI_Request *requests)
{
  int is_done = 1;
  for (int k = 0; is_done && k < count; k++)
    MPI_Test(&requests[k], &is_done, MPI_STATUS_IGNORE);
  return is_done;
}

POLYGEN_API int polygen_is_running(void)
{
  int has_begun, has_ended;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  return has_begun && !has_ended;
}

POLYGEN_API int polygen_is_forked(void) { return polygen_world.process && polygen_world.process != polygen_c_getpid(); }

/* Print an error and end all ranks. */
__attribute__((__noreturn__)) POLYGEN_PRINTF
POLYGEN_API void polygen_fail(const char *format, ...)
{
  char text[1024];
  __builtin_va_list values;
  __builtin_va_start(values, format);
  polygen_c_vsnprintf(text, sizeof text, format, values);
  __builtin_va_end(values);
  const int status = polygen_world.status ? polygen_world.status : 1;
  polygen_world.has_failed = 1;
  polygen_c_dprintf(2, "polygen: error: %s\n", text);
  if (!polygen_is_forked()) {
    polygen_c_fflush(0);
    polygen_sleep(200); /* A launcher that is told to abort may drop what it has not passed on yet. */
    if (polygen_is_running())
      MPI_Abort(MPI_COMM_WORLD, status);
  }
  polygen_c__exit(status);
  __builtin_unreachable();
}

POLYGEN_API void *polygen_resize(void *memory, long bytes)
{
  memory = polygen_c_realloc(memory, bytes > 0 ? bytes : 1);
  if (!memory)
    polygen_fail("out of memory");
  return memory;
}

/* Make room for `count` items in a growing array that has `room` for some. Returns its new address. */
POLYGEN_API void *polygen_reserve(void *items, long *room, long count, long size)
{
  return count <= *room ? items : polygen_resize(items, (*room = 2 * count + 16) * size);
}

POLYGEN_API void polygen_discard(void *memory) { polygen_c_free(memory); }

POLYGEN_API int polygen_rank(void) { return polygen_world.rank; }

/* Take the lock, which lets one thread at a time call MPI for polygen. Returns whether it was free. */
POLYGEN_API int polygen_try_lock(int purpose)
{
  int expected = polygen_unlocked;
  return __atomic_compare_exchange_n(&polygen_world.lock, &expected, purpose, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

POLYGEN_API int polygen_is_locked(int purpose)
{
  return __atomic_load_n(&polygen_world.lock, __ATOMIC_RELAXED) == purpose;
}

POLYGEN_API void polygen_unlock(void) { __atomic_store_n(&polygen_world.lock, polygen_unlocked, __ATOMIC_RELEASE); }
