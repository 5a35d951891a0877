#pragma once
#include "checksum.c"
#include "settings.h"
#include "types.h"

/* Chooses a grid of ranks, and cuts a box into a block for each. */

/* Read the grid that the user asked for, if any, with 0 where any number will do. Axes that a box lacks go into its
 * first. */
static int polygen_given_grid(int axes, long *parts)
{
  const char *text = polygen_c_getenv("POLYGEN_GRID");
  text = text && *text ? text : polygen_settings.grid;
  if (!*text)
    return 0;
  parts[0] = parts[1] = parts[2] = 1;
  for (int axis = 0;; axis++, text++) {
    const char *const start = text;
    long number = 0;
    while (*text >= '0' && *text <= '9' && text < start + 7)
      number = 10 * number + *text++ - '0';
    if (text == start || axis > 2 || (*text && *text != 'x'))
      polygen_fail("POLYGEN_GRID is not a grid like 4x2, with up to three axes");
    parts[axis < axes ? axis : 0] *= number;
    if (!*text)
      return 1;
  }
}

/* Add the given grid to the checksum. Ranks with different grids would cut a nest in different ways. */
POLYGEN_API void polygen_check_grid(void)
{
  long parts[3] = {0, 0, 0};
  polygen_given_grid(3, parts);
  polygen_check_value(parts, sizeof parts);
}

/* Choose the ranks along up to three axes, so that the largest block and the cost of its faces add up to least. */
POLYGEN_API void polygen_factor(int ranks, int axes, const long *extents, const double *face_costs, int *parts)
{
  static int has_warned;
  long given[3] = {0, 0, 0};
  double least = -1;
  for (int obeys = ranks > 1 && polygen_given_grid(axes, given); least < 0; obeys = 0) {
    for (int a = ranks; a >= (axes > 1 ? 1 : ranks); a--)
      for (int b = ranks % a ? 0 : ranks / a; b >= (axes > 2 ? 1 : ranks / a); b--) {
        const int tried[3] = {a, b, ranks / a / b};
        double volume = 1, faces = 0;
        int fits = a * b * tried[2] == ranks;
        for (int k = 0; fits && k < axes; k++) {
          const long side = polygen_max(1, (extents[k] + tried[k] - 1) / tried[k]);
          fits = !obeys || !given[k] || given[k] == tried[k];
          volume *= side;
          faces += face_costs[k] * polygen_min(tried[k] - 1, 2) / 2 / side;
        }
        if (fits && (least < 0 || volume * (1 + faces) < least)) {
          least = volume * (1 + faces);
          __builtin_memcpy(parts, tried, axes * sizeof *parts);
        }
      }
    if (least < 0 && !polygen_world.rank && !has_warned++)
      polygen_c_dprintf(2, "polygen: warning: the grid that was given does not fit %d ranks, so another is used\n",
          ranks);
  }
}

/* Return the fraction of the length in which the first `share` of the work lies. `weights` sample the work at 64
 * places. */
static double polygen_weighted_cut(const double *weights, double share)
{
  double total = 0, before = 0;
  for (int k = 0; k < 64; k++)
    total += weights[k];
  for (int k = 0; k < 64; before += weights[k++])
    if (before + weights[k] > share * total)
      return (k + (share * total - before) / weights[k]) / 64;
  return share;
}

/* Cut a box where `frame` would be cut: evenly, or along the first axis by `weights`. */
POLYGEN_API struct polygen_layout *polygen_cut(int ranks, int axes, const int *parts,
    struct polygen_box all, struct polygen_box frame, const double *weights, long unit)
{
  struct polygen_layout *layout = polygen_resize(0, sizeof *layout + ranks * sizeof *layout->boxes);
  *layout = (struct polygen_layout){.axes = axes, .ranks = ranks, .unit = unit, .all = all};
  __builtin_memcpy(layout->parts, parts, axes * sizeof *parts);
  for (int rank = 0; rank < ranks; rank++)
    for (int k = axes - 1, rest = rank; k >= 0; rest /= parts[k--]) {
      const long length = frame.last[k] - frame.first[k] + 1;
      long cuts[2];
      for (int side = 0; side < 2; side++) {
        const int part = rest % parts[k] + side;
        long cut = length / parts[k] * part + length % parts[k] * part / parts[k];
        if (weights && !k)
          cut = length * polygen_weighted_cut(weights, (double)part / parts[k]);
        cut = polygen_floor_div(frame.first[k] + cut + unit / 2, unit) * unit;
        cut = polygen_min(polygen_max(cut, all.first[k]), all.last[k] + 1);
        cuts[side] = !part ? all.first[k] : part == parts[k] ? all.last[k] + 1 : cut;
      }
      layout->boxes[rank].first[k] = cuts[0];
      layout->boxes[rank].last[k] = cuts[1] - 1;
    }
  layout->local = layout->boxes[ranks > 1 ? polygen_world.rank : 0];
  return layout;
}

/* Choose a grid for a box, and cut the box by it. */
POLYGEN_API struct polygen_layout *polygen_lay_out(int ranks, int axes, struct polygen_box all,
    const double *face_costs, const double *weights, long unit)
{
  long extents[3];
  int parts[3];
  for (int k = 0; k < axes; k++)
    extents[k] = all.last[k] - all.first[k] + 1;
  polygen_factor(ranks, axes, extents, face_costs, parts);
  return polygen_cut(ranks, axes, parts, all, all, weights, extents[0] >= 4 * unit ? unit : 1);
}
