/* A panel is an array of `points`: one independent sequence in each lane. Everything is computed
 * on panels, so the arithmetic on a sequence is the same whatever the width of a vector. */
#pragma once

#include "kernels/fft/ahead.h"
#include "kernels/fft/tables.h"
#include "runtime/buffers.h"
#include "simd/unroll.h"

#define transform_panel SD_TYPED(fft_transform_panel)
#define transpose_vectors SD_TYPED(fft_transpose_vectors)

/* The forward transform, in place. Element k of the result is at `panel[passes->order[k]]`. */
void transform_panel(points *panel, const fft_passes *passes, fft_ahead *ahead);

SD_INLINE void store_transposed(char *to, int64_t step, vbits rows[LANES]) {
    EACH (round, __builtin_ctz(LANES))
        EACH (i, LANES)
            if (!(i >> round & 1)) exchange_lanes(&rows[i], &rows[i | 1 << round], ITEM << round);
    EACH (i, LANES) store_bits(to + i * step, rows[i]);
}

/* Transposes a square of LANES vectors. Steps are in bytes. */
void transpose_vectors(void *to, int64_t to_step, const void *from, int64_t from_step);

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
