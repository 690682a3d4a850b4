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
SD_INLINE vec scale(vec x, vec n) { return ON_FLOATS(scalef, )(x, n); }
SD_INLINE vec scale_by_floor(vec x, vec n) { return scale(x, n); }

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
#else
SD_INLINE vtest has_none_of(vmask a, int64_t bits) {
    return _mm512_testn_epi64_mask((__m512i)a, _mm512_set1_epi64(bits));
}

SD_INLINE vec look_up(const elem *table, vunsigned index) {
    return _mm512_permutex2var_pd(load(table), (__m512i)index, load(table + 8));
}
#endif
