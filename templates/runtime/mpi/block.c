#pragma once
#include "sync.c"

/* Checks what the ranks must agree on at a @communicate block, or at a pipeline of them. */

/* Check the extents that a block gives its grid, and return whether the grid has all ranks. */
POLYGEN_API int polygen_block_use_grid(int axes, const long *extents)
{
  long size = 1;
  for (int axis = 0; axis < axes; axis++) {
    if (extents[axis] < 1)
      polygen_stop("the grid cannot have an extent of %ld", extents[axis]);
    size *= polygen_min(extents[axis], 1L << 31);
    if (size > polygen_world.ranks)
      polygen_stop("the grid needs at least %ld ranks, and there are %d", size, polygen_world.ranks);
  }
  return size == polygen_world.ranks;
}

/* `digests` are those of the values that decide the index sets, the slices' lengths and the grid. Returns 1 if the
 * ranks differ in the first, plus 2 if in the second. Four other numbers in `highest` become their maxima. */
POLYGEN_API int polygen_block_check_uniformity(const long *digests, long *highest)
{
  const int differences = polygen_check_uniformity(digests, highest);
  if (differences & 4)
    polygen_stop("the ranks give the grid different extents");
  return differences;
}

/* `span` is whether this rank may not run the strips, the ends of what it would cut into them, and its work. Returns
 * -1 unless all may, and agree on the index sets. Otherwise `span` is then that of all ranks together. */
POLYGEN_API int polygen_block_plan_strips(const long *digests, long *span)
{
  span[1] = -span[1]; /* for its minimum */
  const int differences = polygen_block_check_uniformity(digests, span);
  span[1] = -span[1];
  return span[0] || differences & 1 || span[1] > span[2] ? -1 : differences;
}
