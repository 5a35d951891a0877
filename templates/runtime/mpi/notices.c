#pragma once
#include "transfers.c"

/* Notices, for a block whose index sets differ between ranks: each sender tells its receivers what it sends. A notice
 * holds a peer, the number of the transfer, and the values of its generators. */

static struct {
  long *sent, count, room; /* In numbers. */
  long *received, next;
  long *starts; /* Where those from each rank start, and then where the last ones end. */
} polygen_block_notices;

POLYGEN_API void polygen_block_notify(int width, const long *notice)
{
  polygen_block_notices.sent = polygen_reserve(polygen_block_notices.sent, &polygen_block_notices.room,
      polygen_block_notices.count + width, sizeof(long));
  __builtin_memcpy(polygen_block_notices.sent + polygen_block_notices.count, notice, width * sizeof(long));
  polygen_block_notices.count += width;
}

POLYGEN_API void polygen_block_deliver_notices(int width)
{
  const int ranks = polygen_world.ranks;
  long *const to = polygen_block_zeros((4 * ranks + 1) * sizeof(long));
  long *const from = to + ranks, *const ends = from + ranks, *const starts = ends + ranks;
  long *const sorted = polygen_block_scratch(polygen_block_notices.count * sizeof(long));
  MPI_Request request;
  for (long k = 0; k < polygen_block_notices.count; k += width)
    to[polygen_block_notices.sent[k]] += width;
  for (int peer = 1; peer < ranks; peer++)
    ends[peer] = ends[peer - 1] + to[peer - 1];
  for (long k = 0; k < polygen_block_notices.count; k += width) {
    long *const end = &ends[polygen_block_notices.sent[k]];
    __builtin_memcpy(sorted + *end, polygen_block_notices.sent + k, width * sizeof(long));
    sorted[*end] = polygen_rank();
    *end += width;
  }
  MPI_Ialltoall(to, 1, MPI_LONG, from, 1, MPI_LONG, polygen_world.comm, &request);
  polygen_await(&request);
  for (int peer = 0; peer < ranks; peer++)
    starts[peer + 1] = starts[peer] + from[peer];
  polygen_block_notices.received = polygen_block_scratch(starts[ranks] * sizeof(long));
  polygen_block_notices.starts = starts;
  polygen_block_notices.next = polygen_block_notices.count = 0;
  for (int peer = 0; peer < ranks; peer++) {
    polygen_append(sorted + ends[peer] - to[peer], to[peer] * sizeof(long));
    polygen_send(peer);
    polygen_append(polygen_block_notices.received + starts[peer], from[peer] * sizeof(long));
    polygen_expect(peer);
  }
  polygen_wait();
}

/* Stop unless `peer`, which this rank's variables make a sender in a transfer, has sent a notice of it. */
POLYGEN_API void polygen_block_require_notice(int width, long peer, long transfer)
{
  for (long k = polygen_block_notices.starts[peer]; k < polygen_block_notices.starts[peer + 1]; k += width)
    if (polygen_block_notices.received[k + 1] == transfer)
      return;
  polygen_stop("this rank names rank %ld as a sender, which by its own variables sends nothing here; "
      "write the transfer as its sender sees it", peer);
}

POLYGEN_API const long *polygen_block_next_notice(int width)
{
  const long next = polygen_block_notices.next;
  polygen_block_notices.next += width;
  return next < polygen_block_notices.starts[polygen_world.ranks] ? polygen_block_notices.received + next : 0;
}
