/* Math functions of real floats, each within 2 ULP.
 * Built once for each of: float32 float64 */
#include <math.h>

#include "kernels/loops/shapes.h"

SD_INLINE vec lanes1(vec a, double f(double)) {
    EACH_LANE (a) a[i] = (elem)f(a[i]);
    return a;
}

SD_INLINE vec lanes2(vec a, vec b, double f(double, double)) {
    EACH_LANE (a) a[i] = (elem)f(a[i], b[i]);
    return a;
}

static double logaddexp(double a, double b) {
    return a == b ? a + M_LN2 : a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

SD_INLINE vec exp_op(vec a) { return lanes1(a, exp); }
SD_INLINE vec exp2_op(vec a) { return lanes1(a, exp2); }
SD_INLINE vec expm1_op(vec a) { return lanes1(a, expm1); }
SD_INLINE vec log_op(vec a) { return lanes1(a, log); }
SD_INLINE vec log2_op(vec a) { return lanes1(a, log2); }
SD_INLINE vec log10_op(vec a) { return lanes1(a, log10); }
SD_INLINE vec log1p_op(vec a) { return lanes1(a, log1p); }
SD_INLINE vec sin_op(vec a) { return lanes1(a, sin); }
SD_INLINE vec cos_op(vec a) { return lanes1(a, cos); }
SD_INLINE vec tan_op(vec a) { return lanes1(a, tan); }
SD_INLINE vec asin_op(vec a) { return lanes1(a, asin); }
SD_INLINE vec acos_op(vec a) { return lanes1(a, acos); }
SD_INLINE vec atan_op(vec a) { return lanes1(a, atan); }
SD_INLINE vec sinh_op(vec a) { return lanes1(a, sinh); }
SD_INLINE vec cosh_op(vec a) { return lanes1(a, cosh); }
SD_INLINE vec tanh_op(vec a) { return lanes1(a, tanh); }
SD_INLINE vec asinh_op(vec a) { return lanes1(a, asinh); }
SD_INLINE vec acosh_op(vec a) { return lanes1(a, acosh); }
SD_INLINE vec atanh_op(vec a) { return lanes1(a, atanh); }
SD_INLINE vec cbrt_op(vec a) { return lanes1(a, cbrt); }
SD_INLINE vec erf_op(vec a) { return lanes1(a, erf); }
SD_INLINE vec pow_op(vec a, vec b) { return lanes2(a, b, pow); }
SD_INLINE vec atan2_op(vec a, vec b) { return lanes2(a, b, atan2); }
SD_INLINE vec hypot_op(vec a, vec b) { return lanes2(a, b, hypot); }
SD_INLINE vec logaddexp_op(vec a, vec b) { return lanes2(a, b, logaddexp); }

#define LOOPS(X) \
    X(map1, exp, 8) \
    X(map1, exp2, 8) \
    X(map1, expm1, 8) \
    X(map1, log, 8) \
    X(map1, log2, 8) \
    X(map1, log10, 8) \
    X(map1, log1p, 8) \
    X(map1, sin, 8) \
    X(map1, cos, 8) \
    X(map1, tan, 8) \
    X(map1, asin, 8) \
    X(map1, acos, 8) \
    X(map1, atan, 8) \
    X(map1, sinh, 8) \
    X(map1, cosh, 8) \
    X(map1, tanh, 8) \
    X(map1, asinh, 8) \
    X(map1, acosh, 8) \
    X(map1, atanh, 8) \
    X(map1, cbrt, 8) \
    X(map1, erf, 8) \
    X(map2, pow, 16) \
    X(map2, atan2, 16) \
    X(map2, hypot, 16) \
    X(map2, logaddexp, 16)

#define TABLE sd_math_loops
#include "kernels/loops/table.inc"
