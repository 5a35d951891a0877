#pragma once
#include "transfers.c"

/* Transfers that match an MPI collective. Each function moves the pieces of one route, and stages what arrives. */

/* Convert to int, in which MPI counts. */
static int polygen_block_to_int(long count)
{
  if (count >> 31)
    polygen_stop("a collective cannot move %ld bytes or elements at once", count);
  return count;
}

/* Return the bytes for each rank, followed by each rank's offset. This rank has `local`, unless that is negative. */
static int *polygen_block_layout(struct polygen_block_pieces pieces, long local)
{
  const int ranks = polygen_world.ranks;
  int *const counts = polygen_block_zeros(2 * ranks * sizeof(int));
  for (long k = 0; k < pieces.count; k++)
    counts[pieces.all[k].peer] = polygen_block_to_int(counts[pieces.all[k].peer] + pieces.all[k].bytes);
  if (local >= 0)
    counts[polygen_rank()] = polygen_block_to_int(local);
  for (int peer = 1; peer < ranks; peer++)
    counts[ranks + peer] = polygen_block_to_int((long)counts[ranks + peer - 1] + counts[peer - 1]);
  return counts;
}

/* Allocate a buffer of that layout, in which these targets find their values. */
static char *polygen_block_inbox(struct polygen_block_pieces rest, const int *counts)
{
  const int ranks = polygen_world.ranks;
  char *const buffer = polygen_block_scratch((long)counts[ranks - 1] + counts[2 * ranks - 1]);
  for (struct polygen_block_pieces pieces; polygen_block_next_peer(&rest, &pieces);)
    polygen_block_stage(pieces, buffer + counts[ranks + pieces.all->peer]);
  return buffer;
}

POLYGEN_API void polygen_block_route_broadcast(int route, int root)
{
  const struct polygen_block_pieces sources = polygen_block_on_route(polygen_block_lists.sources, route);
  const struct polygen_block_pieces targets = polygen_block_on_route(polygen_block_lists.targets, route);
  const int is_root = root == polygen_rank();
  const long bytes = polygen_block_bytes_of(is_root ? sources : targets);
  char *const buffer = is_root ? polygen_block_pack(sources) : polygen_block_scratch(bytes);
  polygen_append(polygen_block_stage(targets, buffer), bytes);
  polygen_broadcast(root);
}

/* Gather at the root, or scatter from it. If it is negative, every rank does so. */
POLYGEN_API void polygen_block_route_copy(int route, int root, int gathers)
{
  const struct polygen_block_pieces sources = polygen_block_on_route(polygen_block_lists.sources, route);
  const struct polygen_block_pieces targets = polygen_block_on_route(polygen_block_lists.targets, route);
  const long bytes = polygen_block_bytes_of(sources), ranks = polygen_world.ranks;
  const int *const to = polygen_block_layout(sources, -1);
  const int *const from = polygen_block_layout(targets, gathers ? bytes : -1);
  char *const out = polygen_block_pack(sources), *const in = polygen_block_inbox(targets, from);
  MPI_Request request;
  if (gathers && root < 0)
    MPI_Iallgatherv(out, bytes, MPI_BYTE, in, from, from + ranks, MPI_BYTE, polygen_world.comm, &request);
  else if (gathers)
    MPI_Igatherv(out, bytes, MPI_BYTE, in, from, from + ranks, MPI_BYTE, root, polygen_world.comm, &request);
  else if (root < 0)
    MPI_Ialltoallv(out, to, to + ranks, MPI_BYTE, in, from, from + ranks, MPI_BYTE, polygen_world.comm, &request);
  else
    MPI_Iscatterv(out, to, to + ranks, MPI_BYTE, in, from[root], MPI_BYTE, root, polygen_world.comm, &request);
  polygen_await(&request);
}

/* Reduce at the root, or at all ranks if it is negative. The operation and the type are named as in the program. */
POLYGEN_API void polygen_block_route_reduce(int route, int root, const char *operation, const char *type)
{
  const struct { const char *name; MPI_Op op; } operations[] = {
    {"sum", MPI_SUM}, {"prod", MPI_PROD}, {"min", MPI_MIN}, {"max", MPI_MAX}};
  const struct { const char *name; MPI_Datatype type; } types[] = {
    {"double", MPI_DOUBLE}, {"float", MPI_FLOAT}, {"long double", MPI_LONG_DOUBLE}, {"int", MPI_INT},
    {"long", MPI_LONG}, {"long long", MPI_LONG_LONG}, {"short", MPI_SHORT}, {"signed char", MPI_SIGNED_CHAR},
    {"unsigned char", MPI_UNSIGNED_CHAR}, {"unsigned short", MPI_UNSIGNED_SHORT}, {"unsigned int", MPI_UNSIGNED},
    {"unsigned long", MPI_UNSIGNED_LONG}, {"unsigned long long", MPI_UNSIGNED_LONG_LONG},
    {"float _Complex", MPI_C_FLOAT_COMPLEX}, {"double _Complex", MPI_C_DOUBLE_COMPLEX},
    {"long double _Complex", MPI_C_LONG_DOUBLE_COMPLEX}};
  const struct polygen_block_pieces sources = polygen_block_on_route(polygen_block_lists.sources, route);
  const struct polygen_block_pieces targets = polygen_block_on_route(polygen_block_lists.targets, route);
  const long bytes = polygen_block_bytes_of(sources);
  char *const out = polygen_block_pack(sources);
  char *const in = polygen_block_stage(targets, polygen_block_scratch(bytes));
  int k = 0, t = 0, size;
  MPI_Request request;
  while (__builtin_strcmp(operations[k].name, operation))
    k++;
  while (__builtin_strcmp(types[t].name, type))
    t++;
  MPI_Type_size(types[t].type, &size);
  const int count = polygen_block_to_int(bytes / size);
  if (root < 0)
    MPI_Iallreduce(out, in, count, types[t].type, operations[k].op, polygen_world.comm, &request);
  else
    MPI_Ireduce(out, in, count, types[t].type, operations[k].op, root, polygen_world.comm, &request);
  polygen_await(&request);
}
