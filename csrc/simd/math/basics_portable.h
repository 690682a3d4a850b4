/* The operations of basics.h that AVX-512 has instructions for. This is their definition. */
#pragma once

/* The outcome of a comparison in each lane. Combine them with & and |. */
typedef vmask vtest;

SD_INLINE vtest is_less(vec a, vec b) { return a < b; }
SD_INLINE vtest is_not_less(vec a, vec b) { return ~(a < b); }
SD_INLINE vtest is_equal(vec a, vec b) { return a == b; }
SD_INLINE vtest is_unequal(vec a, vec b) { return a != b; }
SD_INLINE vtest has_none_of(vmask a, int64_t bits) {
    return (a & (SD_PASTE(sd_int, PART_BITS))bits) == 0;
}

/* Anything but a positive, normal, finite number. */
SD_INLINE vtest is_irregular(vec x) {
    return (vmask)((vunsigned)x + (FRACTION_MASK + 1)) < 2 * (FRACTION_MASK + 1);
}

#if defined(ISA_AVX2)
SD_INLINE bool any_lane(vtest test) { return _mm256_movemask_ps((__m256)test); }
#else
SD_INLINE bool any_lane(vtest test) { return vany(test); }
#endif

SD_INLINE vec pick(vtest test, vec yes, vec no) {
#if defined(ISA_AVX2) && PART_BITS == 32
    return _mm256_blendv_ps(no, yes, (vec)test);
#elif defined(ISA_AVX2)
    return _mm256_blendv_pd(no, yes, (vec)test);
#else
    return vselect(test, yes, no);
#endif
}

/* For a NaN, these two give a NaN or the limit. */
SD_INLINE vec size_at_most(vec x, elem limit) { return at_most(vabs(x), limit); }
SD_INLINE vec within(vec x, elem limit) { return at_most(at_least(x, -limit), limit); }

/* The entry of a table of 16 that the low four bits of `index` name. */
SD_INLINE vec look_up(const elem *table, vunsigned index) {
#if defined(ISA_AVX2) && PART_BITS == 32
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load(table), (__m256i)index),
                            _mm256_permutevar8x32_ps(load(table + 8), (__m256i)index),
                            (__m256)(index << 28));
#elif defined(ISA_AVX2) /* gather instructions are slower than this on most CPUs */
    index &= 15;
    return _mm256_blend_pd(_mm256_blend_pd(splat(table[index[0]]), splat(table[index[1]]), 2),
                           _mm256_blend_pd(splat(table[index[2]]), splat(table[index[3]]), 8), 12);
#else
    vec found = {0};
    index &= 15;
    EACH_LANE (found) found[i] = table[index[i]];
    return found;
#endif
}

/* What stands left of a float's fraction bits, as a signed number. */
SD_INLINE vec exponent_field(vmask bits) {
#if PART_BITS == 32
    return __builtin_convertvector(bits >> FRACTION_BITS, vec);
#else
    vec offset = splat(ROUNDER + 2048); /* its bit 11 turns two's complement into an excess */
    return (vec)(((vunsigned)bits >> FRACTION_BITS) ^ (vunsigned)offset) - offset;
#endif
}

/* x * 2^n, rounded once, for a whole n of less than twice the exponent range. Only the second of
 * the two products may overflow or underflow. */
SD_INLINE vec scale(vec x, vec n) {
    const elem offset = ROUNDER + EXPONENT_BIAS;
    vec half = vfma(n, splat(0.5), splat(offset));
    return x * power_of_two(half) * power_of_two(n - half + 2 * offset);
}

/* Whether it pays to test for the cases in which one product would do. */
#define SCALING_IS_SLOW true

/* `scale` by the floor of a multiple of 1/16, or zero where `nonzero` fails. CPUs are very slow to
 * underflow, so it pays to rule out the lanes that would. */
SD_INLINE vec scale_or_zero(vtest nonzero, vec x, vec n) {
    return scale((vec)((vmask)x & nonzero), (vec)((vmask)(n - (elem)(15.0 / 32)) & nonzero));
}

/* The same as vsqrt, for where nothing else hides that instruction's time. */
SD_INLINE vec square_root(vec x) { return vsqrt(x); }
