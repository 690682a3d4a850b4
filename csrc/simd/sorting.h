/* The lane operations that sorting is made of, for a real element type of 32 or 64 bits. No lane
 * may hold NaN. A `lane_set` has bit i set for lane i. */
#pragma once

#include "simd/element.h"

typedef uint64_t lane_set;

#define ALL_LANES ((UINT64_C(1) << LANES) - 1)

/* Given a count, clang unrolls before inlining makes the bounds constant, and then never again. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 64")
#endif

SD_INLINE vmask lane_numbers(void) {
    vmask numbers = {0};
    UNROLLED
    for (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

/* Picks from the lanes of `a` followed by those of `b`. `picks` must fold to a constant. */
SD_INLINE vec shuffle(vec a, vec b, vmask picks) {
#ifdef __clang__
    vec picked = a;
    UNROLLED
    for (int i = 0; i < LANES; i++)
        picked[i] = picks[i] < LANES ? a[picks[i] % LANES] : b[picks[i] % LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, picks);
#endif
}

/* Leaves each lane's lesser value in `a` and its greater in `b`. */
SD_INLINE void order_lanes(vec *a, vec *b) {
#if defined(ELEMENT_IS_FLOAT)
    vec low = vlesser_of(*a, *b), high = vgreater_of(*b, *a);
#elif defined(ISA_AVX512)
    /* Intel has one port for wide integer minima and maxima, and two for a three-way xor. */
    __m512i x = (__m512i)*a, y = (__m512i)*b;
    vec low = (vec)SD_PASTE(_mm512_min_epi, ELEMENT_BITS)(x, y);
    vec high = (vec)_mm512_ternarylogic_epi32(x, y, (__m512i)low, 0x96);
#elif defined(ISA_AVX2) && ELEMENT_BITS == 32
    vec low = (vec)_mm256_min_epi32((__m256i)*a, (__m256i)*b);
    vec high = (vec)_mm256_max_epi32((__m256i)*a, (__m256i)*b);
#else
    vec change = (*a ^ *b) & (*a > *b), low = *a ^ change, high = *b ^ change;
#endif
    *a = low, *b = high;
}

/* The lanes in which a < b. */
SD_INLINE lane_set lanes_below(vec a, vec b) {
#if defined(ISA_AVX512) && defined(ELEMENT_IS_FLOAT) && ELEMENT_BITS == 32
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
#elif defined(ISA_AVX512) && defined(ELEMENT_IS_FLOAT)
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#elif defined(ISA_AVX512) && ELEMENT_BITS == 32
    return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
#elif defined(ISA_AVX512)
    return _mm512_cmplt_epi64_mask((__m512i)a, (__m512i)b);
#elif defined(ISA_AVX2) && ELEMENT_BITS == 32
    return (lane_set)_mm256_movemask_ps((__m256)(a < b));
#elif defined(ISA_AVX2)
    return (lane_set)_mm256_movemask_pd((__m256d)(a < b));
#else
    lane_set below = 0;
    EACH_LANE (a) below |= (lane_set)(a[i] < b[i]) << i;
    return below;
#endif
}

#if defined(ISA_AVX512) && ELEMENT_BITS == 32

/* The chosen lanes in their order, and then the others. Two compressions in registers take the
 * place of a table; compressing straight to memory is very slow on Zen 4. */
SD_INLINE vec chosen_first(vec value, lane_set chosen) {
    __m512i lanes = (__m512i)value;
    vec others = (vec)_mm512_mask_compress_epi32(lanes, (__mmask16)~chosen, lanes);
    others = shuffle(others, others, LANES - 1 - lane_numbers());
    return (vec)_mm512_mask_compress_epi32((__m512i)others, (__mmask16)chosen, lanes);
}

#elif defined(ISA_AVX2) || defined(ISA_AVX512)

