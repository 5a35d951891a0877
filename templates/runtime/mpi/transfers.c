#pragma once
#include "hash.c"
#include "messages.c"

/* The transfers of a block. It lists what it sends and receives. All of that is read before any is stored. */

struct polygen_block_piece {
  char *start, *staged; /* What arrives is staged until it can be stored. */
  long bytes, length; /* A piece of no bytes stands for the length of a slice. */
  long order, size; /* Its place in the list, and the bytes of an element. */
  int route, peer, reduction;
  char *seen; /* For each element of a reduction's target, whether it has got a value. */
};

struct polygen_block_pieces {
  struct polygen_block_piece *all;
  long count, room;
};

static struct {
  struct polygen_block_pieces sources, targets, *side;
  struct polygen_block_piece next;
  void **memory; /* What is freed when the block ends. */
  long memory_count, memory_room;
} polygen_block_lists;

/* Allocate memory that is freed when the block ends. */
POLYGEN_API void *polygen_block_scratch(long bytes)
{
  polygen_block_lists.memory = polygen_reserve(polygen_block_lists.memory, &polygen_block_lists.memory_room,
      polygen_block_lists.memory_count + 1, sizeof(void *));
  return polygen_block_lists.memory[polygen_block_lists.memory_count++] = polygen_resize(0, bytes);
}

POLYGEN_API void *polygen_block_zeros(long bytes) { return __builtin_memset(polygen_block_scratch(bytes), 0, bytes); }

/* Start listing what is sent to a peer. Route 0 is for plain messages. */
POLYGEN_API void polygen_block_to(int route, long peer)
{
  polygen_block_lists.side = &polygen_block_lists.sources;
  polygen_block_lists.next = (struct polygen_block_piece){.route = route, .peer = peer};
}

/* Start listing what is received from a peer. Reductions are numbered from 1. */
POLYGEN_API void polygen_block_from(int route, long peer, int reduction, long size)
{
  polygen_block_lists.side = &polygen_block_lists.targets;
  polygen_block_lists.next =
      (struct polygen_block_piece){.route = route, .peer = peer, .reduction = reduction, .size = size};
}

static void polygen_block_list(char *start, long bytes, long length)
{
  struct polygen_block_pieces *side = polygen_block_lists.side;
  struct polygen_block_piece piece = polygen_block_lists.next;
  struct polygen_block_piece *const last = side->count ? &side->all[side->count - 1] : 0;
  if (bytes && last && last->bytes && last->start + last->bytes == start && last->peer == piece.peer &&
      last->route == piece.route && last->reduction == piece.reduction) {
    last->bytes += bytes;
    return;
  }
  side->all = polygen_reserve(side->all, &side->room, side->count + 1, sizeof piece);
  piece.start = start;
  piece.bytes = bytes;
  piece.length = length;
  piece.order = side->count;
  side->all[side->count++] = piece;
}

POLYGEN_API void polygen_block_source(const volatile void *first, long count, long size)
{
  if (count > 0)
    polygen_block_list((char *)first, count * size, 0);
}

POLYGEN_API void polygen_block_target(volatile void *first, long count, long size)
{
  polygen_block_source(first, count, size);
}

POLYGEN_API void polygen_block_computed(const volatile void *value, long size)
{
  polygen_block_source(__builtin_memcpy(polygen_block_scratch(size + 1), (const void *)value, size), 1, size);
}

/* The length of a slice on this side. `other` is that on the other side, unless the two ranks are to compare them. */
POLYGEN_API long polygen_block_length(long local, long other, int compares_shapes)
{
  local = polygen_max(local, 0);
  if (compares_shapes)
    polygen_block_list(0, 0, local + 1);
  else if (local != polygen_max(other, 0))
    polygen_stop("a slice has %ld elements on one side and %ld on the other", local, polygen_max(other, 0));
  return local;
}

static int polygen_block_by_peer(const void *left, const void *right)
{
  const struct polygen_block_piece *a = left, *b = right;
  if (a->route != b->route)
    return a->route - b->route;
  return a->peer != b->peer ? a->peer - b->peer : a->order < b->order ? -1 : 1;
}

