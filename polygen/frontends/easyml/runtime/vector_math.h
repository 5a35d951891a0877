/* Math that a C compiler vectorizes without -ffast-math: no branch, no table, no errno. It also survives that flag. */
#include <math.h>

#define IN_LANES static inline __attribute__((always_inline, unused))

IN_LANES unsigned long bits_of(double x) {
  const union { double real; unsigned long bits; } both = {x};
  return both.bits;
}

IN_LANES double with_bits(unsigned long bits) {
  const union { unsigned long bits; double real; } both = {bits};
  return both.real;
}

/* An optimization barrier: -ffast-math cannot reassociate across it. */
static __attribute__((used)) unsigned long no_bits;
IN_LANES double opaque(double x) {
  return with_bits(bits_of(x) ^ no_bits);
}

/* A branch-free ?:. GCC would move the work for each side into a branch, and keep it there in case it traps. */
IN_LANES double choose(long test, double chosen, double otherwise) {
  return with_bits(bits_of(otherwise) ^ ((bits_of(chosen) ^ bits_of(otherwise)) & -test));
}

/* A whole number next to x, for |x| < 2^51: the nearest, in the default rounding mode. */
IN_LANES double whole_near(double x) {
  return opaque(opaque(opaque(x) + 0x1.8p52) - 0x1.8p52);
}

IN_LANES double row_below(double position) {
  const double whole = whole_near(position);
  return whole - choose(whole > position, 1, 0);
}

/* The mask keeps even a NaN within the table, should the compiler assume that there are none. */
IN_LANES long offset_of(double row, long rows, long columns) {
  const long offset = bits_of(fabs(row * columns) + 0x1p52) & 0xffffffff;
  return offset & -(long)(offset < rows * columns);
}

/* Not const, so that each ?: on them becomes one instruction, and not a branch with a case of its own. */
static __attribute__((used)) double exp_limits[4] = {-709, 709.78, -40, 710};

IN_LANES double clip(double x, double lowest, double highest) {
  const double low = x > highest ? highest : x;
  return low < lowest ? lowest : low;
}

/* With x = k log(2) + r, the low bits of this are the exponent of 2^k. At the limits, that is 0 or infinite. */
IN_LANES double exp_split(double x) {
  return x * 0x1.71547652b82fep0 + (0x1.8p52 + 1023);
}

/* The r of that split. fabs keeps -ffast-math from cancelling the rounding of k. */
IN_LANES double exp_rest(double x, double split) {
  return x - opaque(fabs(split) - (0x1.8p52 + 1023)) * 0x1.62e42fefa39efp-1;
}

/* (exp(r) - 1 - r) / r^2 is even + r odd, by Chebyshev interpolation. */
IN_LANES double exp_even(double r2) {
  return 0.5000000000000001 + r2 * (0.04166666666662413 + r2 * (0.0013888888917213717
      + r2 * (2.4801521295954376e-05 + r2 * 2.7620088445409746e-07)));
}

IN_LANES double exp_odd(double r2) {
  return 0.16666666666666669 + r2 * (0.008333333333330062 + r2 * (0.00019841269863053618
      + r2 * (2.7557268459997064e-06 + r2 * 2.510038549551032e-08)));
}

IN_LANES double lane_exp(double x) {
  const double y = clip(x, exp_limits[0], exp_limits[1]), split = exp_split(y), r = exp_rest(y, split), r2 = r * r;
  return with_bits(bits_of(split) << 52) * (1 + r2 * exp_even(r2) + r * (1 + r2 * exp_odd(r2)));
}

IN_LANES double lane_expm1(double x) {
  const double y = clip(x, exp_limits[2], exp_limits[3]), split = exp_split(y), r = exp_rest(y, split), r2 = r * r;
  const double half = with_bits((bits_of(split) - 1) << 52);
  return 2 * (half * (r + r2 * (exp_even(r2) + r * exp_odd(r2))) + opaque(half - 0.5));
}

