#pragma once
#include "inline.h"

/* Ranges of subscripts, to be shown disjoint. One pass does that if they ascend or descend. Otherwise a second one
   marks each subscript in a table of bits. */
struct polygen_ranges { long least, greatest; unsigned long count, *marks; int is_mixed, has_repeats; };

POLYGEN_INLINE struct polygen_ranges polygen_no_ranges(void)
{
  const struct polygen_ranges none = {__LONG_MAX__, -__LONG_MAX__, 0, 0, 0, 0};
  return none;
}
POLYGEN_INLINE void polygen_note_range(struct polygen_ranges *seen, long low, long high)
{
  if (low > high)
    return;
  seen->is_mixed |= (low <= seen->greatest) & (high >= seen->least);
  seen->least = low < seen->least ? low : seen->least;
  seen->greatest = high > seen->greatest ? high : seen->greatest;
  seen->count += (unsigned long)high - (unsigned long)low + 1;
}
/* More subscripts than places must repeat. A table far larger than their number would take longer than the loops. */
POLYGEN_INLINE int polygen_needs_marks(struct polygen_ranges *seen)
{
  const unsigned long spread = (unsigned long)seen->greatest - (unsigned long)seen->least;
  if (seen->is_mixed && seen->count - 1 <= spread && spread / 512 <= seen->count)
    seen->marks = (unsigned long *)__builtin_calloc(spread / 64 + 1, sizeof *seen->marks);
  seen->has_repeats = seen->is_mixed && !seen->marks;
  return seen->marks != 0;
}
POLYGEN_INLINE void polygen_mark_range(struct polygen_ranges *seen, long low, long high)
{
  for (; low <= high && !seen->has_repeats; low++) {
    const unsigned long at = (unsigned long)low - (unsigned long)seen->least, bit = 1UL << at % 64;
    seen->has_repeats = (seen->marks[at / 64] & bit) != 0;
    seen->marks[at / 64] |= bit;
  }
}
POLYGEN_INLINE int polygen_are_distinct(struct polygen_ranges *seen)
{
  __builtin_free(seen->marks);
  return !seen->has_repeats;
}