/* For each set of eight lanes, a nibble per place: first its members' numbers, then the others'. */
#define MEMBERS_UNDER(set, i) __builtin_popcount((set) & ((1 << (i)) - 1))
#define PLACE(set, i) \
    ((set) >> (i) & 1 ? MEMBERS_UNDER(set, i) : MEMBERS_UNDER(set, 8) + (i) - MEMBERS_UNDER(set, i))
#define NIBBLE(set, i) ((uint32_t)(i) << 4 * PLACE(set, i))
#define ORDER_1(s) \
    NIBBLE(s, 1) | NIBBLE(s, 2) | NIBBLE(s, 3) | NIBBLE(s, 4) | NIBBLE(s, 5) | NIBBLE(s, 6) | NIBBLE(s, 7)
#define ORDER_4(s) ORDER_1(s), ORDER_1(s + 1), ORDER_1(s + 2), ORDER_1(s + 3)
#define ORDER_16(s) ORDER_4(s), ORDER_4(s + 4), ORDER_4(s + 8), ORDER_4(s + 12)
#define ORDER_64(s) ORDER_16(s), ORDER_16(s + 16), ORDER_16(s + 32), ORDER_16(s + 48)
/* AVX2 moves a 64-bit lane as two of 32 bits, so there each member counts twice. */
#define TWICE_4(s) ORDER_1(s), ORDER_1(s + 3), ORDER_1(s + 12), ORDER_1(s + 15)

SD_INLINE vec chosen_first(vec value, lane_set chosen) {
#if LANES == 8
    static const uint32_t orders[] = {ORDER_64(0), ORDER_64(64), ORDER_64(128), ORDER_64(192)};
#else
    static const uint32_t orders[] = {TWICE_4(0), TWICE_4(48), TWICE_4(192), TWICE_4(240)};
#endif
    vuint32 order = (vuint32){0} + orders[chosen];
#if defined(ISA_AVX512)
    vuint64 picks = (vuint64)order >> (vuint64){0, 4, 8, 12, 16, 20, 24, 28};
    return (vec)_mm512_permutexvar_epi64((__m512i)picks, (__m512i)value);
#else
    vuint32 picks = order >> (vuint32){0, 4, 8, 12, 16, 20, 24, 28};
    return (vec)_mm256_permutevar8x32_epi32((__m256i)value, (__m256i)picks);
#endif
}

#endif

/* Writes the chosen lanes, in order, from `to` on, and counts them. It may write a whole vector. */
SD_INLINE int64_t store_chosen(elem *to, vec value, lane_set chosen) {
#if defined(ISA_AVX512) || defined(ISA_AVX2)
    store(to, chosen_first(value, chosen));
    return __builtin_popcountll(chosen);
#else
    int64_t count = 0;
    EACH_LANE (value) to[count] = value[i], count += chosen >> i & 1;
    return count;
#endif
}

/* `store_chosen` at `low`, while the other lanes are written so that they end at `high`. It may
 * write a whole vector at each; the two must be the same place or not overlap. */
SD_INLINE int64_t store_apart(elem *low, elem *high, vec value, lane_set chosen) {
#if defined(ISA_AVX512) || defined(ISA_AVX2)
    vec both = chosen_first(value, chosen);
    store(high - LANES, both), store(low, both);
    return __builtin_popcountll(chosen);
#else
    int64_t count = 0;
    EACH_LANE (value) {
        low[count] = high[count - (int64_t)i - 1] = value[i];
        count += chosen >> i & 1;
    }
    return count;
#endif
}

/* Writes the first `count` lanes, and nothing beyond them. */
SD_INLINE void store_first(elem *to, vec value, int64_t count) {
#if defined(ISA_AVX512)
    _mm512_mask_storeu_epi32(to, (__mmask16)((1u << count * (ITEM / 4)) - 1), (__m512i)value);
#else
    EACH_LANE (value)
        if ((int64_t)i < count) to[i] = value[i];
#endif
}
