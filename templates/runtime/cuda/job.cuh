#pragma once
#include "../shared/bounds.h"
#include "process.cuh"

/* Rows of elements to copy. Offsets on the device count elements, and pitches on the host count bytes. */
struct polygen_block_t {
  char *host;
  long offset, count, stride, rows, host_pitch, device_pitch;
};

struct polygen_list_t {
  polygen_block_t *blocks;
  long count, capacity;
  char *staged; /* the elements from `first` to `last`, laid out as on the device */
  long first, last;
};

/* The directions of copies. Changes are elements that data may leave unwritten. Each is stored only if the kernels
 * have changed it, since the host's memory may be read-only there, or another thread's. */
enum { polygen_loads, polygen_stores, polygen_changes };

/* The device holds the box around the elements that a nest touches. Kernels keep the user's subscripts. */
struct polygen_array_t {
  int rank, has_row_pointers, is_covered;
  long size, *low, *high, *pitch;
  double elements; /* 0 until it is laid out */
  char *memory;
  size_t least, most; /* the host's addresses that indirect reads reach, if there are any */
  polygen_list_t moves[3];
  /* Whether changes are found by comparing with what was sent, which then stays staged. Otherwise the nest reads all of
   * those elements, so no other thread can be writing them, and the host still has what was sent. */
  bool keeps_sent;
};

/* Copy rows of `width` bytes, to the host or to the device. */
static inline cudaError_t polygen_copy(bool to_host, char *device, long device_pitch, char *host, long host_pitch,
    long width, long rows)
{
  const cudaMemcpyKind kind = to_host ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice;
  char *const sides[] = {device, host};
  const long pitches[] = {device_pitch, host_pitch};
  return rows == 1 ? cudaMemcpy(sides[to_host], sides[!to_host], width, kind)
      : cudaMemcpy2D(sides[to_host], pitches[to_host], sides[!to_host], pitches[!to_host], width, rows, kind);
}

/* One run of a nest. After any failure it does nothing more, and the host's data is as it was. */
struct polygen_job_t {
  bool is_ok;
  int count, allocations;
  polygen_array_t *arrays;
  void **allocated;
  /* The exception to that is a kept array, once kernels have run on its only copy. */
  void *kept;
  void (*finish_kept)(polygen_job_t &);
  bool is_only_copy, has_run;

  bool check(cudaError_t error)
  {
    if (error != cudaSuccess && is_ok)
      polygen_warn_once(cudaGetErrorString(error));
    return is_ok = is_ok && error == cudaSuccess;
  }

  template <class T> bool resize(T *&items, long number)
  {
    void *const larger = realloc(items, (number + 1) * sizeof *items);
    items = larger ? (T *)larger : items;
    return check(larger ? cudaSuccess : cudaErrorMemoryAllocation);
  }

  void *allocate(double bytes)
  {
    void *memory = 0;
    if (check(bytes < 0x1p60 ? cudaSuccess : cudaErrorMemoryAllocation) && resize(allocated, allocations + 1) &&
        check(cudaMalloc(&memory, bytes < 1 ? 1 : (size_t)bytes)))
      allocated[allocations++] = memory;
    return memory;
  }

  /* Long rows start on a cache line, counted from index 0, as the tiles of the kernels do. */
  bool lay_out(polygen_array_t &array)
  {
    if (!is_ok || !array.is_covered || array.elements > 0)
      return is_ok && array.is_covered;
    array.elements = 1;
    for (int k = array.rank - 1; k >= 0; k--) {
      array.pitch[k] = (long)array.elements;
      double length = (double)array.high[k] - (double)array.low[k] + 1;
      if (k == array.rank - 1 && length >= 512) {
        const long line = 128 / array.size;
        length = ceil((length + (array.low[k] & (line - 1))) / line) * line;
      }
      array.elements *= length;
      if (!check(array.elements < 0x1p52 ? cudaSuccess : cudaErrorMemoryAllocation))
        break;
    }
    return is_ok;
  }

