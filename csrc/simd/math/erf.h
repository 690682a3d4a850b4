/* The error function: a series below 1, and from there 1 - 2^P(|x| - 1). */
#pragma once

#include "simd/math/exp.h"

/* Worst error: 1.32 ULP in float32, 1.30 in float64. */
SD_INLINE vec verf(vec x) {
    vec size = at_most(vabs(x), BY_PRECISION(4, 6)); /* where the result has become 1 */
    vec near = vfma(polynomial(size * size, ERF_TERMS), size, size);
    vec far = 1 - binary_exp(polynomial(size - 1, ERFC_TERMS), true);
    return flip_sign(pick(is_less(size, splat(1)), near, far), x);
}
