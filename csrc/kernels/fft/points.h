/* Complex points, one in each lane, with the real and the imaginary parts in separate vectors. */
#pragma once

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

/* The first `count` points, at least 1, of an array; the other lanes are zero. */
SD_INLINE points load_points(const void *array, int64_t count) {
    const char *from = array;
    vec a, b = {0};
    if (count >= LANES) a = load(from), b = load(from + VEC_BYTES);
    else if (count > LANES / 2) a = load(from), b = load_some(from + VEC_BYTES, 2 * count - LANES);
    else a = load_some(from, 2 * count);
    return (points){permute(a, b, 2 * lane_numbers()), permute(a, b, 2 * lane_numbers() + 1)};
}

SD_INLINE void store_points(void *array, points z, int64_t count) {
    char *to = array;
    const vec a = zip(z.re, z.im, 0), b = zip(z.re, z.im, 1);
    if (count >= LANES) {
        store(to, a), store(to + VEC_BYTES, b);
    } else if (count > LANES / 2) {
        store(to, a);
        store_first_words(to + VEC_BYTES, (vbits)b, count * POINT - VEC_BYTES, false);
    } else {
        store_first_words(to, (vbits)a, count * POINT, false);
    }
}

/* Asks for the cache lines of LANES points. */
SD_INLINE void fetch_points(const void *array) {
    for (int at = 0; at < (int)sizeof(points); at += SD_CACHE_LINE)
        __builtin_prefetch((const char *)array + at, 0, 2);
}
