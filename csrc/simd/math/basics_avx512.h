/* The operations of basics_portable.h with AVX-512, where comparisons live in mask registers. */
#pragma once

#if PART_BITS == 32
typedef __mmask16 vtest;
#define ON_FLOATS(name, suffix) _mm512_##name##_ps##suffix
#else
typedef __mmask8 vtest;
#define ON_FLOATS(name, suffix) _mm512_##name##_pd##suffix
#endif

SD_INLINE vtest is_less(vec a, vec b) { return ON_FLOATS(cmp, _mask)(a, b, _CMP_LT_OQ); }
SD_INLINE vtest is_not_less(vec a, vec b) { return ON_FLOATS(cmp, _mask)(a, b, _CMP_NLT_UQ); }
SD_INLINE vtest is_equal(vec a, vec b) { return ON_FLOATS(cmp, _mask)(a, b, _CMP_EQ_OQ); }
SD_INLINE vtest is_unequal(vec a, vec b) { return ON_FLOATS(cmp, _mask)(a, b, _CMP_NEQ_UQ); }
SD_INLINE vtest is_irregular(vec x) { return ON_FLOATS(fpclass, _mask)(x, 0xff); }
SD_INLINE bool any_lane(vtest test) { return test; }
SD_INLINE vec pick(vtest test, vec yes, vec no) { return ON_FLOATS(mask_mov, )(no, test, yes); }
SD_INLINE vec size_at_most(vec x, elem limit) { return ON_FLOATS(range, )(x, splat(limit), 10); }
SD_INLINE vec within(vec x, elem limit) { return ON_FLOATS(range, )(x, splat(limit), 2); }
SD_INLINE vec scale(vec x, vec n) { return ON_FLOATS(scalef, )(x, n); }

#define SCALING_IS_SLOW false

SD_INLINE vec scale_or_zero(vtest nonzero, vec x, vec n) {
    return ON_FLOATS(maskz_scalef, )(nonzero, x, n);
}

SD_INLINE vec exponent_field(vmask bits) {
    return __builtin_convertvector(bits >> FRACTION_BITS, vec);
}

#if PART_BITS == 32
SD_INLINE vtest has_none_of(vmask a, int64_t bits) {
    return _mm512_testn_epi32_mask((__m512i)a, _mm512_set1_epi32((int32_t)bits));
}

SD_INLINE vec look_up(const elem *table, vunsigned index) {
    return _mm512_permutexvar_ps((__m512i)index, load(table));
}

SD_INLINE vec square_root(vec x) { return vsqrt(x); }
#else
SD_INLINE vtest has_none_of(vmask a, int64_t bits) {
    return _mm512_testn_epi64_mask((__m512i)a, _mm512_set1_epi64(bits));
}

SD_INLINE vec look_up(const elem *table, vunsigned index) {
    return _mm512_permutex2var_pd(load(table), (__m512i)index, load(table + 8));
}

/* Newton's method, in half the instruction's time. The last step is made once too short and once
 * too long, and if both round to one number, so does the true root. */
SD_INLINE vec square_root(vec x) {
    vec estimate = _mm512_rsqrt14_pd(x), root = x * estimate, slope = estimate * 0.5;
    vec error = vfma(-root, slope, splat(0.5));
    root = vfma(root, error, root), slope = vfma(slope, error, slope);
    root = vfma(vfma(-root, root, x), slope, root);
    vec rest = vfma(-root, root, x), found = vfma(rest, slope * (1 - 0x1p-20), root);
    vtest unsure = is_unequal(found, vfma(rest, slope * (1 + 0x1p-20), root));
    return SD_UNLIKELY(any_lane(unsure | is_less(x, splat(0x1p-900)))) ? vsqrt(x) : found;
}
#endif
