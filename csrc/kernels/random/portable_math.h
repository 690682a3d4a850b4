/* The logarithm, exponential, sine and cosine that samplers use, for the dtype being built.
 *
 * They take only +, -, *, / and square roots, each rounded on its own, and so give the same bits on
 * every CPU. The series are Taylor's, cut off below half a unit in the last place. There are no
 * branches, so that loops over them vectorise. */
#pragma once

#include "simd/element.h"

#if ELEMENT_BITS == 32
typedef float real;
typedef uint32_t word;
typedef int32_t signed_word;
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, ATANH_TERMS = 4, SINE_TERMS = 5, COSINE_TERMS = 6 };
#define real_sqrt __builtin_sqrtf
#else
typedef double real;
typedef uint64_t word;
typedef int64_t signed_word;
enum {
    FRACTION_BITS = 52,
    EXPONENT_BIAS = 1023,
    ATANH_TERMS = 9,
    SINE_TERMS = 8,
    COSINE_TERMS = 9
};
#define real_sqrt __builtin_sqrt
#endif

#define SIGN_BIT ((word)1 << (ELEMENT_BITS - 1))
#define FRACTION_MASK (((word)1 << FRACTION_BITS) - 1)
#define LN2 0.6931471805599453094
#define SQRT_HALF 0.7071067811865475244
#define HALF_PI 1.5707963267948966192

SD_INLINE word bits_of(real value) {
    word bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SD_INLINE real real_of(word bits) {
    real value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* An integer below 2**FRACTION_BITS. Only AVX-512 has an instruction for 64-bit lanes. */
SD_INLINE real small_integer(word value) {
    const real unit_place = (real)((word)1 << FRACTION_BITS);
    return real_of(value | bits_of(unit_place)) - unit_place;
}

/* The top FRACTION_BITS + 1 bits as a number in [0, 1). */
SD_INLINE real unit_interval(word bits) {
    word top = bits >> (ELEMENT_BITS - FRACTION_BITS - 1);
    real half = real_of(bits_of(0.5) | (top & FRACTION_MASK)); /* right if the first bit is set */
    return half - real_of(((top >> FRACTION_BITS) - 1) & bits_of(0.5));
}

/* The sum of coefficients[i * step] * x**i. */
SD_INLINE real polynomial(real x, const real *coefficients, int step, int terms) {
    real sum = coefficients[(terms - 1) * step];
#pragma GCC unroll 16
    for (int i = terms - 2; i >= 0; i--) sum = sum * x + coefficients[i * step];
    return sum;
}

/* (1 + excess) * 2**exponent, with 1 + excess between the square roots of 1/2 and 2. */
typedef struct {
    real excess, exponent;
} reduced;

/* For a positive normal number. */
SD_INLINE reduced reduce(real x) {
    word shifted = bits_of(x) + (bits_of(1) - bits_of((real)SQRT_HALF));
    return (reduced){real_of((shifted & FRACTION_MASK) + bits_of((real)SQRT_HALF)) - 1,
                     small_integer(shifted >> FRACTION_BITS) - EXPONENT_BIAS};
}

/* log(1 + f) = 2 atanh(s), where s = f / (2 + f) and so 2s = f - sf. */
SD_INLINE real log_of_reduced(reduced x) {
    static const real series[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9, 2. / 11,
                                  2. / 13, 2. / 15, 2. / 17, 2. / 19};
    real f = x.excess, s = f / (2 + f), square = s * s;
    return x.exponent * (real)LN2 +
           (f - s * (f - square * polynomial(square, series, 1, ATANH_TERMS)));
}

SD_INLINE real portable_log(real x) { return log_of_reduced(reduce(x)); }

SD_INLINE real portable_log1p(real x) {
    reduced sum = reduce(1 + x);
    sum.excess = sum.exponent == 0 ? x : sum.excess;
    return log_of_reduced(sum);
}

static const real inverse_factorials[] = {
    1.,
    1.,
    1. / 2,
    1. / 6,
    1. / 24,
    1. / 120,
    1. / 720,
    1. / 5040,
    1. / 40320,
    1. / 362880,
    1. / 3628800,
    1. / 39916800,
    1. / 479001600,
    1. / 6227020800,
    1. / 87178291200,
    1. / 1307674368000,
    1. / 20922789888000,
};

/* Both for |x| up to pi / 4. */
SD_INLINE real portable_sin(real x) {
    real z = -(x * x);
    return x + x * z * polynomial(z, inverse_factorials + 3, 2, SINE_TERMS - 1);
}

SD_INLINE real portable_cos(real x) {
    return polynomial(-(x * x), inverse_factorials, 2, COSINE_TERMS);
}

#if ELEMENT_BITS == 64
/* Adding this rounds to an integer, which the low bits of the sum then hold. */
#define ROUNDER 0x1.8p52

SD_INLINE double power_of_two(double exponent) {
    return real_of((bits_of(exponent + ROUNDER) + EXPONENT_BIAS) << FRACTION_BITS);
}

SD_INLINE double portable_exp(double x) {
    const double ln2_head = 0x1.62e42feep-1, ln2_tail = 0x1.a39ef35793c76p-33;
    x = x > 750 ? 750 : x;
    x = x < -750 ? -750 : x;
    double n = (x * (1 / LN2) + ROUNDER) - ROUNDER, half = (n * 0.5 + ROUNDER) - ROUNDER;
    double r = (x - n * ln2_head) - n * ln2_tail, square = r * r;
    double rest = polynomial(square, inverse_factorials + 2, 2, 6) +
                  r * polynomial(square, inverse_factorials + 3, 2, 6);
    /* Scaling in two steps reaches infinity and the subnormals. */
    return (1 + (r + square * rest)) * power_of_two(half) * power_of_two(n - half);
}
#endif
