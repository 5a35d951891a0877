/* The functions and types that device code has without including anything. */
#pragma once

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cusim_language.h"

/* Vectors */

#define CUSIM_VECTORS(name, T)                                     \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };               \
  struct alignas(16) name##4 { T x, y, z, w; };                    \
  CUSIM_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; } \
  CUSIM_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CUSIM_VECTORS(int, int)
CUSIM_VECTORS(uint, unsigned)
CUSIM_VECTORS(float, float)
CUSIM_VECTORS(double, double)

template <class T> CUSIM_INLINE T __ldg(const T *address) { return *address; }

/* Atomics, for the types that CUDA has them for. Integers wrap around. */

#define CUSIM_ATOMIC(T, name, is_compare_and_swap, result, ...)        \
  CUSIM_INLINE T name(T *address, __VA_ARGS__) {                       \
    T old;                                                             \
    cusim_atomic_load(address, &old, sizeof old, is_compare_and_swap); \
    T updated = result;                                                \
    cusim_atomic_store(address, &updated, sizeof updated);             \
    return old;                                                        \
  }
#define CUSIM_UPDATE(T, name, result) CUSIM_ATOMIC(T, name, false, result, T value)
#define CUSIM_EXTREMES(T)                               \
  CUSIM_UPDATE(T, atomicMin, value < old ? value : old) \
  CUSIM_UPDATE(T, atomicMax, value > old ? value : old)
#define CUSIM_INTEGER_ATOMICS(T)                                                       \
  CUSIM_ATOMIC(T, atomicCAS, true, old == expected ? value : old, T expected, T value) \
  CUSIM_UPDATE(T, atomicAdd, (unsigned long long)old + value)                          \
  CUSIM_UPDATE(T, atomicExch, value)                                                   \
  CUSIM_UPDATE(T, atomicAnd, (old & value))                                            \
  CUSIM_UPDATE(T, atomicOr, old | value)                                               \
  CUSIM_UPDATE(T, atomicXor, old ^ value)                                              \
  CUSIM_EXTREMES(T)
CUSIM_INTEGER_ATOMICS(int)
CUSIM_INTEGER_ATOMICS(unsigned)
CUSIM_INTEGER_ATOMICS(unsigned long long)
CUSIM_EXTREMES(long long)
CUSIM_UPDATE(float, atomicExch, value)
CUSIM_UPDATE(float, atomicAdd, old + value)
CUSIM_UPDATE(double, atomicAdd, old + value)

/* Bits */

CUSIM_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
CUSIM_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
CUSIM_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
CUSIM_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
CUSIM_INLINE int __ffs(int x) { return __builtin_ffs(x); }
CUSIM_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }

#define CUSIM_REINTERPRET(A, a, B, b)                                     \
  CUSIM_INLINE B __##a##_as_##b(A x) { return __builtin_bit_cast(B, x); } \
  CUSIM_INLINE A __##b##_as_##a(B x) { return __builtin_bit_cast(A, x); }
CUSIM_REINTERPRET(float, float, int, int)
CUSIM_REINTERPRET(float, float, unsigned, uint)
CUSIM_REINTERPRET(double, double, long long, longlong)

/* Mathematics. As in <cmath>, a function works in float if all its arguments are floats, and otherwise in double. */

