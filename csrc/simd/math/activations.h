/* Smooth activation functions and their slopes.
 *
 * Each is made of its tail: its size at -t, which decays exponentially. A tail is scaled by its
 * power of two last of all, so it stays relatively accurate until it underflows itself. Symmetry
 * gives the rest, as in silu(t) = t + silu(-t), with no cancellation and no infinity times zero.
 * Only the sigmoid has one formula for both signs. */
#pragma once

#include "simd/math/gelu_constants.h"
#include "simd/math/log_pair.h"

/* A small exponential: mantissa * 2^floor(rounded - SIXTEENTHS). */
typedef struct {
    vec mantissa, rounded;
    bool in_range;
} vdecay;

/* Every tail is 0 once its exponential is under 2 to this power. */
#define VANISHING BY_PRECISION(-160, -1088)

SD_INLINE vec times_decay(vec factor, vdecay e) {
    vtest nonzero = is_not_less(e.rounded, splat(SIXTEENTHS + VANISHING));
    return scale_by_floor(factor * e.mantissa, e.rounded, e.in_range, nonzero);
}

SD_INLINE vec decay_value(vdecay e) { return times_decay(splat(1), e); }

/* exp_from_table for the argument rate * r. The rate goes into the constants, and costs nothing. */
SD_INLINE vec exp_at_rate(vec rounded, vec r, elem rate) {
    enum { COUNT = SD_LENGTH(EXP_SIXTEENTH_TERMS) };
    elem terms[1 + COUNT] = {rate}, power = rate;
#pragma GCC unroll 8
    for (int k = 0; k < COUNT; k++) terms[1 + k] = EXP_SIXTEENTH_TERMS[k] * (power *= rate);
    vec entry = look_up(EXP_TABLE, (vunsigned)rounded);
    return vfma(entry * r, polynomial(r, terms), entry);
}

/* exp(-t) */
SD_INLINE vdecay linear_decay(vec t, bool in_range) {
    vec rounded = vfma(t, splat(-LOG2_E_1), splat(SIXTEENTHS)), n = rounded - SIXTEENTHS;
    vec r = vfma(n, splat(LN2_2), vfma(n, splat(LN2_1), t));
    return (vdecay){exp_at_rate(rounded, r, -1), rounded, in_range};
}

/* exp(-t^2 / 2). An error in the exponent is a relative one in the result, so the square is not
 * rounded until the multiple of ln 2 has been taken from it. */
SD_INLINE vdecay gaussian_decay(vec t, bool in_range) {
    vec rounded = vfma(t * t, splat(LOG2_E_1 / -2), splat(SIXTEENTHS)), n = rounded - SIXTEENTHS;
    vec r = vfma(n, splat(2 * LN2_2), fused(t, t, n * (2 * LN2_1)));
    return (vdecay){exp_at_rate(rounded, r, -0.5), rounded, in_range};
}

/* exp(-GELU_RATE t (t^2 + GELU_OFFSET)), with the same care. */
SD_INLINE vdecay cubic_decay(vec t, bool in_range) {
    vec high = vfma(t, t, splat(GELU_OFFSET_1));
    vec low = fused(t, t, GELU_OFFSET_1 - high) + GELU_OFFSET_2;
    vec rounded = vfma(t * (-GELU_RATE * LOG2_E_1), high, splat(SIXTEENTHS));
    vec n = rounded - SIXTEENTHS;
    vec rest = vfma(n, splat(GELU_STEP_2), vfma(t, low, fused(t, high, n * GELU_STEP_1)));
    return (vdecay){exp_at_rate(rounded, rest, -GELU_RATE), rounded, in_range};
}

/* Up to `normal`, a tail and its exponential are normal numbers, though negligible beside 1 at the
 * end. At `limit` they have vanished. */
typedef struct {
    vdecay (*decay)(vec t, bool in_range);
    elem normal, limit;
} tail_kind;

#define LINEAR_TAIL ((tail_kind){linear_decay, BY_PRECISION(80, 700), BY_PRECISION(112, 756)})
#define GAUSSIAN_TAIL ((tail_kind){gaussian_decay, BY_PRECISION(12.5, 37), BY_PRECISION(15, 39)})
#define CUBIC_TAIL ((tail_kind){cubic_decay, BY_PRECISION(9.5, 21), BY_PRECISION(11, 21.7)})

typedef vec tail_function(vec t, vdecay e);

/* The tail at |x|. It is a step shorter where the caller sees to NaN. */
SD_INLINE vec tail_at(vec x, tail_kind kind, tail_function tail, bool keeps_nan) {
    vec t = vabs(x);
    if (!SCALING_IS_SLOW || SD_UNLIKELY(any_lane(is_less(splat(kind.normal), t)))) {
        t = keeps_nan ? at_most(t, kind.limit) : size_at_most(x, kind.limit);
        return tail(t, kind.decay(t, false));
    }
    return tail(t, kind.decay(t, true));
}

/* For a tail that positive x only subtract from something far larger: it need not underflow. */
SD_INLINE vec left_tail(vec x, tail_kind kind, tail_function tail, bool keeps_nan) {
    return tail_at(at_most(x, kind.normal), kind, tail, keeps_nan);
}

/* max(x, 0) - tail(|x|) */
SD_INLINE vec ramp(vec x, tail_kind kind, tail_function tail) {
    return at_least(x, -0.0) - left_tail(x, kind, tail, false);
}

