#pragma once
#include "grid.c"
#include "sync.c"

/* Distributed arrays, of which each rank stores only its block and the halo that it has needed. */

/* What the program holds in place of a distributed array's memory. The first use gives it its shape. */
struct polygen_array {
  unsigned long seal;
  const char *name; /* at its latest use */
  long bytes, pitches[6]; /* of the whole array, as the program subscripts it */
  struct polygen_layout *owners;
  struct polygen_box kept; /* what this rank owns, and what it has needed besides */
  char *data;
  int is_being_distributed;
  long number; /* Arrays are numbered as the ranks first use them together. */
  unsigned long stores[16][8]; /* A checksum of the stores outside the nests, in parts that threads need not share. */
};

POLYGEN_API void polygen_refuse(const char *name, const char *why)
{
  polygen_fail("the distributed array '%s' %s", name, why);
}

POLYGEN_API void *polygen_calloc(unsigned long count, unsigned long size)
{
  if (!polygen_world.ranks && !polygen_claim(1)) { /* now, since threads may be the first to store to it */
    const long exceptions = polygen_get_exceptions();
    polygen_join_late();
    polygen_release();
    polygen_restore_exceptions(exceptions);
  }
  struct polygen_array *array = polygen_resize(0, sizeof *array);
  *array = (struct polygen_array){.seal = 0x706f6c7967656e21, .bytes = count * size};
  return array;
}

POLYGEN_API void *polygen_malloc(unsigned long bytes) { return polygen_calloc(bytes, 1); }

POLYGEN_API void *polygen_aligned_alloc(unsigned long alignment, unsigned long bytes)
{
  (void)alignment;
  return polygen_calloc(bytes, 1);
}

/* Return the array behind a handle. Stops if another file has passed an ordinary array. */
POLYGEN_API struct polygen_array *polygen_open(const void *handle, const char *name)
{
  unsigned long seal = 0;
  if (handle)
    __builtin_memcpy(&seal, handle, sizeof seal);
  if (seal != 0x706f6c7967656e21)
    polygen_refuse(name, "was not allocated as one");
  return (void *)handle;
}

/* Add to the checksum which array this is, and what the program has stored in it. Only the owner of an element keeps a
 * store, so every rank must have made the same ones. */
POLYGEN_API void polygen_check_array(const void *handle, const char *name)
{
  struct polygen_array *const array = polygen_open(handle, name);
  array->number = array->number ? array->number : ++polygen_sync.arrays;
  unsigned long facts[] = {array->number, array->bytes, 0};
  for (int k = 0; k < 16; k++)
    facts[2] += __atomic_load_n(array->stores[k], __ATOMIC_RELAXED);
  polygen_check_value(facts, sizeof facts);
  for (int k = 0; array->data && k < array->owners->axes; k++)
    polygen_check_value(&array->pitches[k], sizeof *array->pitches);
}

/* Stop unless the ranks agree on a digest of the sizes and on the checksum, since loops on a distributed array cannot
 * run on one rank alone. Returns the number of ranks. The caller has entered a sync point, and added the input. */
POLYGEN_API int polygen_require_uniform(long digest)
{
  const long digests[] = {digest, polygen_floating_point_mode(), polygen_take_checksum()};
  const int differences = polygen_check_uniformity(digests, 0);
  if (differences)
    polygen_stop("%s between ranks in this %s",
        differences & 1   ? "the sizes or subscripts differ"
        : differences & 2 ? "the rounding mode or flush-to-zero differs"
                          : "the input, or what the program has stored in a distributed array, differs",
        polygen_sync.kind);
  return polygen_world.ranks;
}

POLYGEN_API void polygen_free(const void *handle)
{
  struct polygen_array *array = (void *)handle;
  if (array) {
    polygen_discard(array->owners);
    polygen_discard(array->data);
  }
  polygen_discard(array);
}

/* The elements between neighbours along a dimension of a box. Dimension -1 gives the elements in it. */
static long polygen_stride(const struct polygen_box *box, int axes, int dimension)
{
  long elements = 1;
  for (int k = dimension + 1; k < axes; k++)
    elements *= polygen_max(0, box->last[k] - box->first[k] + 1);
  return elements;
}

