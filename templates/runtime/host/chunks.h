#pragma once
#include "bounds.h"
#include "inline.h"

/* A parallel loop from `low` to `high`, in tiles of `tile` values. Starting on a tile takes as long as `overhead`
   values. It can be cut at multiples of `grain`, down to the `shortest` length, and is cut into `parts` of whole `unit`s. */
struct polygen_axis { long low, high, tile, grain, overhead, shortest, unit, parts, stride; };
enum { polygen_evenly, polygen_by_tiles, polygen_finely };

POLYGEN_INLINE long polygen_units(const struct polygen_axis *axis, long unit)
{
  return polygen_max(1, polygen_floor_div(axis->high, unit) - polygen_floor_div(axis->low, unit) + 1);
}

/* Cut an axis into equal parts for some threads, between tiles if that is as good. Returns the time of the longest. */
static __attribute__((__cold__)) unsigned long polygen_cut_axis(struct polygen_axis *axis, long threads)
{
  const long tiles = polygen_units(axis, axis->tile), grains = polygen_units(axis, axis->grain);
  const long length = polygen_max(1, axis->high - axis->low + 1);
  const long most = polygen_min(threads, polygen_max(1, length / axis->shortest)), each = (tiles + most - 1) / most;
  const long fine = polygen_min(length, (grains + most - 1) / most * axis->grain);
  const long by_tiles = polygen_min(length, each * axis->tile) + each * axis->overhead;
  const long by_grains = fine + polygen_min(tiles, fine / axis->tile + 2) * axis->overhead;
  const int is_whole = by_tiles <= by_grains && axis->tile % axis->grain == 0;
  axis->unit = is_whole ? axis->tile : axis->grain;
  axis->parts = polygen_min(most, is_whole ? tiles : grains);
  return (unsigned long)(is_whole ? by_tiles : by_grains);
}

/* Cut at most one chunk for each thread, and return the time of the longest. Later axes must gain 3% to be cut. */
static __attribute__((__cold__)) unsigned long polygen_cut_evenly(struct polygen_axis *axes, int rank, long threads)
{
  unsigned long least = -1ul, rest = 1, time;
  long best = threads;
  if (rank == 1)
    return polygen_cut_axis(axes, threads);
  for (int k = 1; k < rank; k++)
    rest *= polygen_cut_axis(axes + k, 1);
  for (long most = threads; most; most = threads / (threads / most + 1)) {
    time = polygen_cut_axis(axes, most);
    time *= axes->parts > threads / 2 ? rest : polygen_cut_evenly(axes + 1, rank - 1, threads / axes->parts);
    if (time + time / 32 < least)
      best = most, least = time;
    if (least - least / 16 <= (unsigned long)(axes->high - axes->low + 1) * rest / (unsigned long)threads)
      break;
  }
  time = polygen_cut_axis(axes, best);
  return time * polygen_cut_evenly(axes + 1, rank - 1, threads / axes->parts);
}

/* Halve tiles until there are `wanted` chunks, or join them where there are twice as many. Past the `needed` chunks,
   the overhead must stay below an eighth. */
static __attribute__((__cold__)) void polygen_cut_finely(struct polygen_axis *axes, int rank, long needed, long wanted)
{
  for (int k = 0; k < rank; k++)
    axes[k].unit = (axes[k].tile + axes[k].grain - 1) / axes[k].grain * axes[k].grain;
  for (;;) {
    struct polygen_axis *next = 0;
    long chunks = 1;
    for (struct polygen_axis *axis = axes; axis < axes + rank; axis++) {
      axis->parts = polygen_min(polygen_units(axis, axis->unit), (2 * wanted + chunks - 1) / chunks);
      chunks *= axis->parts;
      if (axis->unit > axis->grain && axis->unit >= 2 * axis->shortest
          && (!next || axis->unit * next->overhead > next->unit * axis->overhead))
        next = axis;
    }
    if (!next || chunks >= wanted || (chunks >= needed && next->unit < 16 * next->overhead))
      return;
    next->unit = (next->unit / next->grain + 1) / 2 * next->grain;
  }
}

/* The functions above are `cold` so that they compile quickly. This one keeps that from spreading to the loops. */
static __attribute__((__noinline__)) long polygen_cut_for_team(struct polygen_axis *axes, int rank, int how, long threads, long most)
{
  enum { rounds = 16, needed_rounds = 4, rounds_of_tiles = 6 };
  long tiles = 1, chunks = 1;
  for (int k = 0; k < rank && how == polygen_by_tiles; k++)
    tiles = polygen_min(tiles * polygen_units(axes + k, axes[k].tile), rounds * threads);
  if (how == polygen_finely)
    polygen_cut_finely(axes, rank, needed_rounds * threads, polygen_max(threads, polygen_min(most, rounds * threads)));
  else if (tiles >= rounds_of_tiles * threads)
    polygen_cut_finely(axes, rank, 1, tiles);
  else
    polygen_cut_evenly(axes, rank, threads);
  for (int k = 0; k < rank; k++)
    axes[k].stride = chunks, chunks *= axes[k].parts;
  return chunks;
}

/* Cut a band into chunks, and return how many. Threads need the `least` work, and a chunk an eighth of it.
   Nothing here rounds, since that would raise a floating-point flag. */
POLYGEN_INLINE long polygen_cut(struct polygen_axis *axes, int rank, int how, long threads, double work, long least)
{
  if (threads < 2 || work < (double)least)
    return 1;
  return polygen_cut_for_team(axes, rank, how, threads, least && work < 1e15 ? 8 * (long)work / least : __LONG_MAX__);
}

/* Where a part starts: at the unit nearest to an even split, unless some part would then get more units than need be. */
static __attribute__((__noinline__)) long polygen_start_of(const struct polygen_axis *axis, long part)
{
  const long parts = axis->parts, unit = axis->unit, units = polygen_units(axis, unit), each = (units + parts - 1) / parts;
  const long first = polygen_floor_div(axis->low, unit), even = axis->low + (axis->high - axis->low + 1) * part / parts;
  const long nearest = polygen_floor_div(even + unit / 2, unit) - first;
  return (first + polygen_max(units - (parts - part) * each, polygen_min(nearest, part * each))) * unit;
}

/* The first value of a chunk along an axis, or with `next` = 1 that of its neighbour. The outer chunks have no end, so
   every value is in one chunk whatever `low` and `high` are. */
POLYGEN_INLINE long polygen_edge(const struct polygen_axis *axis, long chunk, int next)
{
  const long far = __LONG_MAX__ - (__LONG_MAX__ >> 20);
  const long part = (axis->parts > 1 ? chunk / axis->stride % axis->parts : 0) + next;
  return part == 0 ? -far : part >= axis->parts ? far : polygen_start_of(axis, part);
}
