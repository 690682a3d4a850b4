/* Inverse sine, cosine and tangent: a multiple of pi/2, plus or minus a short arc. */
#pragma once

#include "simd/math/pair.h"

/* quarters * pi/2 + factor * arc. The leading part of pi/2 is on the short side, so that the first
 * sum is not rounded more coarsely than the result. */
SD_INLINE vec add_quarter_turns(vec quarters, vec factor, vpair arc) {
    const elem leading = 1.5625, rest = (HALF_PI_1 - leading) + HALF_PI_2;
    return vfma(factor, arc.high, quarters * leading) + vfma(factor, arc.low, quarters * rest);
}

/* asin(size) where `central`, and acos(size) / 2 elsewhere. */
SD_INLINE vpair short_arc(vec size, vtest central) {
    vec from_end = vfma(size, splat(-0.5), splat(0.5));
    vec square = pick(central, size * size, from_end), sine = pick(central, size, vsqrt(from_end));
    return (vpair){sine, sine * square * polynomial(square, ASIN_TERMS)};
}

/* Worst error: 1.68 ULP in float32, 1.73 in float64. */
SD_INLINE vec vasin(vec x) {
    vtest central = is_less(vabs(x), splat(0.5));
    vec quarters = pick(central, splat(0), splat(1)), factor = pick(central, splat(1), splat(-2));
    return flip_sign(add_quarter_turns(quarters, factor, short_arc(vabs(x), central)), x);
}

/* Worst error: 1.12 ULP in float32, 1.14 in float64. */
SD_INLINE vec vacos(vec x) {
    vtest central = is_less(vabs(x), splat(0.5));
    vec quarters = pick(central, splat(1), 1 - flip_sign(splat(1), x));
    vec factor = flip_sign(pick(central, splat(-1), splat(2)), x);
    return add_quarter_turns(quarters, factor, short_arc(vabs(x), central));
}

/* atan(slope) for a slope in [0, 1]. That of 1 is set, so that 4 * atan(1) is pi. */
SD_INLINE vpair arc_of_slope(vec slope) {
    vec square = slope * slope, rest = slope * square * polynomial(square, ATAN_TERMS);
    return (vpair){
        slope, pick(is_equal(slope, splat(1)), splat((HALF_PI_1 / 2 - 1) + HALF_PI_2 / 2), rest)};
}

/* Worst error: 1.26 ULP in float32, 1.66 in float64. */
SD_INLINE vec vatan(vec x) {
    vec size = vabs(x);
    vtest steep = is_less(splat(1), size);
    vec quarters = pick(steep, splat(1), splat(0)), factor = pick(steep, splat(-1), splat(1));
    vpair arc = arc_of_slope(at_most(size, 1) / at_least(size, 1));
    return flip_sign(add_quarter_turns(quarters, factor, arc), x);
}

/* Worst error: 1.58 ULP in float32, 1.59 in float64. */
SD_INLINE vec vatan2(vec y, vec x) {
    vec rise = vabs(y), run = vabs(x);
    vtest steep = is_less(run, rise);
    vec slope = pick(steep, run, rise) / pick(steep, rise, run);
    vec diagonal = pick(is_equal(run, splat(0)), splat(0), splat(1)); /* for 0/0 and inf/inf too */
    slope = pick(is_equal(rise, run), diagonal, slope);
    vec quarters = pick(steep, splat(1), 1 - flip_sign(splat(1), x));
    vec factor = flip_sign(pick(steep, splat(-1), splat(1)), x);
    return flip_sign(add_quarter_turns(quarters, factor, arc_of_slope(slope)), y);
}
