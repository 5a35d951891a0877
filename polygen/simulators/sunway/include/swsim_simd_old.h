/* The part of simd.h that sw5cc spells in its own way, for the SW26010. One name serves doublev4 and floatv4. */
#ifndef SWSIM_SIMD_OLD_H
#define SWSIM_SIMD_OLD_H

/* The vector's type, without its qualifiers. */
#define SWSIM_TYPE(v) __typeof__(-(v))

#define simd_vfcmpeq(a, b) SWSIM_TRUTH(SWSIM_TYPE(a), (a) == (b))
#define simd_vfcmplt(a, b) SWSIM_TRUTH(SWSIM_TYPE(a), (a) < (b))
#define simd_vfcmple(a, b) SWSIM_TRUTH(SWSIM_TYPE(a), (a) <= (b))
#define simd_vseleq(c, a, b) SWSIM_SELECT(SWSIM_TYPE(a), (c) == 0, (a), (b))
#define simd_vsellt(c, a, b) SWSIM_SELECT(SWSIM_TYPE(a), (c) < 0, (a), (b))
#define simd_vselle(c, a, b) SWSIM_SELECT(SWSIM_TYPE(a), (c) <= 0, (a), (b))

/* Each pair of bits, from the lowest, picks a lane: two from `low`, and then two from `high`. */
#define simd_vshff(high, low, bits)                                                                             \
  __extension__({                                                                                               \
    SWSIM_TYPE(low) swsim_halves[2] = {low, high};                                                              \
    int swsim_bits = (bits);                                                                                    \
    (__typeof__(-swsim_halves[0])){swsim_halves[0][swsim_bits & 3], swsim_halves[0][swsim_bits >> 2 & 3],       \
                                   swsim_halves[1][swsim_bits >> 4 & 3], swsim_halves[1][swsim_bits >> 6 & 3]}; \
  })

#endif
