#pragma once
#include "platform.cuh"

/* Only this file and platform.cuh stand outside the namespace of a translated file.
 * These are inline, so that there is one of each for the whole program, however many files polygen translated. */
inline void polygen_warn_once(const char *why)
{
  static int has_warned;
  if (!__atomic_exchange_n(&has_warned, 1, __ATOMIC_RELAXED))
    fprintf(stderr, "polygen: cannot use a GPU (%s), so the original loops run instead\n", why);
}

/* For errors after which the original loops cannot run. */
inline void polygen_abort_on_error(cudaError_t error, const char *when)
{
  if (error != cudaSuccess) {
    fprintf(stderr, "polygen: the GPU failed while %s (%s)\n", when, cudaGetErrorString(error));
    abort();
  }
}

/* Whether this process was forked after the first call. CUDA does not work in such a child. */
inline bool polygen_is_forked()
{
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static bool is_forked;
  pthread_once(&once, [] { pthread_atfork(0, 0, [] { is_forked = true; }); });
  return is_forked;
}

/* Run `calls`, and leave the caller's last CUDA error as it was. CUDA keeps one for each thread, and cannot set it.
 * So while one is pending, the calls are made on a new thread. */
template <class Calls> static void polygen_preserve_error(Calls calls)
{
  if (cudaPeekAtLastError() == cudaSuccess) {
    calls();
    (void)cudaGetLastError();
    return;
  }
  struct Work {
    Calls &calls;
    int device;
    static void *run(void *work)
    {
      (void)cudaSetDevice(((Work *)work)->device);
      ((Work *)work)->calls();
      return 0;
    }
  } work = {calls, 0};
  pthread_t thread;
  if (cudaGetDevice(&work.device) == cudaSuccess && !pthread_create(&thread, 0, Work::run, &work))
    pthread_join(thread, 0);
  else
    calls(); /* The pending error makes any launch count as failed. */
}
