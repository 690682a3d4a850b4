/* Arithmetic, rounding and classification of complex numbers.
 * Built once for each of: complex64 complex128 */
#include <math.h>

#include "kernels/loops/shapes.h"

#include "kernels/loops/decimals.inc"
#include "kernels/loops/ordering.inc"

SD_INLINE vec add_op(vec a, vec b) { return a + b; }
SD_INLINE vec subtract_op(vec a, vec b) { return a - b; }
SD_INLINE vec multiply_op(vec a, vec b) { return vmultiply(a, b); }
SD_INLINE vec negative_op(vec a) { return -a; }
SD_INLINE vec square_op(vec a) { return vmultiply(a, a); }
SD_INLINE vec conj_op(vec a) { return (vec)((vmask)a ^ (vmask)splat_parts(0, -0.0)); }
SD_INLINE vec rint_op(vec a) { return vrint(a); }
SD_INLINE vmask isnan_op(vec a) { return vis_nan(a); }
SD_INLINE vmask isinf_op(vec a) { return either_part(vabs(a) == (elem)INFINITY); }
SD_INLINE vmask isfinite_op(vec a) { return ~(isnan_op(a) | isinf_op(a)); }

/* Smith's method: dividing through by the larger part of b avoids overflow on the way. */
SD_INLINE vec divide_op(vec a, vec b) {
    vec real = real_twice(b), imaginary = imaginary_twice(b);
    vec turned = conj_op(swap_parts(a)); /* a / i */
    vmask mostly_real = vabs(real) >= vabs(imaginary);
    vec large = vselect(mostly_real, real, imaginary),
        small = vselect(mostly_real, imaginary, real);
    vec ratio = small / large;
    vec top = vselect(mostly_real, a + turned * ratio, a * ratio + turned);
    return vselect(vequal(b, splat(0)), a / 0, top / (large + small * ratio));
}

SD_INLINE vec reciprocal_op(vec a) { return divide_op(vone(), a); }

#define LOOPS(X) \
    ORDERING_LOOPS(X) \
    X(map2, add, 1) \
    X(map2, subtract, 1) \
    X(map2, multiply, 1) \
    X(map2, divide, 4) \
    X(map1, negative, 1) \
    X(map1, square, 1) \
    X(map1, reciprocal, 4) \
    X(map1, conj, 1) \
    X(map1, rint, 1) \
    X(map2, round_right, 2) \
    X(map2, round_left, 2) \
    X(test1, isnan, 1) \
    X(test1, isinf, 1) \
    X(test1, isfinite, 1)

#define TABLE sd_arithmetic_loops
#include "kernels/loops/table.inc"