/* tail(-x) for negative x, and 1 - tail(x) for the others. */
SD_INLINE vec step(vec x, tail_kind kind, tail_function tail) {
    vec found = left_tail(x, kind, tail, true);
    return pick(is_less(x, splat(0)), found, 1 - found);
}

SD_INLINE vec sigmoid_slope_tail(vec t, vdecay e) {
    (void)t;
    vec value = decay_value(e);
    return value / vfma(value, 2 + value, splat(1));
}

/* t sigmoid(-z), where e is exp(-z). */
SD_INLINE vec gated_tail(vec t, vdecay e) { return times_decay(t / (1 + decay_value(e)), e); }

/* The slope of x sigmoid(z) at -t, where `growth` is t times the slope of z. */
SD_INLINE vec gated_slope_tail(vec growth, vdecay e) {
    vec value = decay_value(e);
    return times_decay((1 - growth + value) / vfma(value, 2 + value, splat(1)), e);
}

SD_INLINE vec cubic_slope_tail(vec t, vdecay e) {
    const elem linear = (elem)(M_2_SQRTPI * M_SQRT2);
    return gated_slope_tail(t * vfma(t * t, splat(3 * GELU_RATE), splat(linear)), e);
}

/* t Phi(-t). The rounding errors of t Q(t) all but cancel in this form of the quotient. */
SD_INLINE vec gelu_tail(vec t, vdecay e) {
    vec above = t * polynomial(t, GELU_Q_TERMS);
    return times_decay(above / vfma(above, splat(ROOT_2PI), polynomial(t, GELU_P_TERMS)), e);
}

/* Phi(-t) - t phi(t) */
SD_INLINE vec gelu_slope_tail(vec t, vdecay e) {
    vec q = polynomial(t, GELU_Q_TERMS);
    vec ratio = q / vfma(t * ROOT_2PI, q, polynomial(t, GELU_P_TERMS));
    return times_decay(vfma(t, splat((elem)(M_2_SQRTPI * M_SQRT1_2 / -2)), ratio), e);
}

/* Making up for the rounding of the exponential's table brings this within 2 ULP. */
SD_INLINE vec softplus_tail(vec t, vdecay e) {
    (void)t;
    vec value = decay_value(e);
    vpair sum = ordered_sum(splat(1), value);
    sum.low = vfma(value, look_up(EXP_TABLE_ERRORS, (vunsigned)e.rounded), sum.low);
    vpair parts = log_of_pair(sum, splat(-0.0));
    return parts.high + parts.low;
}

/* factor * sigmoid(x), for x up to where that saturates. With x = n ln 2 - r it is
 * factor 2^n / (2^n + exp(r)): the numerator is exact, and the denominator all but rounded once. */
SD_INLINE vec logistic(vec factor, vec minus_x, bool in_range) {
    vec rounded = vfma(minus_x, splat(-LOG2_E_1), splat(ROUNDER + EXPONENT_BIAS));
    vec n = rounded - (ROUNDER + EXPONENT_BIAS);
    vec head = vfma(n, splat(LN2_1), minus_x), r = vfma(n, splat(LN2_2), head);
    vtest nonzero = is_not_less(n, splat(VANISHING));
    vec power = in_range ? power_of_two(rounded) : scale_or_zero(nonzero, splat(1), n);
    vpair start = ordered_sum(splat(1), power);
    vec rest = vfma(r * r, polynomial(r, EXP_TERMS), head + vfma(n, splat(LN2_2), start.low));
    return (in_range ? factor * power : scale_or_zero(nonzero, factor, n)) / (start.high + rest);
}

SD_INLINE vec vsigmoid(vec x) {
    vec t = -at_most(x, BY_PRECISION(20, 40));
    if (!SCALING_IS_SLOW || SD_UNLIKELY(any_lane(is_less(splat(LINEAR_TAIL.normal), t))))
        return logistic(splat(1), at_most(t, LINEAR_TAIL.limit), false);
    return logistic(splat(1), t, true);
}

/* `logistic` has an exponential of its own, so nothing else of `e` is ever computed. */
SD_INLINE vec silu_tail(vec t, vdecay e) { return logistic(t, t, e.in_range); }

SD_INLINE vec vsigmoid_slope(vec x) { return tail_at(x, LINEAR_TAIL, sigmoid_slope_tail, true); }
SD_INLINE vec vsilu(vec x) { return ramp(x, LINEAR_TAIL, silu_tail); }
SD_INLINE vec vsilu_slope(vec x) { return step(x, LINEAR_TAIL, gated_slope_tail); }
SD_INLINE vec vgelu(vec x) { return ramp(x, GAUSSIAN_TAIL, gelu_tail); }
SD_INLINE vec vgelu_slope(vec x) { return step(x, GAUSSIAN_TAIL, gelu_slope_tail); }
SD_INLINE vec vgelu_tanh(vec x) { return ramp(x, CUBIC_TAIL, gated_tail); }
SD_INLINE vec vgelu_tanh_slope(vec x) { return step(x, CUBIC_TAIL, cubic_slope_tail); }

/* log(1 + exp(x)) - max(x, 0) */
SD_INLINE vec vsoftplus_excess(vec x) { return left_tail(x, LINEAR_TAIL, softplus_tail, true); }
