#pragma once
#include "job.cuh"

/* The functions with which the C file describes a nest's data. */

/* Start a job on `count` arrays, and return its handle. Null if there is no device. */
extern "C" void *polygen_FILE_open(int count, int has_signed_char)
{
  if (has_signed_char != ((char)-1 < 0)) {
    polygen_warn_once("the C and CUDA files disagree on the sign of char");
    return 0;
  }
  if (polygen_is_forked()) {
    polygen_warn_once("this process was forked after CUDA had started");
    return 0;
  }
  int devices = 0;
  cudaError_t error = cudaSuccess;
  polygen_preserve_error([&] { error = cudaGetDeviceCount(&devices); });
  polygen_job_t *const job = (polygen_job_t *)calloc(1, sizeof *job);
  polygen_array_t *const arrays = (polygen_array_t *)calloc(count + 1, sizeof *arrays);
  if (error != cudaSuccess || !devices || !job || !arrays) {
    polygen_warn_once(error != cudaSuccess ? cudaGetErrorString(error) : devices ? "out of memory" : "there is none");
    free(job), free(arrays);
    return 0;
  }
  job->is_ok = true, job->count = count, job->arrays = arrays;
  return job;
}

extern "C" void polygen_FILE_array(void *handle, int number, int rank, long size, int has_row_pointers)
{
  polygen_job_t &job = *(polygen_job_t *)handle;
  polygen_array_t &array = job.arrays[number];
  array.has_row_pointers = has_row_pointers;
  if (job.resize(array.low, 3 * rank))
    array.rank = rank, array.size = size, array.high = array.low + rank, array.pitch = array.high + rank;
}

/* Grow an array's box to hold an element. This comes before any move of that array. */
extern "C" void polygen_FILE_cover(void *handle, int number, const long *at)
{
  polygen_array_t &array = ((polygen_job_t *)handle)->arrays[number];
  for (int k = 0; k < array.rank; k++) {
    array.low[k] = array.is_covered ? polygen_min(array.low[k], at[k]) : at[k];
    array.high[k] = array.is_covered ? polygen_max(array.high[k], at[k]) : at[k];
  }
  array.is_covered = 1;
}

/* The same for an element that is read indirectly. */
extern "C" void polygen_FILE_reach(void *handle, int number, const long *at, const volatile void *host)
{
  polygen_array_t &array = ((polygen_job_t *)handle)->arrays[number];
  polygen_FILE_cover(handle, number, at);
  array.least = array.most ? polygen_min(array.least, (size_t)host) : (size_t)host;
  array.most = polygen_max(array.most, (size_t)host);
}

/* Ask for `count` elements along the last dimension to be copied. On the host they are `stride` bytes apart. */
extern "C" void polygen_FILE_move(void *handle, int number, int direction, const long *at, long count,
    const volatile void *host, long stride)
{
  polygen_job_t &job = *(polygen_job_t *)handle;
  polygen_array_t &array = job.arrays[number];
  if (job.lay_out(array)) {
    const polygen_block_t run = {(char *)host, job.offset(array, at), count, stride, 1, 0, 0};
    job.add(array, array.moves[direction], run);
  }
}

/* The same for the whole box, given where element zero is on the host, and the bytes along each dimension.
 * The corners of a box around indirect reads need not exist, so it ends at the first and the last that is reached. */
extern "C" void polygen_FILE_move_all(void *handle, int number, int direction, const volatile void *origin,
    const long *pitches)
{
  polygen_job_t &job = *(polygen_job_t *)handle;
  polygen_array_t &array = job.arrays[number];
  long *at = 0;
  if (!job.lay_out(array) || !job.resize(at, array.rank))
    return;
  array.keeps_sent |= direction == polygen_changes;
  const int last = array.rank - 1;
  memcpy(at, array.low, array.rank * sizeof *at);
  for (int k = 0; k >= 0;) {
    size_t row = (size_t)origin;
    for (k = 0; k < last; k++)
      row += at[k] * pitches[k];
    long first = array.low[last], end = array.high[last];
    if (array.most) {
      first = polygen_max(first, (long)(array.least - row) / pitches[last]);
      end = polygen_min(end, (long)(array.most - row) / pitches[last]);
    }
    at[last] = first;
    if (first <= end)
      polygen_FILE_move(handle, number, direction, at, end - first + 1,
          (void *)(row + first * pitches[last]), pitches[last]);
    for (k = last - 1; k >= 0 && at[k]++ == array.high[k]; k--)
      at[k] = array.low[k];
  }
  free(at);
}

/* Whether a scalar has changed. As numbers, a NaN would differ from itself, and -0.0 would not from 0.0. */
extern "C" int polygen_FILE_differs(const void *now, const void *sent, long size)
{
  return memcmp(now, sent, size) != 0;
}
