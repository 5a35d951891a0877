#pragma once
#include "../shared/kept.h"
#include "job.cuh"

static void polygen_copy_kept(const polygen_kept *kept, int to_host, long first, long width, long pitch, long rows)
{
  polygen_preserve_error([&] {
    cudaError_t error = polygen_copy(to_host, kept->device + first, pitch, kept->host + first, pitch, width, rows);
    polygen_abort_on_error(error, "it kept the data");
  });
}

/* The arrays that are on the device. A forked child cannot reach them there, so they are fetched for it beforehand. */
static polygen_kept *polygen_all_kept;
static pthread_mutex_t polygen_kept_lock = PTHREAD_MUTEX_INITIALIZER;

static void polygen_before_fork()
{
  pthread_mutex_lock(&polygen_kept_lock);
  for (const polygen_kept *kept = polygen_all_kept; kept; kept = kept->next)
    polygen_copy_kept(kept, 1, 0, kept->bytes, 0, 1);
}

static void polygen_after_fork() { pthread_mutex_unlock(&polygen_kept_lock); }

static void polygen_in_child()
{
  for (; polygen_all_kept; polygen_all_kept = polygen_all_kept->next)
    polygen_all_kept->device = 0;
  polygen_after_fork();
}

static void polygen_leave_kept(polygen_kept *kept, int copy_back)
{
  pthread_mutex_lock(&polygen_kept_lock);
  if (copy_back)
    polygen_copy_kept(kept, 1, 0, kept->bytes, 0, 1);
  polygen_preserve_error([&] {
    if (const cudaError_t error = cudaFree(kept->device))
      polygen_warn_once(cudaGetErrorString(error));
  });
  kept->device = 0;
  polygen_kept **link = &polygen_all_kept;
  while (*link != kept)
    link = &(*link)->next;
  *link = kept->next;
  pthread_mutex_unlock(&polygen_kept_lock);
}

/* Send an array to the device. After a failure it stays on the host. */
static cudaError_t polygen_enter_kept(polygen_kept *kept)
{
  void *memory = 0;
  cudaError_t error = cudaMalloc(&memory, kept->bytes);
  if (!error && (error = cudaMemcpy(memory, kept->host, kept->bytes, cudaMemcpyHostToDevice)))
    (void)cudaFree(memory);
  if (error)
    return error;
  /* After CUDA has started, so that these handlers run before any of its own. */
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(polygen_before_fork, polygen_after_fork, polygen_in_child); });
  pthread_mutex_lock(&polygen_kept_lock);
  kept->device = (char *)memory, kept->copy = polygen_copy_kept, kept->leave = polygen_leave_kept;
  kept->next = polygen_all_kept, polygen_all_kept = kept;
  pthread_mutex_unlock(&polygen_kept_lock);
  return cudaSuccess;
}

/* Mirror a kept array after a run. After a failed run, drop the device's copy if the host's is still good. */
static void polygen_finish_kept(polygen_job_t &job)
{
  polygen_kept *const kept = (polygen_kept *)job.kept;
  if (job.is_ok && kept->is_mirrored)
    polygen_copy_kept(kept, 1, 0, kept->bytes, 0, 1);
  if (!job.is_ok && job.has_run) {
    polygen_abort_on_error(job.is_only_copy ? cudaErrorLaunchFailure : cudaSuccess, "it kept the data");
    polygen_leave_kept(kept, 0);
  }
}

/* Use the device's copy of an array in place of any move, and leave it there. Returns 0, with the array back on
 * the host, unless its box is laid out as the host's `pitches` say. */
extern "C" int polygen_FILE_keep(void *handle, int number, void *kept_handle, const long *pitches)
{
  polygen_job_t &job = *(polygen_job_t *)handle;
  polygen_array_t &array = job.arrays[number];
  polygen_kept &kept = *(polygen_kept *)kept_handle;
  bool fits = job.lay_out(array) && array.elements * array.size <= kept.bytes;
  for (int k = 0; fits && k < array.rank; k++)
    fits = array.low[k] == 0 && array.pitch[k] * array.size == pitches[k];
  if (!fits && kept.device)
    polygen_leave_kept(&kept, 1);
  job.is_only_copy = kept.device && !kept.is_mirrored;
  if (fits && !kept.device)
    polygen_preserve_error([&] { job.check(polygen_enter_kept(&kept)); });
  array.memory = kept.device;
  job.kept = kept.device ? &kept : 0;
  job.finish_kept = polygen_finish_kept;
  return kept.device != 0;
}
