/* One long complex transform, in four steps: the line is seen as a matrix, whose columns are
 * transformed, multiplied by twiddles and transposed, and whose rows are transformed. */
#pragma once

#include "kernels/fft/tables.h"

#define transform_grid SD_TYPED(fft_transform_grid)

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

/* Returns an sd_status. The ends may be the same memory. */
int transform_grid(const fft_tables *tables, fft_end to, fft_end from, elem scale);