/* Decide who owns what. Unless a grid is given, rows stay whole, as do short dimensions such as a double buffer's. */
POLYGEN_API void polygen_distribute(struct polygen_array *array, int axes, const long *pitches)
{
  struct polygen_box all = {.first = {0}};
  long extents[3];
  int dimensions[3], count = 0, chosen[3], parts[6];
  for (int k = 0; k < axes; k++) {
    const long bytes = k ? pitches[k - 1] : array->bytes;
    if (pitches[k] <= 0 || (k && bytes % pitches[k]))
      polygen_refuse(array->name, "must have rows that follow each other in the order of its subscripts");
    all.last[k] = (bytes + pitches[k] - 1) / pitches[k] - 1;
    parts[k] = 1;
    if (count < 3 && (all.last[k] >= 4 || (!count && k == axes - 1))) {
      extents[count] = all.last[k] + 1;
      dimensions[count++] = k;
    }
  }
  const double cost = polygen_settings.element_cost;
  double face_costs[3] = {cost, cost, cost};
  if (count > 1 && dimensions[count - 1] == axes - 1)
    face_costs[count - 1] = 1e18;
  const int ranks = polygen_world.ranks;
  if (!ranks)
    polygen_refuse(array->name, "is used before MPI_Init");
  polygen_factor(ranks, count, extents, face_costs, chosen);
  for (int k = 0; k < count; k++)
    parts[dimensions[k]] = chosen[k];
  __builtin_memcpy(array->pitches, pitches, axes * sizeof *pitches);
  array->owners = polygen_cut(ranks, axes, parts, all, all, 0, 1);
  array->kept = array->owners->local;
  char *const data = polygen_c_calloc(polygen_stride(&array->kept, axes, -1) + 1, pitches[axes - 1]);
  if (!data)
    polygen_fail("out of memory");
  __atomic_store_n(&array->data, data, __ATOMIC_RELEASE);
}

/* Who owns the byte at an offset of the whole array. Also gives its address there, and the bytes that follow it. */
POLYGEN_API int polygen_locate(const struct polygen_array *array, long offset, char **address, long *bytes)
{
  const struct polygen_layout *owners = array->owners;
  const int last = owners->axes - 1;
  long place = 0, index = 0;
  int owner = 0;
  for (int k = 0; k <= last; offset %= array->pitches[k++]) {
    index = offset / array->pitches[k];
    owner = owner * owners->parts[k] + ((index + 1) * owners->parts[k] - 1) / (owners->all.last[k] + 1);
    place += (index - array->kept.first[k]) * polygen_stride(&array->kept, owners->axes, k);
  }
  *address = owner == polygen_world.rank ? array->data + place * array->pitches[last] + offset : 0;
  *bytes = (owners->boxes[owner].last[last] + 1 - index) * array->pitches[last] - offset;
  return owner;
}

/* Describe the bytes that this rank owns in one shape of an array, and that a peer owns in another. */
static void polygen_overlap(const struct polygen_array *local, const struct polygen_array *other, int peer)
{
  const struct polygen_box *box = &local->owners->local, *theirs = &other->owners->boxes[peer];
  long offset = polygen_max(box->first[0] * local->pitches[0], theirs->first[0] * other->pitches[0]);
  const long end = polygen_min((box->last[0] + 1) * local->pitches[0], (theirs->last[0] + 1) * other->pitches[0]);
  for (long bytes, more; offset < polygen_min(end, local->bytes); offset += bytes) {
    char *address, *unused;
    const int is_theirs = polygen_locate(other, offset, &unused, &more) == peer;
    polygen_locate(local, offset, &address, &bytes);
    bytes = polygen_min(bytes, more);
    if (address && is_theirs)
      polygen_append(address, bytes);
  }
}

static int polygen_has_shape(const struct polygen_array *array, int axes, const long *pitches)
{
  return array->owners->axes == axes && !__builtin_memcmp(array->pitches, pitches, axes * sizeof *pitches);
}

