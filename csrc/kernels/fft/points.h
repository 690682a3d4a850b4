/* Complex points, one in each lane, with the real and the imaginary parts in separate vectors. */
#pragma once

#include "kernels/fft/problem.h"
#include "simd/lanes.h"
#include "simd/permute.h"

#define COMPLEX_DTYPE (ITEM == 4 ? SD_complex64 : SD_complex128)
#define POINT (2 * ITEM)

typedef struct {
    elem re, im;
} point;

typedef struct {
    vec re, im;
} points;

SD_INLINE points spread(point a) { return (points){splat(a.re), splat(a.im)}; }
SD_INLINE points plus(points a, points b) { return (points){a.re + b.re, a.im + b.im}; }
SD_INLINE points minus(points a, points b) { return (points){a.re - b.re, a.im - b.im}; }
SD_INLINE points plus_i(points a, points b) { return (points){a.re - b.im, a.im + b.re}; }
SD_INLINE points minus_i(points a, points b) { return (points){a.re + b.im, a.im - b.re}; }
SD_INLINE points scaled(points a, elem by) { return (points){a.re * by, a.im * by}; }
SD_INLINE points conjugate(points a) { return (points){a.re, 0 - a.im}; } /* never makes -0.0 */
SD_INLINE points swapped(points a) { return (points){a.im, a.re}; }

SD_INLINE points plus_scaled(points a, points b, elem by) {
    return (points){vfma(b.re, splat(by), a.re), vfma(b.im, splat(by), a.im)};
}

SD_INLINE points times(points a, points b) {
    return (points){vfma(a.re, b.re, -(a.im * b.im)), vfma(a.re, b.im, a.im * b.re)};
}

/* The step between the transform of n reals and that of the n / 2 points which they pair up to.
 * From elements k and n / 2 - k of the latter it makes twice those of the former. From elements
 * n / 2 - k and k of the former it makes the points whose forward transform is the inverse. */
SD_INLINE void untangle(points *low, points *high, points a, points b, points turn) {
    const points sum = {a.re + b.re, a.im - b.im};
    const points rest = times((points){a.re - b.re, a.im + b.im}, turn);
    *low = plus(sum, rest);
    *high = (points){sum.re - rest.re, rest.im - sum.im};
}

/* The first `count` lanes, backwards. */
SD_INLINE points reversed(points z, int64_t count) {
    return (points){reverse_first(z.re, count), reverse_first(z.im, count)};
}

/* The lanes of one half of a and of b, in turn. */
SD_INLINE vec zip(vec a, vec b, int half) {
    return permute(a, b, (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES + half * LANES / 2);
}

SD_INLINE vec load_some(const char *from, int64_t count) {
    return (vec)load_first(from, count * ITEM, ITEM, (vbits){0});
}

/* The ends of arrays, out of line to keep every loop's code short. */

FFT_ONCE vec load_rest(const char *from, int64_t count) {
    return count >= LANES ? load(from) : count > 0 ? load_some(from, count) : (vec){0};
}

FFT_ONCE void store_rest(char *to, vec a, vec b, int64_t count) {
    if (count > LANES) store(to, a), to += VEC_BYTES, a = b, count -= LANES;
    store_first_words(to, (vbits)a, count * ITEM, false);
}

/* The first `count` points of an array; the other lanes are zero. */
SD_INLINE points load_points(const void *array, int64_t count) {
    const char *from = array;
    vec a, b;
    if (SD_UNLIKELY(count < LANES))
        a = load_rest(from, 2 * count), b = load_rest(from + VEC_BYTES, 2 * count - LANES);
    else a = load(from), b = load(from + VEC_BYTES);
    return (points){permute(a, b, 2 * lane_numbers()), permute(a, b, 2 * lane_numbers() + 1)};
}

SD_INLINE void store_points(void *array, points z, int64_t count) {
    const vec a = zip(z.re, z.im, 0), b = zip(z.re, z.im, 1);
    if (SD_UNLIKELY(count < LANES)) store_rest(array, a, b, 2 * count);
    else store(array, a), store((char *)array + VEC_BYTES, b);
}

/* Asks for the cache lines of LANES points. */
SD_INLINE void fetch_points(const void *array) {
    for (int at = 0; at < (int)sizeof(points); at += SD_CACHE_LINE)
        __builtin_prefetch((const char *)array + at, 0, 2);
}
