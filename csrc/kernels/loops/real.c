/* Arithmetic, rounding and classification of real floats.
 * Built once for each of: float32 float64 */
#include <math.h>

#include "kernels/loops/shapes.h"
#include "simd/math/basics.h"

#include "kernels/loops/decimals.inc"
#include "kernels/loops/ordering.inc"

#define WHOLE_FROM (ELEMENT_BITS == 32 ? 0x1p23 : 0x1p52) /* larger values have no fraction */

SD_INLINE vec add_op(vec a, vec b) { return a + b; }
SD_INLINE vec subtract_op(vec a, vec b) { return a - b; }
SD_INLINE vec multiply_op(vec a, vec b) { return a * b; }
SD_INLINE vec divide_op(vec a, vec b) { return a / b; }
SD_INLINE vec negative_op(vec a) { return -a; }
SD_INLINE vec square_op(vec a) { return a * a; }
SD_INLINE vec reciprocal_op(vec a) { return 1 / a; }
SD_INLINE vec sqrt_op(vec a) { return square_root(a); }
SD_INLINE vec abs_op(vec a) { return vabs(a); }
SD_INLINE vec copysign_op(vec a, vec b) { return vcopysign(a, b); }
SD_INLINE vec floor_op(vec a) { return vfloor(a); }
SD_INLINE vec ceil_op(vec a) { return vceil(a); }
SD_INLINE vec trunc_op(vec a) { return vtrunc(a); }
SD_INLINE vec rint_op(vec a) { return vrint(a); }
SD_INLINE vec trunc_divide_op(vec a, vec b) { return vtrunc(a / b); }
SD_INLINE vec deg2rad_op(vec a) { return a * (elem)(M_PI / 180); }
SD_INLINE vec rad2deg_op(vec a) { return a * (elem)(180 / M_PI); }
SD_INLINE vmask isnan_op(vec a) { return a != a; }
SD_INLINE vmask isinf_op(vec a) { return vabs(a) == (elem)INFINITY; }
SD_INLINE vmask isfinite_op(vec a) { return vabs(a) < (elem)INFINITY; }
SD_INLINE vmask signbit_op(vec a) { return (vmask)a < 0; }
SD_INLINE vec sign_op(vec a) { return vselect(vabs(a) > 0, vcopysign(splat(1), a), a + 0); }

SD_INLINE vec nextafter_op(vec a, vec toward) {
    vmask inward = (a < toward) ^ (a > 0);
    vec next = (vec)((vmask)a + (inward | 1));
    next = vselect(a == 0, vcopysign((vec)((vmask){0} + 1), toward), next);
    return vselect((a != a) | (toward != toward), a + toward, vselect(a == toward, toward, next));
}

SD_NOINLINE vec fmod_lanes(vec a, vec b) {
    EACH_LANE (a) a[i] = (elem)fmod(a[i], b[i]);
    return a;
}

/* Exact on either path. The rounded quotient can only be one too large. */
SD_INLINE vec fmod_op(vec a, vec b) {
    vec size = vabs(b), quotient = vfloor(vabs(a) / size);
    if (!HAS_FMA || vany(~((quotient < (elem)WHOLE_FROM) & isfinite_op(b))))
        return fmod_lanes(a, b);
    vec rest = vfma(-quotient, size, vabs(a));
    return vcopysign(vselect(rest < 0, rest + size, rest), a);
}

/* Whether truncation, which left `rest`, stopped one above the floor. */
SD_INLINE vmask above_floor(vec rest, vec b) { return (rest != 0) & ((rest < 0) ^ (b < 0)); }

SD_INLINE vec remainder_op(vec a, vec b) {
    vec rest = fmod_op(a, b);
    return vselect(rest == 0, vcopysign(rest, b), vselect(above_floor(rest, b), rest + b, rest));
}

/* Python's definition: the quotient that goes with the exact remainder, so 2.0 // 0.2 is 9. */
SD_INLINE vec floor_divide_op(vec a, vec b) {
    vec rest = fmod_op(a, b), near = (a - rest) / b;
    near = vselect(above_floor(rest, b), near - 1, near);
    vec whole = vfloor(near);
    whole = vselect(near - whole > (elem)0.5, whole + 1, whole);
    return vselect(b == 0, a / b, vselect(near == 0, vcopysign(near, a / b), whole));
}

#define LOOPS(X) \
    ORDERING_LOOPS(X) \
    X(map2, add, 1) \
    X(map2, subtract, 1) \
    X(map2, multiply, 1) \
    X(map2, divide, 2) \
    X(map1, negative, 1) \
    X(map1, square, 1) \
    X(map1, reciprocal, 2) \
    X(map1, sqrt, 3) \
    X(map1, abs, 1) \
    X(map2, copysign, 1) \
    X(map1, floor, 1) \
    X(map1, ceil, 1) \
    X(map1, trunc, 1) \
    X(map1, rint, 1) \
    X(map2, round_right, 2) \
    X(map2, round_left, 2) \
    X(map2, trunc_divide, 2) \
    X(map1, deg2rad, 1) \
    X(map1, rad2deg, 1) \
    X(test1, isnan, 1) \
    X(test1, isinf, 1) \
    X(test1, isfinite, 1) \
    X(test1, signbit, 1) \
    X(map1, sign, 1) \
    X(map2, nextafter, 2) \
    X(map2, fmod, 4) \
    X(map2, remainder, 4) \
    X(map2, floor_divide, 6)

#define TABLE sd_arithmetic_loops
#include "kernels/loops/table.inc"