  long offset(const polygen_array_t &array, const long *at) const
  {
    const int last = array.rank - 1;
    long sum = last >= 0 && array.high[last] - array.low[last] >= 511 ? array.low[last] & (128 / array.size - 1) : 0;
    for (int k = 0; k <= last; k++)
      sum += ((at ? at[k] : 0) - array.low[k]) * array.pitch[k];
    return sum;
  }

  void *base(int number) const
  {
    const polygen_array_t &array = arrays[number];
    return array.memory ? (void *)((size_t)array.memory + (size_t)offset(array, 0) * array.size) : 0;
  }

  long pitch(int number, int dimension) const { return arrays[number].memory ? arrays[number].pitch[dimension] : 0; }

  /* A number as the kernels so far have left it, or 0 after a failure. */
  template <class T> T peek(const T *number)
  {
    T value = 0;
    return is_ok && check(cudaMemcpy(&value, number, sizeof value, cudaMemcpyDeviceToHost)) ? value : 0;
  }

  static unsigned blocks(long first, long last) { return (unsigned)polygen_min(last - first + 1, POLYGEN_MAX_GRID); }

  /* A run joins the one before it if it continues it, or is its next row. */
  void add(polygen_array_t &array, polygen_list_t &list, polygen_block_t run)
  {
    run.stride = run.count == 1 ? array.size : run.stride;
    if (polygen_block_t *const last = list.count ? &list.blocks[list.count - 1] : 0) {
      const long apart = (long)((size_t)run.host - (size_t)last->host), later = run.offset - last->offset;
      if (last->rows == 1 && run.stride == last->stride && later == last->count && apart == later * run.stride) {
        last->count += run.count;
        return;
      }
      if (run.count == last->count && run.stride == last->stride) {
        if (last->rows == 1)
          last->host_pitch = apart, last->device_pitch = later;
        if (apart == last->rows * last->host_pitch && later == last->rows * last->device_pitch) {
          last->rows++;
          return;
        }
      }
    }
    if (list.count < list.capacity || resize(list.blocks, list.capacity = 2 * list.capacity + 8))
      list.blocks[list.count++] = run;
  }

  /* Whether CUDA can copy the blocks where they are, in few or large calls. Otherwise they are staged. */
  static bool is_direct(const polygen_array_t &array, const polygen_list_t &list)
  {
    double bytes = 0;
    for (const polygen_block_t *block = list.blocks; block < list.blocks + list.count; block++) {
      const long width = block->count * array.size, pitches[] = {block->host_pitch, block->device_pitch * array.size};
      if (block->stride != array.size || (block->rows > 1 && array.has_row_pointers))
        return false;
      if (block->rows > 1 && (polygen_min(pitches[0], pitches[1]) < width || (pitches[0] | pitches[1]) >> 31))
        return false;
      bytes += (double)width * block->rows;
    }
    return list.count <= 16 || bytes / list.count >= 65536;
  }

  static cudaError_t copy_directly(const polygen_array_t &array, const polygen_list_t &list, bool to_host)
  {
    cudaError_t error = cudaSuccess;
    for (const polygen_block_t *block = list.blocks; block < list.blocks + list.count && !error; block++)
      error = polygen_copy(to_host, array.memory + block->offset * array.size, block->device_pitch * array.size,
          block->host, block->host_pitch, block->count * array.size, block->rows);
    return error;
  }

  /* Copy the blocks in one call, through `staged`. Those for the host stay there, until `fetch_results` stores them. */
  void stage(const polygen_array_t &array, polygen_list_t &list, bool to_host)
  {
    list.first = list.last = list.blocks->offset;
    for (const polygen_block_t *block = list.blocks; block < list.blocks + list.count; block++) {
      const long other = block->offset + (block->rows - 1) * block->device_pitch;
      list.first = polygen_min(list.first, polygen_min(block->offset, other));
      list.last = polygen_max(list.last, polygen_max(block->offset, other) + block->count - 1);
    }
    const long bytes = (list.last - list.first + 1) * array.size;
    if (!resize(list.staged, bytes))
      return;
    if (!to_host)
      copy_on_host(array, list, false);
    check(polygen_copy(to_host, array.memory + list.first * array.size, 0, list.staged, 0, bytes, 1));
  }

