/* The bounds of the host program's objects: heap blocks, static variables and stack frames. */
#include <search.h>
#include <unwind.h>

#include "common.h"

typedef struct {
  uintptr_t start;
  size_t size;
} Range;

static const char *check_within(Range access, Range object, const char *kind, const char *name) {
  if (access.start >= object.start && access.start + access.size <= object.start + object.size) return NULL;
  long first = access.start - object.start;
  return text("covers bytes %ld to %ld of %s, which has %zu bytes", first, first + (long)access.size - 1,
              name ? text("%s '%s'", kind, name) : kind, object.size);
}

/* The heap. The linker sends the program's calls of the allocator here. */

void *__real_malloc(size_t);
void *__real_calloc(size_t, size_t);
void *__real_realloc(void *, size_t);
void *__real_aligned_alloc(size_t, size_t);
void *__real_memalign(size_t, size_t);
int __real_posix_memalign(void **, size_t, size_t);
void __real_free(void *);

static void *checked(void *block) {
  if (!block) FAIL("out of memory");
  return block;
}

void *allocate(size_t bytes) { return checked(__real_calloc(1, bytes)); }
void *reallocate(void *block, size_t bytes) { return checked(__real_realloc(block, bytes)); }
void release(void *block) { __real_free(block); }

static void *blocks;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_blocks(void) { pthread_mutex_lock(&blocks_lock); }
static void unlock_blocks(void) { pthread_mutex_unlock(&blocks_lock); }

/* Or else a child could inherit the lock from a thread that it does not have. */
__attribute__((constructor(101))) static void prepare_for_forks(void) {
  pthread_atfork(lock_blocks, unlock_blocks, unlock_blocks);
}