static int polygen_block_by_address(const void *left, const void *right)
{
  const struct polygen_block_piece *a = left, *b = right;
  return a->start != b->start ? a->start < b->start ? -1 : 1 : polygen_block_by_peer(left, right);
}

static void polygen_block_sort(struct polygen_block_pieces side, int (*compare)(const void *, const void *))
{
  for (long k = 1; k < side.count; k++)
    if (compare(&side.all[k - 1], &side.all[k]) > 0) {
      polygen_c_qsort(side.all, side.count, sizeof *side.all, compare);
      return;
    }
}

/* The pieces of one route, from a side that `prepare` has sorted. */
POLYGEN_API struct polygen_block_pieces polygen_block_on_route(struct polygen_block_pieces side, int route)
{
  while (side.count && side.all->route < route)
    side.all++, side.count--;
  while (side.count && side.all[side.count - 1].route > route)
    side.count--;
  return side;
}

/* Take the pieces of the first peer off a list, and return whether there are any. */
POLYGEN_API int polygen_block_next_peer(struct polygen_block_pieces *rest, struct polygen_block_pieces *taken)
{
  for (*taken = (struct polygen_block_pieces){rest->all, 0, 0}; rest->count && rest->all->peer == taken->all->peer;)
    rest->all++, rest->count--, taken->count++;
  return taken->count > 0;
}

POLYGEN_API long polygen_block_bytes_of(struct polygen_block_pieces pieces)
{
  long bytes = 0;
  for (long k = 0; k < pieces.count; k++)
    bytes += pieces.all[k].bytes;
  return bytes;
}

POLYGEN_API char *polygen_block_pack(struct polygen_block_pieces pieces)
{
  char *const buffer = polygen_block_scratch(polygen_block_bytes_of(pieces));
  for (long k = 0, done = 0; k < pieces.count; done += pieces.all[k++].bytes)
    if (pieces.all[k].bytes)
      __builtin_memcpy(buffer + done, pieces.all[k].start, pieces.all[k].bytes);
  return buffer;
}

/* Point these targets at their values in a buffer, which may be filled later. */
POLYGEN_API char *polygen_block_stage(struct polygen_block_pieces pieces, char *buffer)
{
  for (long k = 0, done = 0; k < pieces.count; done += pieces.all[k++].bytes)
    pieces.all[k].staged = buffer + done;
  return buffer;
}

static long polygen_block_shape_of(struct polygen_block_pieces pieces)
{
  long digest = 0;
  for (long k = 0; k < pieces.count; k++)
    digest = pieces.all[k].length ? (long)polygen_hash(digest, &pieces.all[k].length, sizeof(long)) | 1 : digest;
  return digest;
}

/* Compare the slices' lengths by a digest ahead of each message, so that no receive is posted with a wrong length. */
static void polygen_block_check_shapes(void)
{
  long *const theirs = polygen_block_scratch(polygen_world.ranks * sizeof(long));
  struct polygen_block_pieces rest, pieces;
  for (rest = polygen_block_lists.sources; polygen_block_next_peer(&rest, &pieces);) {
    const long digest = polygen_block_shape_of(pieces);
    polygen_append(&digest, digest ? sizeof digest : 0);
    polygen_send(pieces.all->peer);
  }
  for (rest = polygen_block_lists.targets; polygen_block_next_peer(&rest, &pieces);) {
    polygen_append(&theirs[pieces.all->peer], polygen_block_shape_of(pieces) ? sizeof *theirs : 0);
    polygen_expect(pieces.all->peer);
  }
  polygen_wait();
  for (rest = polygen_block_lists.targets; polygen_block_next_peer(&rest, &pieces);) {
    const long digest = polygen_block_shape_of(pieces);
    if (digest && digest != theirs[pieces.all->peer])
      polygen_stop("rank %d sends a slice of another shape than this rank receives", pieces.all->peer);
  }
}

