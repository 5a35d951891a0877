#pragma once
#include "hash.c"
#include "start.c"

/* Enters a sync point (see waiting.c), and checks that values are the same on all ranks there. */

/* Take the lock and enter a sync point. `number` identifies it, and ends in the seven digits of its line. */
POLYGEN_API void polygen_begin_sync(const char *where, const char *kind, long number, int timeout)
{
  const char *why = 0;
#ifdef _OPENMP
  if (polygen_c_omp_in_parallel())
    why = "it is inside an OpenMP parallel region";
#endif
  if (why || (why = polygen_claim(1)))
    polygen_fail("%s: %s, but this %s needs all ranks", where, why, kind);
  polygen_sync.where = where;
  polygen_sync.kind = kind;
  polygen_sync.timeout = timeout;
  polygen_join_late();
  polygen_sync.history[++polygen_sync.count % 4096] = number;
}

/* Stop unless all ranks are at this sync point. Returns a bit for each of three digests that differs between them. Four
 * other numbers in `highest` become their maxima. */
POLYGEN_API int polygen_check_uniformity(const long *digests, long *highest)
{
  const long point[] = {polygen_sync.count, polygen_sync.history[polygen_sync.count % 4096]};
  long local[12] = {digests[0], digests[1], digests[2], polygen_hash(0, point, sizeof point)}, all[12];
  MPI_Request request;
  for (int k = 0; k < 4; k++) {
    local[4 + k] = ~local[k];
    local[8 + k] = highest ? highest[k] : 0;
  }
  MPI_Iallreduce(local, all, 12, MPI_LONG, MPI_MAX, polygen_world.checks, &request);
  polygen_await(&request);
  if (all[3] != ~all[7])
    polygen_stop("the ranks did not all come to this %s together", polygen_sync.kind);
  polygen_sync.timeout = 0;
  for (int k = 0; k < 4 && highest; k++)
    highest[k] = all[8 + k];
  return (all[0] != ~all[4]) + 2 * (all[1] != ~all[5]) + 4 * (all[2] != ~all[6]);
}
