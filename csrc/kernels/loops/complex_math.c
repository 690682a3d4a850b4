/* Math functions of complex numbers. abs, exp and sign are vector code. The others go one by one
 * through the C library in float64, whose branch cuts and special values are the standard's.
 * Built once for each of: complex64 complex128 */
#include <complex.h>

#include "kernels/loops/shapes.h"
#include "simd/math/exp.h"
#include "simd/math/roots.h"
#include "simd/math/trig.h"

typedef double complex wide;

SD_INLINE wide from_parts(double real, double imaginary) {
    return __builtin_complex(real, imaginary);
}
SD_INLINE wide widen(const char *from) {
    return from_parts(((const elem *)from)[0], ((const elem *)from)[1]);
}
SD_INLINE wide times(wide z, double factor) {
    return from_parts(creal(z) * factor, cimag(z) * factor);
}

SD_INLINE void narrow(char *to, wide z) {
    ((elem *)to)[0] = (elem)creal(z), ((elem *)to)[1] = (elem)cimag(z);
}

#define each1_SIGNATURE 1, 1, {DTYPE, DTYPE}
SD_INLINE void each1(const sd_run *run, wide op(wide)) {
    char last[ITEM];
    sd_stepper s = sd_first_step(run, last, 1, (int[4]){ITEM, ITEM});
    do narrow(s.to, op(widen(s.a)));
    while (sd_next_step(&s));
}

#define each2_SIGNATURE 1, 2, {DTYPE, DTYPE, DTYPE}
SD_INLINE void each2(const sd_run *run, wide op(wide, wide)) {
    char last[ITEM];
    sd_stepper s = sd_first_step(run, last, 1, (int[4]){ITEM, ITEM, ITEM});
    do narrow(s.to, op(widen(s.a), widen(s.b)));
    while (sd_next_step(&s));
}

/* The real (0) or the imaginary (1) parts of the numbers in two vectors. */
SD_INLINE vec every_other(vec a, vec b, int part) {
    vmask source = {0};
    EACH_LANE (source) source[i] = 2 * (int)i + part;
#ifdef __clang__
    vec found = a;
    EACH_LANE (found) found[i] = (i < LANES ? a : b)[source[i] % (2 * LANES)];
    return found;
#else
    return __builtin_shuffle(a, b, source);
#endif
}

/* A real result from a vector of real parts and one of imaginary parts. */
#define of_parts_SIGNATURE 2 * LANES, 1, {SD_PASTE(SD_, PART), DTYPE}
SD_INLINE void of_parts(const sd_run *run, vec op(vec, vec)) {
    char last[VEC_BYTES];
    sd_stepper s = sd_first_step(run, last, 2 * LANES, (int[4]){ITEM / 2, ITEM});
    do {
        const vec a = load(s.a), b = load(s.a + VEC_BYTES);
        store(s.to, op(every_other(a, b, 0), every_other(a, b, 1)));
    } while (sd_next_step(&s));
}

SD_INLINE vec abs_op(vec real, vec imaginary) { return vhypot(real, imaginary); }

/* `found`, with `op` of z for each number that has a part marked `extreme`. */
SD_NOINLINE vec with_extremes(vec z, vec found, vmask extreme, wide op(wide)) {
    for (int i = 0; i < LANES; i++)
        if (extreme[2 * i] || extreme[2 * i + 1])
            narrow((char *)&found + i * ITEM, op(widen((char *)&z + i * ITEM)));
    return found;
}

SD_INLINE vec exp_op(vec z) {
    const vmask real_lanes = splat_parts(1, 0) > 0;
    vangle angle = reduce_angle(vabs(imaginary_twice(z)), false);
    vec turn = sine_in_quadrant(angle.r.high, angle.n + ((vunsigned)real_lanes & 1));
    vec found = vexp(real_twice(z)) * flip_sign(turn, (vec)((vmask)z & ~real_lanes));
    vmask extreme = ~(vabs(z) < splat_parts(EXP_NORMAL, INFINITE));
    return SD_UNLIKELY(vany(extreme)) ? with_extremes(z, found, extreme, cexp) : found;
}

/* An infinite part beside a finite one gives a direction along its axis, as in NumPy. */
static wide sign_of_extreme(wide z) {
    const double x = creal(z), y = cimag(z);
    if (isinf(x) && !isinf(y)) return from_parts(copysign(1, x), 0);
    if (isinf(y)) return isinf(x) ? from_parts(NAN, NAN) : from_parts(0, copysign(1, y));
    if (x == 0 && y == 0) return 0;
    z = times(z, cabs(z) < 1 ? 0x1p60 : 0.5);
    const double size = cabs(z);
    return from_parts(creal(z) / size, cimag(z) / size);
}

