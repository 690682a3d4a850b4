/* One long complex transform, in four steps: the line is seen as a matrix, whose columns are
 * transformed, multiplied by twiddles and transposed, and whose rows are transformed. */
#pragma once

#include "kernels/fft/ahead.h"
#include "kernels/fft/tables.h"

#define transform_grid SD_TYPED(fft_transform_grid)
#define transform_odd_grid SD_TYPED(fft_transform_odd_grid)

/* The dense points that a transform reads or writes. Beyond `count` they are zero, or unwanted. */
typedef struct {
    point *data;
    int64_t count;
    /* Optional. Inputs are multiplied by these, and outputs are conjugated and then multiplied. */
    const point *factors;
    /* Whether real and imaginary parts trade places in memory: at both ends, that is the inverse.
     */
    bool is_swapped;
} fft_end;

/* What one caller brings to its transforms. */
typedef struct {
    const fft_tables *tables;
    points *middle; /* of `middle_bytes`: a panel for each LANES rows */
    /* The next line, if this one is short. It is then left to the calling thread. */
    fft_ahead *ahead;
} fft_workplace;

SD_INLINE int64_t middle_pitch(const fft_grid *grid) { return sd_round_up(grid->cols, LANES); }

SD_INLINE size_t middle_bytes(const fft_grid *grid) {
    return (size_t)(sd_round_up(grid->rows, LANES) * middle_pitch(grid)) * POINT;
}

/* Returns an sd_status. The ends may be the same memory. */
int transform_grid(const fft_workplace *place, const fft_end *to, const fft_end *from, elem scale);

/* The same from an odd number of reals to half of their spectrum. Neighbouring columns pair up as
 * one complex column, and only half of the rows need a transform. */
int transform_odd_grid(const fft_workplace *place, point *to, elem *from, elem scale);
