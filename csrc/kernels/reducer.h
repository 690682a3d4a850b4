/* The inner loops of a reduction, as the engine in reduce.c calls them. */
#pragma once

#include "runtime/base.h"

#define SD_MAX_DOWN_ROWS 64 /* a row number must fit the narrowest lane */

/* Results so far for a strip of outputs. Both arrays have a vector's worth of room at the end. */
typedef struct {
    char *values;
    int64_t *indices; /* argmax and argmin only */
} sd_partial;

/* Reduces a block whose rows are contiguous and `stride` bytes apart. */
typedef void (*sd_reduce_block)(sd_partial to, const char *from, int64_t stride, int64_t rows,
                                int64_t cols);

typedef struct {
    sd_reduce_block across; /* one result a row */
    sd_reduce_block down;   /* one result a column */
    void (*merge)(sd_partial into, sd_partial other, int64_t count);
} sd_reducer;
