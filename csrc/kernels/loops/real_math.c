/* Math functions of real floats, each within 2 ULP.
 * Built once for each of: float32 float64 */
#include "kernels/loops/shapes.h"
#include "simd/math/erf.h"
#include "simd/math/hyperbolic.h"
#include "simd/math/inverse_trig.h"
#include "simd/math/pow.h"
#include "simd/math/roots.h"
#include "simd/math/trig.h"

SD_INLINE vec exp_op(vec a) { return vexp(a); }
SD_INLINE vec exp2_op(vec a) { return vexp2(a); }
SD_INLINE vec expm1_op(vec a) { return vexpm1(a); }
SD_INLINE vec log_op(vec a) { return vlog(a); }
SD_INLINE vec log2_op(vec a) { return vlog2(a); }
SD_INLINE vec log10_op(vec a) { return vlog10(a); }
SD_INLINE vec log1p_op(vec a) { return vlog1p(a); }
SD_INLINE vec sin_op(vec a) { return vsin(a); }
SD_INLINE vec cos_op(vec a) { return vcos(a); }
SD_INLINE vec tan_op(vec a) { return vtan(a); }
SD_INLINE vec asin_op(vec a) { return vasin(a); }
SD_INLINE vec acos_op(vec a) { return vacos(a); }
SD_INLINE vec atan_op(vec a) { return vatan(a); }
SD_INLINE vec sinh_op(vec a) { return vsinh(a); }
SD_INLINE vec cosh_op(vec a) { return vcosh(a); }
SD_INLINE vec tanh_op(vec a) { return vtanh(a); }
SD_INLINE vec asinh_op(vec a) { return vasinh(a); }
SD_INLINE vec acosh_op(vec a) { return vacosh(a); }
SD_INLINE vec atanh_op(vec a) { return vatanh(a); }
SD_INLINE vec cbrt_op(vec a) { return vcbrt(a); }
SD_INLINE vec erf_op(vec a) { return verf(a); }
SD_INLINE vec pow_op(vec a, vec b) { return vpow(a, b); }
SD_INLINE vec atan2_op(vec a, vec b) { return vatan2(a, b); }
SD_INLINE vec hypot_op(vec a, vec b) { return vhypot(a, b); }
SD_INLINE vec logaddexp_op(vec a, vec b) { return vlogaddexp(a, b); }

/* map2, with a loop of its own for each simple exponent. */
#define power_SIGNATURE map2_SIGNATURE
SD_INLINE void power(const sd_run *run, vec op(vec, vec)) {
    if (run->scalars >> 2 & 1) {
        const elem exponent = *(const elem *)run->data[2];
#define X(simple, formula) \
    if (exponent == simple) { \
        map1(run, formula); \
        return; \
    }
        SIMPLE_POWERS(X)
#undef X
    }
    map2(run, op);
}

#define LOOPS(X) \
    X(map1, exp, 2) \
    X(map1, exp2, 2) \
    X(map1, expm1, 4) \
    X(map1, log, 3) \
    X(map1, log2, 3) \
    X(map1, log10, 3) \
    X(map1, log1p, 5) \
    X(map1, sin, 3) \
    X(map1, cos, 3) \
    X(map1, tan, 7) \
    X(map1, asin, 4) \
    X(map1, acos, 4) \
    X(map1, atan, 4) \
    X(map1, sinh, 4) \
    X(map1, cosh, 4) \
    X(map1, tanh, 4) \
    X(map1, asinh, 9) \
    X(map1, acosh, 9) \
    X(map1, atanh, 7) \
    X(map1, cbrt, 5) \
    X(map1, erf, 5) \
    X(power, pow, 4) \
    X(map2, atan2, 3) \
    X(map2, hypot, 2) \
    X(map2, logaddexp, 8)

#define TABLE sd_math_loops
#include "kernels/loops/table.inc"
