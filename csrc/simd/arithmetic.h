/* Products and order for the dtype being built, where C's operators are not enough. For complex
 * numbers the order is lexicographic, as in NumPy, and a mask covers both parts. */
#pragma once

#include "simd/element.h"

#ifdef ELEMENT_IS_COMPLEX

SD_INLINE vec swap_parts(vec a) {
    vec swapped = a;
    EACH_LANE (a) swapped[i] = a[i ^ 1];
    return swapped;
}

SD_INLINE vec real_twice(vec a) {
    vec both = a;
    EACH_LANE (a) both[i] = a[i & ~1u];
    return both;
}

SD_INLINE vec imaginary_twice(vec a) {
    vec both = a;
    EACH_LANE (a) both[i] = a[i | 1];
    return both;
}

SD_INLINE vec splat_parts(elem real, elem imaginary) {
    vec pairs = {0};
    EACH_LANE (pairs) pairs[i] = i % 2 ? imaginary : real;
    return pairs;
}

SD_INLINE vec vmultiply(vec a, vec b) {
    vmask crossed = (vmask)(imaginary_twice(a) * swap_parts(b));
    return vfma(real_twice(a), b, (vec)(crossed ^ (vmask)splat_parts(-0.0, 0)));
}

SD_INLINE vmask either_part(vmask mask) { return mask | (vmask)swap_parts((vec)mask); }
SD_INLINE vmask vis_nan(vec a) { return either_part(a != a); }
SD_INLINE vmask vequal(vec a, vec b) { return ~either_part(a != b); }

SD_INLINE vmask vless(vec a, vec b) {
    vmask less = a < b, tie_broken = (a == b) & (vmask)swap_parts((vec)less);
    return (vmask)real_twice((vec)(less | tie_broken)) & ~(vis_nan(a) | vis_nan(b));
}

SD_INLINE vmask vless_equal(vec a, vec b) { return vless(a, b) | vequal(a, b); }
SD_INLINE vec vone(void) { return splat_parts(1, 0); }

#elif defined(ELEMENT_IS_BOOLEAN) /* any byte but 0 is true: a view may hold other values than 1 \
                                   */

SD_INLINE vmask vis_nan(vec a) { return (vmask)(a & 0); }
SD_INLINE vmask vequal(vec a, vec b) { return (a == 0) == (b == 0); }
SD_INLINE vmask vless(vec a, vec b) { return (a == 0) & (b != 0); }
SD_INLINE vmask vless_equal(vec a, vec b) { return (a == 0) | (b != 0); }

#else

SD_INLINE vec vmultiply(vec a, vec b) { return a * b; }
#ifdef ELEMENT_IS_FLOAT
SD_INLINE vmask vis_nan(vec a) { return a != a; }
#else
SD_INLINE vmask vis_nan(vec a) { return (vmask)(a & 0); }
#endif
SD_INLINE vmask vequal(vec a, vec b) { return a == b; }
SD_INLINE vmask vless(vec a, vec b) { return a < b; }
SD_INLINE vmask vless_equal(vec a, vec b) { return a <= b; }
SD_INLINE vec vone(void) { return splat(1); }

#endif

/* NaN wins, and -0.0 is below 0.0. */
#ifdef ELEMENT_IS_FLOAT
SD_INLINE vec vmaximum(vec a, vec b) {
    return vselect(a != a, a, (vec)((vmask)vgreater_of(a, b) & ((vmask)a | (a != b))));
}

SD_INLINE vec vminimum(vec a, vec b) {
    return vselect(a != a, a, (vec)((vmask)vlesser_of(a, b) | ((vmask)a & (a == b))));
}
#else
SD_INLINE vec vmaximum(vec a, vec b) { return vselect(vis_nan(a) | vless_equal(b, a), a, b); }
SD_INLINE vec vminimum(vec a, vec b) { return vselect(vis_nan(a) | vless_equal(a, b), a, b); }
#endif