SD_INLINE vec sign_op(vec z) {
    vec size = vhypot(z, swap_parts(z)), found = z / size;
    vmask extreme = ~((size >= SMALLEST_NORMAL) & (size < INFINITE));
    return SD_UNLIKELY(vany(extreme)) ? with_extremes(z, found, extreme, sign_of_extreme) : found;
}

SD_INLINE wide exp2_op(wide z) {
    if (!(fabs(creal(z)) < 1022)) return cexp(times(z, M_LN2));
    return times(cexp(from_parts(0, cimag(z) * M_LN2)), exp2(creal(z)));
}

SD_INLINE wide expm1_op(wide z) {
    const double x = creal(z), y = cimag(z);
    if (!(fabs(x) < 1 && isfinite(y))) return cexp(z) - 1;
    const double half_sine = sin(y / 2);
    return from_parts(expm1(x + 0) * cos(y) - 2 * half_sine * half_sine, exp(x) * sin(y));
}

SD_INLINE wide log1p_op(wide z) {
    const double x = creal(z), y = cimag(z);
    if (!(fabs(x) < 0.5 && fabs(y) < 0.5))
        return clog(from_parts(x + 1, y)); /* z + 1 may lose a -0 */
    return from_parts(log1p(2 * x + (x * x + y * y)) / 2, atan2(y, 1 + x));
}

/* Small whole exponents multiply, so that the square of 1j is exactly -1. */
SD_INLINE wide pow_op(wide base, wide exponent) {
    const double count = creal(exponent);
    if (exponent == 0) return 1;
    if (base == 0) return count > 0 ? 0 : from_parts(NAN, NAN);
    if (exponent == 0.5) return csqrt(base);
    if (cimag(exponent) != 0 || !(fabs(count) < 100) || count != (int)count)
        return cpow(base, exponent);
    const unsigned bits = (unsigned)fabs(count);
    wide power = base;
    for (int bit = 30 - __builtin_clz(bits); bit >= 0; bit--) {
        power *= power;
        if (bits >> bit & 1) power *= base;
    }
    return count < 0 ? 1 / power : power;
}

SD_INLINE wide sqrt_op(wide z) { return csqrt(z); }
SD_INLINE wide log_op(wide z) { return clog(z); }
SD_INLINE wide log2_op(wide z) { return times(clog(z), M_LOG2E); }
SD_INLINE wide log10_op(wide z) { return times(clog(z), M_LOG10E); }
SD_INLINE wide sin_op(wide z) { return csin(z); }
SD_INLINE wide cos_op(wide z) { return ccos(z); }
SD_INLINE wide tan_op(wide z) { return ctan(z); }
SD_INLINE wide asin_op(wide z) { return casin(z); }
SD_INLINE wide acos_op(wide z) { return cacos(z); }
SD_INLINE wide atan_op(wide z) { return catan(z); }
SD_INLINE wide sinh_op(wide z) { return csinh(z); }
SD_INLINE wide cosh_op(wide z) { return ccosh(z); }
SD_INLINE wide tanh_op(wide z) { return ctanh(z); }
SD_INLINE wide asinh_op(wide z) { return casinh(z); }
SD_INLINE wide acosh_op(wide z) { return cacosh(z); }
SD_INLINE wide atanh_op(wide z) { return catanh(z); }

#define LOOPS(X) \
    X(of_parts, abs, 2) \
    X(map1, exp, 5) \
    X(map1, sign, 6) \
    X(each1, sqrt, 50) \
    X(each1, exp2, 100) \
    X(each1, expm1, 100) \
    X(each1, log, 100) \
    X(each1, log2, 100) \
    X(each1, log10, 100) \
    X(each1, log1p, 100) \
    X(each1, sin, 100) \
    X(each1, cos, 100) \
    X(each1, tan, 100) \
    X(each1, asin, 100) \
    X(each1, acos, 100) \
    X(each1, atan, 100) \
    X(each1, sinh, 100) \
    X(each1, cosh, 100) \
    X(each1, tanh, 100) \
    X(each1, asinh, 100) \
    X(each1, acosh, 100) \
    X(each1, atanh, 100) \
    X(each2, pow, 100)

#define TABLE sd_math_loops
#include "kernels/loops/table.inc"
