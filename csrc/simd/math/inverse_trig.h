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

/* Worst error: 1.27 ULP in float32, 1.26 in float64. */
SD_INLINE vec vasin(vec x) {
    vtest central = is_less(vabs(x), splat(0.5));
    vec quarters = pick(central, splat(0), splat(1)), factor = pick(central, splat(1), splat(-2));
    return flip_sign(add_quarter_turns(quarters, factor, short_arc(vabs(x), central)), x);
}

/* Worst error: 1.16 ULP in float32, 1.18 in float64. */
SD_INLINE vec vacos(vec x) {
    vtest central = is_less(vabs(x), splat(0.5));
    vec quarters = pick(central, splat(1), 1 - flip_sign(splat(1), x));
    vec factor = flip_sign(pick(central, splat(-1), splat(2)), x);
    return add_quarter_turns(quarters, factor, short_arc(vabs(x), central));
}

/* quarters * pi/2 + sign * atan(low / high), for 0 <= low <= high with a finite sum. Slopes above
 * 1/2 are measured from the diagonal. */
SD_INLINE vec add_arc_of_slope(vec quarters, vec sign, vec low, vec high) {
    vtest turned = is_less(high, low + low);
    vec slope = pick(turned, low - high, low) / pick(turned, low + high, high),
        square = slope * slope;
    vpair arc = {slope, slope * square * polynomial(square, ATAN_TERMS)};
    return add_quarter_turns(pick(turned, vfma(sign, splat(0.5), quarters), quarters), sign, arc);
}

/* Worst error: 1.45 ULP in float32, 1.41 in float64. */
SD_INLINE vec vatan(vec x) {
    vec size = vabs(x);
    vtest steep = is_less(splat(1), size);
    vec quarters = pick(steep, splat(1), splat(0)), sign = pick(steep, splat(-1), splat(1));
    return flip_sign(add_arc_of_slope(quarters, sign, at_most(size, 1), at_least(size, 1)), x);
}

/* Worst error: 1.61 ULP in float32, 1.63 in float64. */
SD_INLINE vec vatan2(vec y, vec x) {
    vec rise = vabs(y), run = vabs(x);
    vec low = vlesser_of(rise, run), high = vgreater_of(run, rise); /* a NaN reaches one of them */
    if (SD_UNLIKELY(any_lane(is_irregular(low + high)))) {
        vtest large = is_less(splat(1), low),
              endless = is_equal(low, splat(INFINITE)) & is_equal(low, high);
        low = pick(endless, splat(1), pick(large, low / 4, low));
        high = pick(endless | is_equal(high, splat(0)), splat(1), pick(large, high / 4, high));
    }
    vtest steep = is_less(run, rise);
    vec quarters = pick(steep, splat(1), 1 - flip_sign(splat(1), x));
    vec sign = flip_sign(pick(steep, splat(-1), splat(1)), x);
    return flip_sign(add_arc_of_slope(quarters, sign, low, high), y);
}
