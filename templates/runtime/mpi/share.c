#pragma once
#include "messages.c"

/* Merges what the ranks' shares of a nest leave behind. Each rank has to see the floating-point flags and the errno of
 * the whole nest, and the partial results of a reduction. */

static struct {
  long flags[4]; /* An fexcept_t. */
  int error;
} polygen_saved_exceptions;

/* Save and clear the flags and errno from before the nest, which the other ranks must not get. */
POLYGEN_API void polygen_begin_share(void)
{
  polygen_saved_exceptions.error = *polygen_c___errno_location();
  if (polygen_c_fegetexceptflag)
    polygen_c_fegetexceptflag(polygen_saved_exceptions.flags, -1);
  polygen_restore_exceptions(0);
}

/* Finish a spread nest, and give every rank the flags and errno of all shares. */
POLYGEN_API void polygen_end_share(void)
{
  int *const error = polygen_c___errno_location();
  const int domain_error = 33, range_error = 34;
  int local[] = {(int)polygen_get_exceptions(), *error == domain_error, *error == range_error}, all[3];
  MPI_Request request;
  MPI_Iallreduce(local, all, 3, MPI_INT, MPI_BOR, polygen_world.comm, &request);
  polygen_await(&request);
  polygen_end();
  if (polygen_c_fesetexceptflag)
    polygen_c_fesetexceptflag(polygen_saved_exceptions.flags, ~local[0]);
  const int missing = all[0] & ~(int)polygen_get_exceptions();
  if (polygen_c_feraiseexcept && missing)
    polygen_c_feraiseexcept(missing);
  *error = all[1] ? domain_error : all[2] ? range_error : polygen_saved_exceptions.error;
}

/* Give every rank the partial results of all. */
POLYGEN_API void polygen_all_gather(const void *local, void *all, int bytes)
{
  MPI_Request request;
  MPI_Iallgather(local, bytes, MPI_BYTE, all, bytes, MPI_BYTE, polygen_world.comm, &request);
  polygen_await(&request);
}
