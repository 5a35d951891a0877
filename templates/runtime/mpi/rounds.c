#pragma once
#include "world.c"

/* The two all-reduces of a handshake (see handshake.c). A rank that ends begins a last one, and withdraws from it. */

/* The words of the two rounds, which are reduced to their maxima. What is compared comes with its complement. */
enum {
  polygen_at_place = 0,
  polygen_at_sizes = 2,
  polygen_at_mode = 4,
  polygen_at_unsafe = 6,
  polygen_at_ended,
  polygen_at_failed, /* A rank that has exited with a status, times 256, plus that status. */
  polygen_at_reporter, /* Picks the one rank that prints. */
  polygen_at_input, /* The second round starts here. */
  polygen_at_withdrawn = 12,
  polygen_words
};

/* Files that different releases have translated share this, so its symbol and layout are fixed. */
POLYGEN_WEAK struct {
  long count, local[polygen_words], all[polygen_words];
  MPI_Request rounds[2];
  int is_over;
} polygen_handshakes __asm__("__polygen_mpi_offers");

POLYGEN_API void polygen_post_round(int round)
{
  const int first = round ? polygen_at_input : 0, end = round ? polygen_words : polygen_at_input;
  polygen_handshakes.count += !round;
  MPI_Iallreduce(polygen_handshakes.local + first, polygen_handshakes.all + first, end - first, MPI_LONG, MPI_MAX,
      polygen_world.handshakes, &polygen_handshakes.rounds[round]);
}

/* Post the second round with a withdrawal. It is left open, for the others to complete when they come. */
POLYGEN_API void polygen_withdraw(void)
{
  polygen_handshakes.local[polygen_at_withdrawn] = polygen_handshakes.is_over = 1;
  polygen_post_round(1);
}

POLYGEN_API void polygen_decline_handshakes(void)
{
  if (polygen_handshakes.is_over)
    return;
  __builtin_memset(polygen_handshakes.local, 0, sizeof polygen_handshakes.local);
  polygen_handshakes.local[polygen_at_ended] = polygen_world.rank + 1;
  polygen_handshakes.local[polygen_at_failed] = polygen_world.status
      ? polygen_world.rank * 256L + polygen_world.status : 0;
  polygen_post_round(0);
  polygen_withdraw();
}