#define CUSIM_UNARY(name)                                      \
  CUSIM_INLINE auto name(float x) { return name##f(x); }       \
  CUSIM_INLINE auto name(long double x) { return name##l(x); } \
  template <class T> CUSIM_INLINE auto name(T x) { return name((double)x); }
#define CUSIM_BINARY(name)                                                              \
  CUSIM_INLINE float name(float x, float y) { return name##f(x, y); }                   \
  CUSIM_INLINE long double name(long double x, long double y) { return name##l(x, y); } \
  template <class T, class U> CUSIM_INLINE auto name(T x, U y) {                        \
    using Wide = decltype(x + y + 0.0);                                                 \
    return name((Wide)x, (Wide)y);                                                      \
  }
// clang-format off
CUSIM_UNARY(acos) CUSIM_UNARY(acosh) CUSIM_UNARY(asin) CUSIM_UNARY(asinh) CUSIM_UNARY(atan) CUSIM_UNARY(atanh)
CUSIM_UNARY(cbrt) CUSIM_UNARY(ceil) CUSIM_UNARY(cos) CUSIM_UNARY(cosh) CUSIM_UNARY(erf) CUSIM_UNARY(erfc)
CUSIM_UNARY(exp) CUSIM_UNARY(exp2) CUSIM_UNARY(expm1) CUSIM_UNARY(fabs) CUSIM_UNARY(floor) CUSIM_UNARY(ilogb)
CUSIM_UNARY(lgamma) CUSIM_UNARY(llrint) CUSIM_UNARY(llround) CUSIM_UNARY(log) CUSIM_UNARY(log10) CUSIM_UNARY(log1p)
CUSIM_UNARY(log2) CUSIM_UNARY(logb) CUSIM_UNARY(lrint) CUSIM_UNARY(lround) CUSIM_UNARY(nearbyint) CUSIM_UNARY(rint)
CUSIM_UNARY(round) CUSIM_UNARY(sin) CUSIM_UNARY(sinh) CUSIM_UNARY(sqrt) CUSIM_UNARY(tan) CUSIM_UNARY(tanh)
CUSIM_UNARY(tgamma) CUSIM_UNARY(trunc)
CUSIM_BINARY(atan2) CUSIM_BINARY(copysign) CUSIM_BINARY(fdim) CUSIM_BINARY(fmax) CUSIM_BINARY(fmin) CUSIM_BINARY(fmod)
CUSIM_BINARY(hypot) CUSIM_BINARY(nextafter) CUSIM_BINARY(pow) CUSIM_BINARY(remainder)

CUSIM_INLINE float fma(float x, float y, float z) { return fmaf(x, y, z); }
// clang-format on
template <class T, class U, class V> CUSIM_INLINE double fma(T x, U y, V z) {
  return fma((double)x, (double)y, (double)z);
}
CUSIM_INLINE float ldexp(float x, int exponent) { return ldexpf(x, exponent); }
CUSIM_INLINE float scalbn(float x, int exponent) { return scalbnf(x, exponent); }
CUSIM_INLINE float frexp(float x, int *exponent) { return frexpf(x, exponent); }
CUSIM_INLINE float modf(float x, float *whole) { return modff(x, whole); }
template <class T> CUSIM_INLINE double ldexp(T x, int exponent) { return ldexp((double)x, exponent); }
template <class T> CUSIM_INLINE double scalbn(T x, int exponent) { return scalbn((double)x, exponent); }

CUSIM_INLINE long abs(long x) { return labs(x); }
CUSIM_INLINE long long abs(long long x) { return llabs(x); }
CUSIM_INLINE float abs(float x) { return fabsf(x); }
CUSIM_INLINE double abs(double x) { return fabs(x); }

/* CUDA mixes only types of one rank, so min(1, 2L) is ambiguous there too. */
#define CUSIM_MIN_MAX(T, A, B)                                       \
  CUSIM_INLINE T min(A x, B y) { return (T)x < (T)y ? (T)x : (T)y; } \
  CUSIM_INLINE T max(A x, B y) { return (T)x > (T)y ? (T)x : (T)y; }
#define CUSIM_RANK(T)                               \
  CUSIM_MIN_MAX(T, T, T)                            \
  CUSIM_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  CUSIM_MIN_MAX(unsigned T, T, unsigned T)          \
  CUSIM_MIN_MAX(unsigned T, unsigned T, T)
#define CUSIM_FLOATING_MIN_MAX(A, B)                     \
  CUSIM_INLINE auto min(A x, B y) { return fmin(x, y); } \
  CUSIM_INLINE auto max(A x, B y) { return fmax(x, y); }
CUSIM_RANK(int)
CUSIM_RANK(long)
CUSIM_RANK(long long)
CUSIM_FLOATING_MIN_MAX(float, float)
CUSIM_FLOATING_MIN_MAX(float, double)
CUSIM_FLOATING_MIN_MAX(double, float)
CUSIM_FLOATING_MIN_MAX(double, double)
