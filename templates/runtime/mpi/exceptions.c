#pragma once
#include "libc.h"

/* Saves and restores the floating-point flags and errno, which MPI and the runtime's own arithmetic change. */

/* Return the flags in the low half, and errno in the high half. */
POLYGEN_API long polygen_get_exceptions(void)
{
  const unsigned flags = polygen_c_fetestexcept ? polygen_c_fetestexcept(-1) : 0;
  return (long)((unsigned long)*polygen_c___errno_location() << 32 | flags);
}

/* Go back to the flags and errno that `get_exceptions` returned. */
POLYGEN_API void polygen_restore_exceptions(long exceptions)
{
  const int added = (int)(polygen_get_exceptions() & ~exceptions);
  if (polygen_c_feclearexcept && added)
    polygen_c_feclearexcept(added);
  *polygen_c___errno_location() = exceptions >> 32;
}
