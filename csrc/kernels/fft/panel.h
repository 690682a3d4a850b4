/* A panel is an array of `points`: one independent sequence in each lane. Everything is computed
 * on panels, so the arithmetic on a sequence is the same whatever the width of a vector. */
#pragma once

#include "kernels/fft/ahead.h"
#include "kernels/fft/tables.h"
#include "runtime/buffers.h"
#include "simd/turn.h"
#include "simd/unroll.h"

SD_INLINE void store_vectors(char *to, int64_t step, const vec rows[LANES]) {
    EACH (i, LANES) store(to + i * step, rows[i]);
}

/* Transposes a square of LANES vectors. Steps are in bytes. */
SD_INLINE void transpose_inline(void *to, int64_t to_step, const void *from, int64_t from_step) {
    vec rows[LANES];
    load_turned(rows, from, from_step);
    store_vectors(to, to_step, rows);
}

enum { KEPT_PANEL_POINTS = (512 << 10) / sizeof(points) };

/* A thread has one panel at a time, and keeps the memory of a short one. */
SD_INLINE points *borrow_panel(int64_t length) {
    return (length <= KEPT_PANEL_POINTS ? sd_scratch
                                        : sd_allocate)((size_t)length * sizeof(points));
}

SD_INLINE void return_panel(points *panel, int64_t length) {
    if (length > KEPT_PANEL_POINTS) sd_release(panel, (size_t)length * sizeof(points));
}

/* How many panels of this length are worth another thread. */
SD_INLINE int64_t panel_grain(int64_t length) {
    return FFT_GRAIN_BYTES / (length * (int64_t)sizeof(points));
}

/* The passes decimate in frequency. */

enum { L1_BYTES = 24 << 10, LARGEST_UNROLLED = 8 };

SD_INLINE void butterfly4(points *y, int step, points a, points b, points c, points d) {
    const points even = plus(a, c), odd = plus(b, d), near = minus(a, c), far = minus(b, d);
    y[0] = plus(even, odd), y[2 * step] = minus(even, odd);
    y[step] = minus_i(near, far), y[3 * step] = plus_i(near, far);
}

SD_INLINE void butterfly8(points *y, const points *x) {
    const elem root_half = (elem)0.70710678118654752440;
    butterfly4(y, 2, plus(x[0], x[4]), plus(x[1], x[5]), plus(x[2], x[6]), plus(x[3], x[7]));
    const points a = minus(x[0], x[4]), b = minus(x[1], x[5]);
    const points c = minus(x[2], x[6]), d = minus(x[3], x[7]);
    const points near = minus_i(a, c), far = plus_i(a, c), p = minus_i(b, d), q = plus_i(b, d);
    const points first = minus_i(p, p), third = plus_i(q, q);
    y[1] = plus_scaled(near, first, root_half), y[5] = plus_scaled(near, first, -root_half);
    y[3] = plus_scaled(far, third, -root_half), y[7] = plus_scaled(far, third, root_half);
}

/* Outputs k and p - k share their products: cosines act on sums, and sines on differences. */
SD_INLINE void odd_butterfly(points *y, const points *x, int p, const point *roots) {
    points sums[LARGEST_UNROLLED / 2], differences[LARGEST_UNROLLED / 2];
    y[0] = x[0];
    EACH (q, p / 2) {
        sums[q] = plus(x[q + 1], x[p - 1 - q]), differences[q] = minus(x[q + 1], x[p - 1 - q]);
        y[0] = plus(y[0], sums[q]);
    }
    EACH (k, p / 2) {
        points even = x[0], odd;
        EACH (q, p / 2) {
            const point root = roots[(k + 1) * (q + 1) % p];
            even = plus_scaled(even, sums[q], root.re);
            odd = q ? plus_scaled(odd, differences[q], root.im) : scaled(differences[q], root.im);
        }
        y[k + 1] = plus_i(even, odd), y[p - 1 - k] = minus_i(even, odd);
    }
}