/* Ranges that overlap count as equal. */
static int by_address(const void *left, const void *right) {
  const Range *a = left, *b = right;
  return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

/* Forgets the blocks that overlap the range, and returns the last of them. */
static Range forget(Range range) {
  Range last = {0};
  lock_blocks();
  for (Range **node; (node = tfind(&range, &blocks, by_address));) {
    Range *block = *node;
    last = *block;
    tdelete(block, &blocks, by_address);
    release(block);
  }
  unlock_blocks();
  return last;
}

static void *remember(void *start, size_t size) {
  if (!start || !size) return start;
  Range *block = allocate(sizeof *block);
  *block = (Range){(uintptr_t)start, size};
  forget(*block); /* A library may have freed a block without our seeing it. */
  lock_blocks();
  tsearch(block, &blocks, by_address);
  unlock_blocks();
  return start;
}

static Range find_block(Range range) {
  lock_blocks();
  Range **node = tfind(&range, &blocks, by_address);
  Range block = node ? **node : (Range){0};
  unlock_blocks();
  return block;
}

EXPORT void *__wrap_malloc(size_t size) { return remember(__real_malloc(size), size); }
EXPORT void *__wrap_calloc(size_t count, size_t size) { return remember(__real_calloc(count, size), count * size); }
EXPORT void *__wrap_aligned_alloc(size_t to, size_t size) { return remember(__real_aligned_alloc(to, size), size); }
EXPORT void *__wrap_memalign(size_t to, size_t size) { return remember(__real_memalign(to, size), size); }

EXPORT int __wrap_posix_memalign(void **result, size_t to, size_t size) {
  int error = __real_posix_memalign(result, to, size);
  if (!error) remember(*result, size);
  return error;
}

EXPORT void *__wrap_realloc(void *start, size_t size) {
  Range old = forget((Range){(uintptr_t)start, 1});
  void *moved = __real_realloc(start, size);
  if (!moved && size) remember((void *)old.start, old.size);
  return remember(moved, size);
}

EXPORT void *__wrap_reallocarray(void *start, size_t count, size_t size) {
  size_t total;
  return __wrap_realloc(start, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

EXPORT void __wrap_free(void *start) {
  forget((Range){(uintptr_t)start, 1});
  release(start);
}

/* The stack. Only its frames are known, not the variables in them. */

static ARRAY_OF(uintptr_t) frame_edges;
static Range kernel_argument;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused) {
  uintptr_t edge = _Unwind_GetCFA(context);
  if (edge > frame_edges.items[frame_edges.count - 1]) APPEND(frame_edges) = edge;
  return _URC_NO_REASON;
}

/* The end of the frame that holds the address, or 0. */
static uintptr_t frame_end(uintptr_t address) {
  FOR_EACH(edge, frame_edges)
    if (*edge > address) return edge == frame_edges.items ? 0 : *edge;
  return 0;
}

bool objects_on_stack(uintptr_t address) { return frame_end(address); }

/* Anything else: the kernel's list of readable mappings, read when first needed. */

typedef struct {
  Range range;
  bool writable, is_heap, is_stack;
} Mapping;

static ARRAY_OF(Mapping) mappings;

static void read_mappings(void) {
  FILE *file = fopen("/proc/self/maps", "r");
  if (!file) FAIL("cannot read /proc/self/maps");
  char line[4352], mode[5];
  for (unsigned long start, end; fgets(line, sizeof line, file);) {
    if (sscanf(line, "%lx-%lx %4s", &start, &end, mode) != 3 || mode[0] != 'r') continue;
    APPEND(mappings) = (Mapping){{start, end - start}, mode[1] == 'w', strstr(line, "[heap]"), strstr(line, "[stack]")};
  }
  fclose(file);
}

static const char *check_mapped(Range access, bool writing) {
  if (!mappings.count) read_mappings();
  uintptr_t next = access.start;
  FOR_EACH(mapping, mappings) {
    if (next - mapping->range.start >= mapping->range.size) continue;
    if (mapping->is_heap) return "lies in the heap, but in no live block";
    if (mapping->is_stack && next < frame_edges.items[0] && frame_edges.items[0] - next < mapping->range.size)
      return "lies in the stack frame of a function that has returned";
    if (writing && !mapping->writable) return "lies in read-only memory";
    next = mapping->range.start + mapping->range.size;
    if (next >= access.start + access.size) return NULL;
  }
  return access.start ? "reaches memory that is not mapped" : "starts at a null pointer";
}

void objects_freeze(const void *stack_pointer, const void *argument, size_t argument_size) {
  kernel_argument = (Range){(uintptr_t)argument, argument && argument_size != (size_t)-1 ? argument_size : 0};
  mappings.count = frame_edges.count = 0;
  APPEND(frame_edges) = (uintptr_t)stack_pointer;
  _Unwind_Backtrace(note_frame, NULL);
}

static const char *check_known(uintptr_t start, size_t size, bool writing) {
  Range access = {start, size};
  if (start + size < start) return "reaches memory that is not mapped";

  Range block = find_block(access);
  if (block.size) return check_within(access, block, "a heap block", NULL);

  if (image_contains(start)) {
    bool constant = image_is_constant(start, size);
    if (writing && constant) return "lies in read-only memory";
    const Variable *variable = variable_before(start);
    /* Literals have no symbol. */
    if (!variable || (constant && start >= variable->start + variable->size)) return NULL;
    return check_within(access, (Range){variable->start, variable->size}, "the variable", variable->name);
  }

  Range argument = kernel_argument;
  if (start - argument.start < argument.size && !lies_in(start, size, argument.start, argument.size))
    return check_within(access, argument, "the kernel's argument", NULL);
  if (!objects_on_stack(start)) return check_mapped(access, writing);
  return start + size > frame_end(start) ? "runs past the end of a stack frame" : NULL;
}

/* Present if the program was built with AddressSanitizer, which also knows the variables in a frame. */
EXPORT __attribute__((weak)) void *__asan_region_is_poisoned(void *, size_t);

const char *objects_check(uintptr_t start, size_t size, bool writing) {
  const char *problem = check_known(start, size, writing);
  if (!problem && __asan_region_is_poisoned && __asan_region_is_poisoned((void *)start, size))
    return "reaches memory that AddressSanitizer knows to be in no object";
  return problem;
}