/* Give an array the shape in which a nest subscripts it. If it had another, its values move to their new owners. */
POLYGEN_API void polygen_set_shape(const void *handle, const char *name, int axes, const long *pitches)
{
  struct polygen_array *array = polygen_open(handle, name), old = *array;
  array->name = name;
  if (old.data && polygen_has_shape(array, axes, pitches))
    return;
  polygen_distribute(array, axes, pitches);
  for (int peer = 0; old.data && peer < old.owners->ranks; peer++) {
    polygen_overlap(array, &old, peer);
    polygen_expect(peer);
    polygen_overlap(&old, array, peer);
    polygen_send(peer);
  }
  polygen_discard(old.owners);
  polygen_discard(old.data);
  polygen_flush();
}

/* Return the layout of an array's owners. Call it once all of a nest's arrays have shapes, since two may be one. */
POLYGEN_API const struct polygen_layout *polygen_owners(const void *handle, int axes, const long *pitches)
{
  const struct polygen_array *array = handle;
  if (!polygen_has_shape(array, axes, pitches))
    polygen_refuse(array->name, "is subscripted in two shapes by one nest");
  return array->owners;
}

/* Cut a box into the same blocks as an array, if that is cut only along these dimensions. */
POLYGEN_API struct polygen_layout *polygen_lay_out_like(const struct polygen_layout *owners, int axes,
    struct polygen_box all, const int *dimensions, const double *face_costs)
{
  struct polygen_box frame = all;
  int parts[3], ranks = 1;
  for (int k = 0; k < axes; k++) {
    ranks *= parts[k] = owners->parts[dimensions[k]];
    frame.first[k] = 0;
    frame.last[k] = owners->all.last[dimensions[k]];
  }
  return ranks == owners->ranks ? polygen_cut(ranks, axes, parts, all, frame, 0, 1)
                                : polygen_lay_out(owners->ranks, axes, all, face_costs, 0, 1);
}

/* Make room for a box of elements. Rows move up in place, so that there are never two copies. */
POLYGEN_API void polygen_grow(const void *handle, struct polygen_box box)
{
  struct polygen_array *array = (void *)handle;
  const struct polygen_box old = array->kept;
  const int axes = array->owners->axes;
  const long size = array->pitches[axes - 1], elements = polygen_stride(&old, axes, -1);
  for (int k = 0; k < axes; k++) {
    if (k && (box.first[k] < 0 || box.last[k] > array->owners->all.last[k]))
      polygen_refuse(array->name, "has a subscript that runs past the end of its row");
    array->kept.first[k] = elements ? polygen_min(old.first[k], box.first[k]) : box.first[k];
    array->kept.last[k] = elements ? polygen_max(old.last[k], box.last[k]) : box.last[k];
  }
  if (polygen_stride(&array->kept, axes, -1) == elements)
    return;
  array->data = polygen_resize(array->data, polygen_stride(&array->kept, axes, -1) * size);
  const long length = old.last[axes - 1] - old.first[axes - 1] + 1;
  for (long from = elements - length; elements && from >= 0; from -= length) {
    long to = 0;
    for (int k = 0; k < axes; k++) {
      const long index = old.first[k] + from / polygen_stride(&old, axes, k) % (old.last[k] - old.first[k] + 1);
      to += (index - array->kept.first[k]) * polygen_stride(&array->kept, axes, k);
    }
    if (to != from)
      __builtin_memmove(array->data + to * size, array->data + from * size, length * size);
  }
}

/* Return the elements between neighbours along a dimension, in this rank's storage. */
POLYGEN_API long polygen_pitch(const void *handle, int dimension)
{
  const struct polygen_array *array = handle;
  return polygen_stride(&array->kept, array->owners->axes, dimension);
}

/* Return where the element with all subscripts 0 would be, in this rank's storage. */
POLYGEN_API void *polygen_origin(const void *handle)
{
  const struct polygen_array *array = handle;
  unsigned long address = (unsigned long)array->data;
  for (int k = 0; k < array->owners->axes; k++)
    address -= array->kept.first[k] * polygen_pitch(handle, k) * array->pitches[array->owners->axes - 1];
  return (void *)address;
}
