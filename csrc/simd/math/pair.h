/* Numbers of twice the precision, held as unevaluated sums, for the steps that need more bits. */
#pragma once

#include "simd/math/basics.h"

typedef struct {
    vec high, low;
} vpair;

/* Exact if |a| >= |b|, or if `a` is a multiple of the last place of `b`. */
SD_INLINE vpair ordered_sum(vec a, vec b) {
    vec sum = a + b;
    return (vpair){sum, (a - sum) + b};
}

SD_INLINE vpair exact_sum(vec a, vec b) {
    vec sum = a + b, from_b = sum - a;
    return (vpair){sum, (a - (sum - from_b)) + (b - from_b)};
}

SD_INLINE vec leading_half(vec x) {
    return (vec)((vmask)x & ~(FRACTION_MASK >> (FRACTION_BITS - 1) / 2));
}

/* Without FMA this is Dekker's product, which misses at most the last bit of the low part. */
SD_INLINE vpair exact_product(vec a, vec b) {
    vec product = a * b;
    if (HAS_FMA) return (vpair){product, vfma(a, b, -product)};
    vec a1 = leading_half(a), a2 = a - a1, b1 = leading_half(b), b2 = b - b1;
    return (vpair){product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2};
}

/* a * b + c with the product kept exact even without FMA, if nothing is infinite. */
SD_INLINE vec fused(vec a, vec b, vec c) {
    if (HAS_FMA) return vfma(a, b, c);
    vpair product = exact_product(a, b), sum = exact_sum(product.high, c);
    return sum.high + (sum.low + product.low);
}

SD_INLINE vpair pick_pair(vtest test, vpair yes, vpair no) {
    return (vpair){pick(test, yes.high, no.high), pick(test, yes.low, no.low)};
}

SD_INLINE vpair pair_quotient(vpair a, vpair b) {
    vec inverse = 1 / b.high, quotient = a.high * inverse;
    vec rest = fused(-quotient, b.high, a.high) + vfma(-quotient, b.low, a.low);
    return (vpair){quotient, rest * inverse};
}

SD_INLINE vpair pair_sqrt(vpair a) {
    vec root = vsqrt(a.high);
    return (vpair){root,
                   (fused(-root, root, a.high) + a.low) / at_least(root + root, SMALLEST_NORMAL)};
}
