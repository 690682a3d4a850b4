/* Passes over a dense line that use the symmetry of a real sequence's spectrum. */
#pragma once

#include "kernels/fft/points.h"
#include "kernels/fft/problem.h"
#include "runtime/threads.h"

typedef struct {
    point *to;
    const point *from, *turns;
    int64_t half;
    bool is_inverse;
} tangle;

/* Item i is the LANES elements from 1 + i * LANES on, and those that mirror them. */
static int untangle_some(void *context, int64_t begin, int64_t end) {
    const tangle t = *(const tangle *)context;
    for (int64_t k = 1 + begin * LANES; k < 1 + end * LANES; k += LANES) {
        const int64_t count = sd_min(LANES, t.half / 2 + 1 - k), mirror = t.half - k - count + 1;
        const points a = load_points(t.from + k, count);
        const points b = reversed(load_points(t.from + mirror, count), count);
        points low, high;
        untangle(&low, &high, t.is_inverse ? b : a, t.is_inverse ? a : b,
                 load_points(t.turns + k, count));
        store_points(t.to + mirror, reversed(high, count), count);
        store_points(t.to + k, low, count);
    }
    return SD_OK;
}

/* `untangle` from `half` points to one more, or if `is_inverse` back. It may work in place. */
FFT_ONCE void untangle_line(point *to, const point *from, const point *turns, int64_t half,
                            bool is_inverse) {
    tangle t = {to, from, turns, half, is_inverse};
    sd_parallel_for(sd_ceil_div(half / 2, LANES), FFT_GRAIN_BYTES / VEC_BYTES, untangle_some, &t);
    const point first = from[0];
    if (is_inverse) {
        to[0] = (point){first.re + from[half].re, first.re - from[half].re};
    } else {
        to[0] = (point){2 * (first.re + first.im), 0};
        to[half] = (point){2 * (first.re - first.im), 0};
    }
}

/* Completes a spectrum of n elements from the first n / 2 + 1. */
FFT_ONCE void mirror_spectrum(point *spectrum, int64_t n) {
    for (int64_t k = 1; 2 * k < n; k += LANES) {
        const int64_t count = sd_min(LANES, (n + 1) / 2 - k);
        const points z = reversed(load_points(spectrum + k, count), count);
        store_points(spectrum + n - k - count + 1, conjugate(z), count);
    }
}

/* The Hartley transform of a real sequence of odd length, from the first half of its spectrum.
 * That transform is its own inverse, so two of these turn a forward transform into an inverse. */
FFT_ONCE void to_hartley(elem *to, const point *from, int64_t n) {
    to[0] = from[0].re;
    for (int64_t k = 1; 2 * k < n; k += LANES) {
        const int64_t count = sd_min(LANES, (n + 1) / 2 - k);
        const points z = load_points(from + k, count), back = reversed(z, count);
        store_rest((char *)(to + k), z.re - z.im, (vec){0}, count);
        store_rest((char *)(to + n - k - count + 1), back.re + back.im, (vec){0}, count);
    }
}
