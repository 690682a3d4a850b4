/* One pass of pooling or resizing: a table of taps applied along one axis.
 *
 * Each source and target is a contiguous run of elements, which all have the same taps. Lanes never
 * meet, so the order of arithmetic does not depend on the width of a vector. */
#pragma once

#include "kernels/pool/taps.h"

enum { POOL_SUM, POOL_MAX, POOL_ARGMAX }; /* as in nn/_separable.py */

typedef struct {
    char *values;
    char *indices; /* of POOL_ARGMAX: integers as wide as the values, and laid out like them */
    int64_t step, row_stride; /* bytes along the axis, and between repeats of the pass */
} sd_pass_side;

typedef struct {
    int operation;
    sd_pass_side to, from; /* the first pass has no indices to start from */
    const sd_tap_table *table;
    int64_t rows, run_bytes, dilation;
    int64_t fetch_ahead; /* from a tap to one that will soon be read, or 0 if all are in cache */
    int64_t index_step;  /* what an index grows by along the axis */
} sd_pass;

/* Among equal maxima the lowest index wins, and among NaNs the highest. A target with no taps gets
 * the least value and the index -1. Integers have no POOL_SUM. */
typedef void sd_pass_function(const sd_pass *pass);

sd_pass_function SD_ISA(sd_pass_float32), SD_ISA(sd_pass_float64), SD_ISA(sd_pass_int64),
    SD_ISA(sd_pass_uint64);
