#pragma once
#include "platform.cuh"

/* The operators of reductions. */
struct polygen_sum { template <class T> static __device__ T of(T a, T b) { return a + b; } };
struct polygen_product { template <class T> static __device__ T of(T a, T b) { return a * b; } };
struct polygen_and { template <class T> static __device__ T of(T a, T b) { return a & b; } };
struct polygen_or { template <class T> static __device__ T of(T a, T b) { return a | b; } };
struct polygen_xor { template <class T> static __device__ T of(T a, T b) { return a ^ b; } };
struct polygen_least { template <class T> static __device__ T of(T a, T b) { return b < a ? b : a; } };
struct polygen_most { template <class T> static __device__ T of(T a, T b) { return b > a ? b : a; } };

/* Thread 0 gets the result of all of the block's values. */
template <class Operator, int threads, class T> static __device__ T polygen_fold(T value)
{
  __shared__ T values[threads];
  const int thread = threadIdx.x;
  for (int left = threads; left > 1; left = (left + 1) / 2) {
    const int half = (left + 1) / 2;
    if (thread >= half && thread < left)
      values[thread] = value;
    __syncthreads();
    if (thread + half < left)
      value = Operator::of(value, values[thread + half]);
  }
  __syncthreads();
  return value;
}

template <class Operator, class T, class Partial> static __device__ void polygen_combine(T *target, Partial value)
{
  *target = Operator::of((Partial)*target, value);
}

template <int bytes> struct polygen_word { typedef unsigned type; };
template <> struct polygen_word<8> { typedef unsigned long long type; };

template <class Operator> struct polygen_is_sum { static const bool value = false; };
template <> struct polygen_is_sum<polygen_sum> { static const bool value = true; };

/* Sums use the GPU's atomic additions. Any other operator takes a loop around compare-and-swap. */
template <class Operator, class T, class Partial>
static __device__ void polygen_combine_atomically(T *target, Partial value)
{
  typedef typename polygen_word<sizeof(Partial)>::type Word;
  const bool is_sum = polygen_is_sum<Operator>::value;
  if (is_sum && (Partial)0.5 == 0)
    atomicAdd((Word *)target, (Word)value);
  else if (is_sum && sizeof(Partial) == sizeof(float))
    atomicAdd((float *)target, (float)value);
#if !defined __CUDA_ARCH__ || __CUDA_ARCH__ >= 600 /* the default of CUDA 12 is older, and has no such addition */
  else if (is_sum)
    atomicAdd((double *)target, (double)value);
#endif
  else
    for (Word guess = 0, wanted;;) {
      Partial old;
      memcpy(&old, &guess, sizeof old);
      const Partial result = Operator::of(old, value);
      memcpy(&wanted, &result, sizeof wanted);
      const Word found = atomicCAS((Word *)target, guess, wanted);
      if (found == guess)
        return;
      guess = found;
    }
}
