/* What the math functions of this folder are made of, for the dtype being built (see element.h).
 *
 * Every function here gives each lane a result that depends on that lane alone, with the same bits
 * on every instruction set that has FMA. A branch on `any_lane` only skips work that no lane needs.
 * The error above a function is the worst that `make accuracy` has found, with or without
 * FMA. */
#pragma once

#include <math.h>

#include "simd/element.h"

#if PART_BITS == 32
#include "simd/math/constants32.h"
#define BY_PRECISION(single, double_) ((elem)(single))
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
#else
#include "simd/math/constants64.h"
#define BY_PRECISION(single, double_) ((elem)(double_))
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
#endif

#define SMALLEST_NORMAL BY_PRECISION(0x1p-126, 0x1p-1022)
#define INFINITE ((elem)INFINITY)
#define FRACTION_MASK (((SD_PASTE(sd_int, PART_BITS))1 << FRACTION_BITS) - 1)

/* Adding this rounds a small number to a whole one, and leaves that in the low bits of the sum. */
#define ROUNDER BY_PRECISION(0x1.8p23, 0x1.8p52)

/* For the rare cases of a function that not every includer calls. */
#define SD_OUT_OF_LINE static __attribute__((noinline, unused))

/* 2^n from n + ROUNDER + EXPONENT_BIAS. */
SD_INLINE vec power_of_two(vec biased) { return (vec)((vunsigned)biased << FRACTION_BITS); }

/* These two keep a NaN. */
SD_INLINE vec at_most(vec x, elem limit) { return vlesser_of(splat(limit), x); }
SD_INLINE vec at_least(vec x, elem limit) { return vgreater_of(splat(limit), x); }

#if defined(ISA_AVX512)
#include "simd/math/basics_avx512.h"
#else
#include "simd/math/basics_portable.h"
#endif

SD_INLINE vec sign_of(vec x) { return (vec)((vmask)x & (vmask)splat(-0.0)); }
SD_INLINE vec flip_sign(vec x, vec by) { return (vec)((vmask)x ^ (vmask)sign_of(by)); }

/* Long polynomials start as two chains, of odd and of even terms, which halves their latency. The
 * leading quarter of the terms decides the rounding error, and is always summed by Horner's rule.
 */
SD_INLINE vec evaluate(vec x, const elem *terms, int count) {
    int next = count - 2;
    vec sum = splat(terms[count - 1]);
    if (count > 7) {
        vec square = x * x, other = splat(terms[next--]);
#pragma GCC unroll 16
        for (; next > count / 4; next -= 2) {
            sum = vfma(sum, square, splat(terms[next]));
            other = vfma(other, square, splat(terms[next - 1]));
        }
        sum = vfma(sum, x, other);
    }
#pragma GCC unroll 8
    for (; next >= 0; next--) sum = vfma(sum, x, splat(terms[next]));
    return sum;
}

#define polynomial(x, terms) evaluate(x, terms, SD_LENGTH(terms))
