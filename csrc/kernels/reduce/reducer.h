/* The inner loops of a reduction, as the engine in reduce.c calls them. */
#pragma once

#include "runtime/base.h"

#define SD_MAX_DOWN_ROWS 64 /* a row number must fit the narrowest lane */
#define SD_MAX_ACROSS_BYTES (128 << 10)
#define SD_ROWS_AT_ONCE 4 /* `across` is quickest on a multiple of so many */

/* More reductions, for integers or for real floats alone. _ops/reducing.py numbers them too. */
enum { SD_AND = SD_REDUCTION_COUNT, SD_OR, SD_XOR, SD_NANMAX, SD_NANMIN, SD_VAR, SD_STD };

/* Results so far for a strip of outputs. Each array has a vector's worth of room at the end. */
typedef struct {
    char *values; /* for variances, the sums of squared deviations */
    union {
        int64_t *indices; /* argmax and argmin */
        char *pivots;     /* variances: a mean is kept as pivot + offset, so it loses no digits */
    };
    char *offsets;
    int64_t count; /* of the elements in each result; the engine keeps it */
} sd_partial;

/* Reduces a block whose rows are contiguous and `stride` bytes apart. */
typedef void (*sd_reduce_block)(const sd_partial *to, const char *from, int64_t stride,
                                int64_t rows, int64_t cols);

typedef struct {
    sd_reduce_block across; /* one result a row */
    sd_reduce_block down;   /* one result a column */
    /* `other` may be the upper half of `into`. NULL if the elements must be taken in order. The
     * other two then go on from `to`, unless its count is 0. */
    void (*merge)(const sd_partial *into, const sd_partial *other, int64_t width);
} sd_reducer;
