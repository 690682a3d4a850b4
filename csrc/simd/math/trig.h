/* Sine, cosine and tangent: |x| = n pi/2 + r, and a polynomial in r for each of sin and cos. */
#pragma once

#include "simd/math/pair.h"

/* Up to here, three floats hold enough of pi/2 for every angle. */
#define HUGE_ANGLE BY_PRECISION(0x1p17, 0x1p36)

typedef struct {
    vpair r;
    vunsigned n; /* only the low two bits count */
} vangle;

/* size * 2/pi modulo 4, with 126 bits after the point (Payne and Hanek). Earlier bits of 2/pi than
 * the 192 used here would add multiples of 4. */
SD_INLINE unsigned __int128 quarter_turns(double size) {
    uint64_t bits, window[3];
    memcpy(&bits, &size, sizeof bits);
    const int first = (int)(bits >> 52) - 1075 + 62, shift = first % 64;
    const uint64_t *words = TWO_OVER_PI_BITS + first / 64;
    for (int i = 0; i < 3; i++) window[i] = words[i] << shift | words[i + 1] >> 1 >> (63 - shift);
    const unsigned __int128 digits = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    return (digits * window[0] << 64) + digits * window[1] + (digits * window[2] >> 64);
}

SD_OUT_OF_LINE vangle with_huge_angles(vec size, vangle angle) {
    const unsigned __int128 quarter_pi = UINT64_C(0xc90fdaa22168c235); /* times 2^64 */
    EACH_LANE (size) {
        if (size[i] == INFINITE) angle.r.high[i] = NAN;
        if (!(size[i] > HUGE_ANGLE && size[i] < INFINITE)) continue;
        unsigned __int128 turns = quarter_turns(size[i]), rest = turns << 2;
        const bool rounds_up = rest >> 127;
        if (rounds_up) rest = -rest;
        const int zeros = __builtin_clzll((uint64_t)(rest >> 64) | 1);
        const int64_t r = (int64_t)((rest << zeros >> 64) * quarter_pi >> 66);
        const double unit = (rounds_up ? -0x1p-61 : 0x1p-61) / (double)(UINT64_C(1) << zeros);
        angle.r.high[i] = (elem)((elem)r * unit);
        angle.r.low[i] = (elem)((elem)(r - (int64_t)(elem)r) * unit);
        angle.n[i] = (unsigned)(turns >> 126) + rounds_up;
    }
    return angle;
}

/* Without `as_pair`, r.high alone is the rounded remainder. */
SD_INLINE vangle reduce_angle(vec size, bool as_pair) {
    vec rounded = vfma(size, splat(M_2_PI), splat(ROUNDER)), n = rounded - ROUNDER;
    vec head = fused(n, splat(-HALF_PI_1), size); /* exact */
    vangle angle = {.n = (vunsigned)rounded};
    if (as_pair) {
        vpair middle = exact_product(n, splat(-HALF_PI_2));
        angle.r = ordered_sum(head, middle.high);
        angle.r.low += vfma(n, splat(-HALF_PI_3), middle.low);
    } else {
        angle.r.high = vfma(n, splat(-HALF_PI_3), fused(n, splat(-HALF_PI_2), head));
    }
    if (SD_UNLIKELY(any_lane(is_less(splat(HUGE_ANGLE), size))))
        return with_huge_angles(size, angle);
    return angle;
}

/* sin(r + n pi/2) */
SD_INLINE vec sine_in_quadrant(vec r, vunsigned n) {
    vtest even = has_none_of((vmask)n, 1);
    vec square = r * r, first = pick(even, r, splat(1));
    vec rest = pick(even, polynomial(square, SIN_TERMS), polynomial(square, COS_TERMS));
    return flip_sign(vfma(first * square, rest, first), (vec)(n << (PART_BITS - 2)));
}

/* Worst error: 1.56 ULP in float32, 1.46 in float64. */
SD_INLINE vec vsin(vec x) {
    vangle angle = reduce_angle(vabs(x), false);
    return flip_sign(sine_in_quadrant(angle.r.high, angle.n), x);
}

/* Worst error: 1.56 ULP in float32, 1.50 in float64. */
SD_INLINE vec vcos(vec x) {
    vangle angle = reduce_angle(vabs(x), false);
    return sine_in_quadrant(angle.r.high, angle.n + 1);
}

/* Worst error: 1.22 ULP in float32, 1.18 in float64. */
SD_INLINE vec vtan(vec x) {
    vangle angle = reduce_angle(vabs(x), true);
    vec r = angle.r.high, square = r * r, bend = polynomial(square, COS_TERMS);
    vpair cosine = {vfma(square, bend, splat(1)), -r * angle.r.low};
    cosine.low += fused(square, bend, 1 - cosine.high);
    vpair sine =
        ordered_sum(r, vfma(r * square, polynomial(square, SIN_TERMS), angle.r.low * cosine.high));
    vtest even = has_none_of((vmask)angle.n, 1);
    vpair ratio = pair_quotient(pick_pair(even, sine, cosine), pick_pair(even, cosine, sine));
    return flip_sign(ratio.high + ratio.low, (vec)((vunsigned)x ^ angle.n << (PART_BITS - 1)));
}