/* Stop at a location that gets two values, unless one reduction combines them. Note which targets share elements. */
static void polygen_block_find_overlaps(void)
{
  const struct polygen_block_pieces side = polygen_block_lists.targets;
  polygen_block_sort(side, polygen_block_by_address);
  for (long first = 0, after; first < side.count; first = after) {
    const struct polygen_block_piece *const head = &side.all[first], *furthest = head;
    for (after = first + 1; after < side.count && head->bytes; after++) {
      const struct polygen_block_piece *const piece = &side.all[after];
      if (piece->start >= furthest->start + furthest->bytes)
        break;
      if (!head->reduction || piece->reduction != head->reduction || (piece->start - head->start) % head->size)
        polygen_stop("two values, from ranks %d and %d, are sent to one location and not combined",
            furthest->peer, piece->peer);
      furthest = piece->start + piece->bytes > furthest->start + furthest->bytes ? piece : furthest;
    }
    if (after - first > 1) {
      char *const seen = polygen_block_zeros((furthest->start + furthest->bytes - head->start) / head->size);
      for (long k = first; k < after; k++)
        side.all[k].seen = seen + (side.all[k].start - head->start) / head->size;
    }
  }
}

/* Finish listing: check for overlaps, and sort the pieces by route and peer. */
POLYGEN_API void polygen_block_prepare(int may_overlap)
{
  if (may_overlap)
    polygen_block_find_overlaps();
  polygen_block_sort(polygen_block_lists.sources, polygen_block_by_peer);
  polygen_block_sort(polygen_block_lists.targets, polygen_block_by_peer);
}

/* Send one message to each peer. Then store all that has come, except where it has to be combined. */
POLYGEN_API void polygen_block_exchange(int compares_shapes)
{
  struct polygen_block_pieces rest, pieces;
  char *local = 0;
  if (compares_shapes)
    polygen_block_check_shapes();
  for (rest = polygen_block_on_route(polygen_block_lists.sources, 0); polygen_block_next_peer(&rest, &pieces);) {
    if (pieces.all->peer == polygen_rank()) {
      local = polygen_block_pack(pieces);
      continue;
    }
    for (long k = 0; k < pieces.count; k++)
      polygen_append(pieces.all[k].start, pieces.all[k].bytes);
    polygen_send(pieces.all->peer);
  }
  for (rest = polygen_block_on_route(polygen_block_lists.targets, 0); polygen_block_next_peer(&rest, &pieces);) {
    if (pieces.all->peer == polygen_rank()) {
      polygen_block_stage(pieces, local);
      continue;
    }
    for (struct polygen_block_piece *piece = pieces.all; piece < pieces.all + pieces.count; piece++) {
      piece->staged = piece->seen ? polygen_block_scratch(piece->bytes) : 0;
      polygen_append(piece->seen ? piece->staged : piece->start, piece->bytes);
    }
    polygen_expect(pieces.all->peer);
  }
  polygen_wait();
  for (long k = 0; k < polygen_block_lists.targets.count; k++) {
    const struct polygen_block_piece *const piece = &polygen_block_lists.targets.all[k];
    if (piece->staged && piece->bytes && !piece->seen)
      __builtin_memcpy(piece->start, piece->staged, piece->bytes);
  }
}

/* The next element that a reduction has to combine with another value, which is copied to `value`. An element's
 * first value replaces what it held. `cursor` is a piece and an element of it, both 0 at first. */
POLYGEN_API void *polygen_block_next_term(int reduction, long *cursor, void *value)
{
  for (; cursor[0] < polygen_block_lists.targets.count; cursor[0]++, cursor[1] = 0) {
    const struct polygen_block_piece *const piece = &polygen_block_lists.targets.all[cursor[0]];
    while (piece->seen && piece->reduction == reduction && cursor[1] * piece->size < piece->bytes) {
      const long k = cursor[1]++;
      char *const element = piece->start + k * piece->size;
      __builtin_memcpy(piece->seen[k] ? value : element, piece->staged + k * piece->size, piece->size);
      if (piece->seen[k])
        return element;
      piece->seen[k] = 1;
    }
  }
  return 0;
}

POLYGEN_API void polygen_block_end(void)
{
  while (polygen_block_lists.memory_count)
    polygen_discard(polygen_block_lists.memory[--polygen_block_lists.memory_count]);
  polygen_block_lists.sources.count = polygen_block_lists.targets.count = 0;
}
