/* The tables of twiddle factors that a transform reads. */
#pragma once

#include "kernels/fft/points.h"
#include "kernels/fft/problem.h"

/* Butterflies on `radix` elements that are `span` apart. */
typedef struct {
    int radix;
    int64_t span;
    const point *roots;    /* of order `radix` */
    const point *twiddles; /* [span][radix - 1] */
} fft_pass;

typedef struct {
    int64_t n;
    int count;
    fft_pass pass[FFT_MOST_PASSES];
    const int32_t *order; /* where each element of the result is; and n, for one more */
} fft_passes;

/* The twiddles of a line seen as a matrix: that of an element is the root to the power of its row
 * times its column. A large matrix has them for `period` columns, and for each multiple of that. */
typedef struct {
    int64_t rows, cols, period;
    const points *fine;  /* [period / LANES][rows] */
    const point *coarse; /* [cols / period][rows] */
} fft_grid;

/* Bluestein's method: multiply by the chirp, convolve with its conjugate, and multiply again. */
typedef struct {
    const point *chirp;    /* exp(-pi i k k / n) */
    const point *spectrum; /* of what is convolved with, conjugated and divided by its length */
} fft_chirp;

/* Those that a problem has no use for are NULL. */
typedef struct {
    const fft_passes *passes; /* of a whole line, or else of the grid's columns */
    const fft_grid *grid;
    const fft_passes *row_passes;
    const fft_chirp *chirp;
    const point *turns; /* for `untangle` */
} fft_tables;
