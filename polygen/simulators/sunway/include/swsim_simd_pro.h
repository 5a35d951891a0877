/* The part of simd.h that only the SW26010Pro has, or spells in its own way. */
#ifndef SWSIM_SIMD_PRO_H
#define SWSIM_SIMD_PRO_H

#define simd_vcpyfd(x) SWSIM_SPLAT(swsim_vd, double, x)
#define simd_vcpyfs(x) SWSIM_SPLAT(swsim_vs, float, x)

/* Comparison and selection */

#define simd_vfcmpeqd(a, b) SWSIM_TRUTH(swsim_vd, (a) == (b))
#define simd_vfcmpeqs(a, b) SWSIM_TRUTH(swsim_vs, (a) == (b))
#define simd_vfcmpltd(a, b) SWSIM_TRUTH(swsim_vd, (a) < (b))
#define simd_vfcmplts(a, b) SWSIM_TRUTH(swsim_vs, (a) < (b))
#define simd_vfcmpled(a, b) SWSIM_TRUTH(swsim_vd, (a) <= (b))
#define simd_vfcmples(a, b) SWSIM_TRUTH(swsim_vs, (a) <= (b))
#define simd_vfseleqd(c, a, b) SWSIM_SELECT(swsim_vd, (c) == 0, (a), (b))
#define simd_vfseleqs(c, a, b) SWSIM_SELECT(swsim_vs, (c) == 0, (a), (b))
#define simd_vfselltd(c, a, b) SWSIM_SELECT(swsim_vd, (c) < 0, (a), (b))
#define simd_vfsellts(c, a, b) SWSIM_SELECT(swsim_vs, (c) < 0, (a), (b))
#define simd_vfselled(c, a, b) SWSIM_SELECT(swsim_vd, (c) <= 0, (a), (b))
#define simd_vfselles(c, a, b) SWSIM_SELECT(swsim_vs, (c) <= 0, (a), (b))

#define SWSIM_EXTREME(t, beats, a, b)                                                          \
  __extension__({                                                                              \
    swsim_v##t swsim_both[2] = {a, b};                                                         \
    SWSIM_SELECT(swsim_v##t, swsim_both[0] beats swsim_both[1], swsim_both[0], swsim_both[1]); \
  })
#define simd_smaxd(a, b) SWSIM_EXTREME(d, >, (a), (b))
#define simd_smaxs(a, b) SWSIM_EXTREME(s, >, (a), (b))
#define simd_smind(a, b) SWSIM_EXTREME(d, <, (a), (b))
#define simd_smins(a, b) SWSIM_EXTREME(s, <, (a), (b))

/* Reductions, from lane 0 upward */

#define SWSIM_REDUCE(t, combine, a)                                \
  __extension__({                                                  \
    swsim_v##t swsim_all = (a);                                    \
    __typeof__(swsim_all[0] + 0) swsim_result = swsim_all[0];      \
    int swsim_lane;                                                \
    for (swsim_lane = 1; swsim_lane < SWSIM_LANES; swsim_lane++)   \
      swsim_result = combine(swsim_result, swsim_all[swsim_lane]); \
    swsim_result;                                                  \
  })
#define SWSIM_PLUS(a, b) (a + b)
#define SWSIM_MAX(a, b) (a > b ? a : b)
#define SWSIM_MIN(a, b) (a < b ? a : b)
#define simd_reduc_plusd(a) SWSIM_REDUCE(d, SWSIM_PLUS, a)
#define simd_reduc_pluss(a) SWSIM_REDUCE(s, SWSIM_PLUS, a)
#define simd_reduc_smaxd(a) SWSIM_REDUCE(d, SWSIM_MAX, a)
#define simd_reduc_smaxs(a) SWSIM_REDUCE(s, SWSIM_MAX, a)
#define simd_reduc_smind(a) SWSIM_REDUCE(d, SWSIM_MIN, a)
#define simd_reduc_smins(a) SWSIM_REDUCE(s, SWSIM_MIN, a)

#endif