/* x = 2^k m with m near 1, and log(m) = 2 atanh(s). */
IN_LANES double lane_log(double x) {
  const unsigned long root_half = 0x3fe6a09e667f3bcd;
  const unsigned long moved = bits_of(x * choose(x < 0x1p-1000, 0x1p60, 1)) + (0x3ff0000000000000 - root_half);
  const double k = with_bits(moved >> 52 | 0x4330000000000000) - choose(x < 0x1p-1000, 0x1p52 + 1083, 0x1p52 + 1023);
  const double f = with_bits((moved & 0xfffffffffffff) + root_half) - 1, s = f / (2 + f), z = s * s, z2 = z * z;
  const double series = 0.666666666666667 + z * 0.39999999999899505 + z2 * (0.28571428625975487 + z * 0.2222221113479508)
      + z2 * z2 * (0.18182889125261723 + z * 0.15331721600556042 + z2 * 0.14616449685043406);
  const double result = k * 0x1.62e42fefa39efp-1 + (f - s * (f - z * series));
  return choose((x > 0) & (x < HUGE_VAL), result, choose(x == 0, -HUGE_VAL, choose(x < 0, NAN, x)));
}

/* A logarithm in another base, exact for a power of that base. */
IN_LANES double scaled_log(double x, double factor) {
  const double result = lane_log(x) * factor, whole = whole_near(result);
  return choose(fabs(result - whole) <= 0x1p-51 * fabs(whole), whole, result);
}

IN_LANES double lane_log2(double x) { return scaled_log(x, 0x1.71547652b82fep0); }
IN_LANES double lane_log10(double x) { return scaled_log(x, 0x1.bcb7b1526e50ep-2); }

IN_LANES double lane_pow(double x, double y) {
  const double near = lane_exp(choose((y == 0) | (fabs(x) == 1), 0, y * lane_log(fabs(x))));
  const long is_whole = (whole_near(x) == x) & (whole_near(y) == y) & (y > 0) & (near < 0x1p44);
  const double size = choose(is_whole, whole_near(near), near);
  const double rounded = fabs(y) + choose(fabs(y) < 0x1p52, 0x1p52, 0);
  const double whole = choose(fabs(y) < 0x1p52, fabs(rounded) - 0x1p52, fabs(y));
  const double sign = choose(fabs(y) < 0x1p53, with_bits(bits_of(x) & bits_of(rounded) << 63), 0);
  return choose(whole == fabs(y), copysign(size, sign), choose((x < 0) & (x > -HUGE_VAL), NAN, size));
}

/* Newton's method for 1 / sqrt(x), from a guess at its bits. */
IN_LANES double lane_sqrt(double x) {
  const double a = x * choose(x < 0x1p-900, 0x1p200, 0.25), half = 0.5 * a;
  const double guess = with_bits(0x5fe6eb50c7b537a9 - (bits_of(a) >> 1));
  const double rough = guess * (1.5 - half * guess * guess), near = rough * (1.5 - half * rough * rough);
  const double inverse = near * (1.5 - half * near * near), root = a * inverse;
  const double result = (root + 0.5 * inverse * (a - root * root)) * choose(x < 0x1p-900, 0x1p-100, 2);
  return choose((x > 0) & (x < HUGE_VAL), result, choose(x < 0, NAN, x));
}

IN_LANES double lane_tanh(double x) {
  const double e = lane_expm1(-2 * fabs(x));
  return copysign(e / (e + 2), x);
}

IN_LANES double lane_sinh(double x) {
  const double e = lane_expm1(fabs(x));
  return copysign(0.5 * (e + choose(e < HUGE_VAL, e / (e + 1), 0)), x);
}

IN_LANES double lane_cosh(double x) {
  const double e = lane_exp(fabs(x));
  return 0.5 * (e + 1 / e);
}
