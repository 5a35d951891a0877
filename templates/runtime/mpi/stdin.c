#pragma once
#include "world.c"

/* Forwards stdin, which a launcher gives to rank 0 alone. Where polygen starts MPI, a thread on each rank passes it
 * down a binary tree of the ranks, and into a pipe that replaces file 0. An empty message marks the end. */

POLYGEN_WEAK struct {
  int is_forwarded, is_over;
  int source; /* Rank 0's real stdin. */
  int ends[2]; /* Of the pipe. The reading end is kept open, so that no write raises SIGPIPE. */
  char *backlog; /* What has come, and does not fit in the pipe yet. */
  long first, last, room;
  MPI_Request sends[2];
  char packet[1 << 16];
} polygen_input;

static int polygen_is_ready(int file, int for_writing)
{
  struct { int file; short wanted, found; } query = {file, for_writing ? 4 : 1, 0}; /* POLLOUT or POLLIN */
  return polygen_c_poll(&query, 1, 0) > 0;
}

static void polygen_close_pipe(void)
{
  if (polygen_input.ends[1] >= 0)
    polygen_c_close(polygen_input.ends[1]);
  polygen_input.ends[1] = -1;
}

/* Fill the packet. Returns its length, or -1 if there is nothing now. */
static int polygen_fetch_input(int reads_ahead)
{
  MPI_Status status;
  int has_message, bytes;
  if (!polygen_world.rank) {
    if (polygen_input.source < 0)
      return 0;
    if ((polygen_input.first < polygen_input.last && !reads_ahead) || !polygen_is_ready(polygen_input.source, 0))
      return -1;
    return polygen_max(0, polygen_c_read(polygen_input.source, polygen_input.packet, sizeof polygen_input.packet));
  }
  MPI_Iprobe((polygen_world.rank - 1) / 2, polygen_input_tag, polygen_world.control, &has_message, &status);
  if (!has_message)
    return -1;
  MPI_Recv(polygen_input.packet, sizeof polygen_input.packet, MPI_BYTE, status.MPI_SOURCE,
      polygen_input_tag, polygen_world.control, &status);
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  return bytes;
}

/* Do what needs no waiting, with the lock held, and return whether there was any. Rank 0 reads no faster than its
 * program does, unless it `reads_ahead` for another rank that may need more. */
POLYGEN_API int polygen_move_input(int reads_ahead)
{
  if (!polygen_input.is_forwarded)
    return 0;
  const int may_fetch = polygen_test(2, polygen_input.sends) && !polygen_input.is_over;
  const int bytes = may_fetch ? polygen_fetch_input(reads_ahead) : -1;
  int has_moved = bytes >= 0;
  for (int k = 0; has_moved && k < 2 && 2 * polygen_world.rank + 1 + k < polygen_world.ranks; k++)
    MPI_Issend(polygen_input.packet, bytes, MPI_BYTE, 2 * polygen_world.rank + 1 + k,
        polygen_input_tag, polygen_world.control, &polygen_input.sends[k]);
  polygen_input.is_over |= !bytes;
  if (bytes > 0 && !polygen_world.has_ended) {
    polygen_input.backlog = polygen_reserve(polygen_input.backlog, &polygen_input.room, polygen_input.last + bytes, 1);
    __builtin_memcpy(polygen_input.backlog + polygen_input.last, polygen_input.packet, bytes);
    polygen_input.last += bytes;
  }
  while (polygen_input.first < polygen_input.last && polygen_is_ready(polygen_input.ends[1], 1)) {
    /* A pipe that is ready has room for a page. */
    const long part = polygen_min(polygen_input.last - polygen_input.first, 4096);
    const long written = polygen_c_write(polygen_input.ends[1], polygen_input.backlog + polygen_input.first, part);
    polygen_input.first = written < 0 ? polygen_input.last : polygen_input.first + written;
    has_moved = 1;
  }
  if (polygen_input.first == polygen_input.last)
    polygen_input.first = polygen_input.last = 0;
  if (polygen_input.is_over && !polygen_input.last)
    polygen_close_pipe();
  return has_moved;
}

POLYGEN_API int polygen_input_is_done(void)
{
  return !polygen_input.is_forwarded || (polygen_test(2, polygen_input.sends) && polygen_input.is_over);
}

static void *polygen_input_thread(void *unused)
{
  for (int quiet = 0, is_done = 0; !is_done && !polygen_is_locked(polygen_held_for_exit); quiet += quiet < 1000) {
    if (polygen_try_lock(polygen_held_for_input)) {
      quiet *= !polygen_move_input(0);
      is_done = polygen_input_is_done() && polygen_input.ends[1] < 0;
      polygen_unlock();
    }
    polygen_sleep((quiet + 49) / 50);
  }
  return unused;
}

/* What ranks compare to see that each has the input already: the length of a file, or -1 for a stream. */
POLYGEN_API long polygen_input_length(void)
{
  const long offset = polygen_c_lseek(0, 0, 1), length = offset < 0 ? -1 : polygen_c_lseek(0, 0, 2);
  if (offset >= 0)
    polygen_c_lseek(0, offset, 0);
  return length;
}

/* A file 0 that was closed before MPI started may be one of MPI's by now, and is left alone. */
POLYGEN_API void polygen_forward_input(int was_open)
{
  unsigned long thread;
  int ends[2];
  if (!polygen_c_pthread_create || polygen_c_pipe(ends))
    polygen_fail("cannot pass stdin on to the other ranks; link with -pthread, or give each a file as stdin");
  for (int k = 0; k < 2; k++) {
    polygen_input.ends[k] = polygen_c_fcntl(ends[k], 1030, 3); /* F_DUPFD_CLOEXEC */
    polygen_input.sends[k] = MPI_REQUEST_NULL;
    polygen_c_close(ends[k]);
  }
  polygen_input.source = was_open ? polygen_c_fcntl(0, 1030, 3) : -1;
  if (was_open)
    polygen_c_dup2(polygen_input.ends[0], 0);
  if (polygen_c___register_atfork) /* A child that kept the writing end would never see the end of the input. */
    polygen_c___register_atfork(0, 0, polygen_close_pipe, 0);
  polygen_input.is_forwarded = 1;
  if (polygen_c_pthread_create(&thread, 0, polygen_input_thread, 0))
    polygen_fail("cannot start the thread that passes stdin on to the other ranks");
}