SD_INLINE void unrolled_pass(points *panel, const points *end, const fft_pass *pass,
                             fft_ahead *ahead, int radix) {
    const int64_t span = pass->span;
    const point *roots = pass->roots;
    for (; panel < end; panel += radix * span) {
        const point *twiddles = pass->twiddles;
        for (int64_t j = 0; j < span; j++, twiddles += radix - 1) {
            points x[LARGEST_UNROLLED], y[LARGEST_UNROLLED];
            fetch_ahead(ahead);
            if (radix > 5) fetch_ahead(ahead);
            EACH (q, radix) x[q] = panel[j + q * span];
            if (radix == 2) y[0] = plus(x[0], x[1]), y[1] = minus(x[0], x[1]);
            else if (radix == 4) butterfly4(y, 1, x[0], x[1], x[2], x[3]);
            else if (radix == 8) butterfly8(y, x);
            else odd_butterfly(y, x, radix, roots);
            if (j)
                EACH (q, radix - 1) y[q + 1] = times(y[q + 1], spread(twiddles[q]));
            EACH (q, radix) panel[j + q * span] = y[q];
        }
    }
}

/* odd_butterfly for any prime, in place. Four outputs at a time hide the latency of the sums. */
static void prime_butterfly(points *x, int64_t span, int p, const point *roots, fft_ahead *ahead) {
    points sums[FFT_LARGEST_RADIX / 2], differences[FFT_LARGEST_RADIX / 2];
    const points first = x[0];
    points totals[2] = {first};
    for (int q = 0; q < p / 2; q++) {
        const points a = x[(q + 1) * span], b = x[(p - 1 - q) * span];
        sums[q] = plus(a, b), differences[q] = minus(a, b);
        totals[q % 2] = plus(totals[q % 2], sums[q]);
    }
    x[0] = plus(totals[0], totals[1]);
    for (int k = 1; k <= p / 2; k += 2) {
        points even[2] = {first, first}, odd[2] = {0};
        int at[2] = {k, k + 1};
        EACH (i, 2) fetch_ahead(ahead);
        for (int q = 0; q < p / 2; q++)
            EACH (i, 2) {
                even[i] = plus_scaled(even[i], sums[q], roots[at[i]].re);
                odd[i] = plus_scaled(odd[i], differences[q], roots[at[i]].im);
                at[i] += k + i;
                at[i] -= at[i] >= p ? p : 0;
            }
        EACH (i, 2) {
            x[(k + i) * span] = plus_i(even[i], odd[i]);
            x[(p - k - i) * span] = minus_i(even[i], odd[i]);
        }
    }
}

FFT_ONCE void prime_pass(points *panel, const points *end, const fft_pass *pass, fft_ahead *ahead) {
    const int64_t span = pass->span;
    const int p = pass->radix;
    for (; panel < end; panel += p * span)
        for (int64_t j = 0; j < span; j++) {
            points *x = panel + j;
            prime_butterfly(x, span, p, pass->roots, ahead);
            for (int q = 1; j && q < p; q++)
                x[q * span] = times(x[q * span], spread(pass->twiddles[j * (p - 1) + q - 1]));
        }
}

FFT_ONCE void run_pass(points *panel, const points *end, const fft_pass *pass, fft_ahead *ahead) {
    fft_ahead local = *ahead; /* which stores to the panel cannot change */
    switch (pass->radix) {
    case 2: unrolled_pass(panel, end, pass, &local, 2); break;
    case 3: unrolled_pass(panel, end, pass, &local, 3); break;
    case 4: unrolled_pass(panel, end, pass, &local, 4); break;
    case 5: unrolled_pass(panel, end, pass, &local, 5); break;
    case 7: unrolled_pass(panel, end, pass, &local, 7); break;
    case 8: unrolled_pass(panel, end, pass, &local, 8); break;
    default: prime_pass(panel, end, pass, ahead); return;
    }
    *ahead = local;
}

/* A pass leaves independent parts. Each is finished before the next, until they fit in L1. */
FFT_ONCE void run_passes(points *panel, int64_t length, const fft_pass *pass, const fft_pass *end,
                         fft_ahead *ahead) {
    for (; pass < end; pass++) {
        run_pass(panel, panel + length, pass, ahead);
        if (length * (int64_t)sizeof(points) <= L1_BYTES) continue;
        for (int64_t at = 0; at < length; at += pass->span)
            run_passes(panel + at, pass->span, pass + 1, end, ahead);
        return;
    }
}

/* The forward transform, in place. Element k of the result is at `panel[passes->order[k]]`. */
FFT_ONCE void transform_panel(points *panel, const fft_passes *passes, fft_ahead *ahead) {
    run_passes(panel, passes->n, passes->pass, passes->pass + passes->count, ahead);
}

FFT_ONCE void transpose_vectors(void *to, int64_t to_step, const void *from, int64_t from_step) {
    transpose_inline(to, to_step, from, from_step);
}