  static void copy_on_host(const polygen_array_t &array, const polygen_list_t &list, bool to_host)
  {
    for (const polygen_block_t *block = list.blocks; block < list.blocks + list.count; block++) {
      const long together = block->stride == array.size ? block->count : 1;
      for (long row = 0; row < block->rows; row++)
        for (long k = 0; k < block->count; k += together) {
          char *const sides[] = {
              list.staged + (block->offset + row * block->device_pitch + k - list.first) * array.size,
              block->host + row * block->host_pitch + k * block->stride};
          memcpy(sides[to_host], sides[!to_host], together * array.size);
        }
    }
  }

  template <int size> static void store_changed(char *host, long stride, const char *now, const char *sent, long count)
  {
    for (long k = 0; k < count; k++, host += stride)
      if (memcmp(now + k * size, sent ? sent + k * size : host, size))
        memcpy(host, now + k * size, size);
  }

  static void store_changes(const polygen_array_t &array)
  {
    const polygen_list_t &list = array.moves[polygen_changes], &loads = array.moves[polygen_loads];
    const auto store = array.size == 8 ? store_changed<8> : array.size == 4 ? store_changed<4>
        : array.size == 2 ? store_changed<2> : store_changed<1>;
    for (const polygen_block_t *block = list.blocks; block < list.blocks + list.count; block++)
      for (long row = 0; row < block->rows; row++) {
        const long at = block->offset + row * block->device_pitch;
        store(block->host + row * block->host_pitch, block->stride, list.staged + (at - list.first) * array.size,
            array.keeps_sent ? loads.staged + (at - loads.first) * array.size : 0, block->count);
      }
  }

  void start()
  {
    for (polygen_array_t *array = arrays; array < arrays + count; array++)
      if (lay_out(*array) && !array->memory)
        array->memory = (char *)allocate(array->elements * array->size);
    for (polygen_array_t *array = arrays; array < arrays + count && is_ok; array++) {
      polygen_list_t &list = array->moves[polygen_loads];
      if (!array->keeps_sent && is_direct(*array, list))
        check(copy_directly(*array, list, false));
      else if (list.count)
        stage(*array, list, false);
      if (!array->keeps_sent)
        free(list.staged), list.staged = 0;
    }
    has_run = is_ok;
  }

  /* All that can fail for want of memory comes before the first store to the host's data. */
  void fetch_results()
  {
    for (polygen_array_t *array = arrays; array < arrays + count && is_ok; array++) {
      polygen_list_t &stores = array->moves[polygen_stores], &changes = array->moves[polygen_changes];
      if (!is_direct(*array, stores))
        stage(*array, stores, true);
      if (changes.count)
        stage(*array, changes, true);
    }
    for (polygen_array_t *array = arrays; array < arrays + count && is_ok; array++) {
      const polygen_list_t &stores = array->moves[polygen_stores];
      store_changes(*array);
      if (stores.staged)
        copy_on_host(*array, stores, true);
      else
        polygen_abort_on_error(copy_directly(*array, stores, true), "results were being stored");
    }
  }

  int finish()
  {
    if (is_ok && check(cudaDeviceSynchronize()))
      fetch_results();
    if (kept)
      finish_kept(*this);
    const int is_done = is_ok;
    for (int number = 0; number < allocations; number++)
      if (const cudaError_t error = cudaFree(allocated[number]))
        polygen_warn_once(cudaGetErrorString(error));
    for (polygen_array_t *array = arrays; array < arrays + count; array++) {
      free(array->low);
      for (polygen_list_t &list : array->moves)
        free(list.blocks), free(list.staged);
    }
    free(allocated), free(arrays), free(this);
    return is_done;
  }
};
