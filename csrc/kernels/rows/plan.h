/* The plan of an operation on rows: softmax, cross entropy and the norms.
 *
 * The axes that an operation acts along hold the *positions* of a row, and the others number the
 * rows. Work goes by *tiles* of whole rows, each of which is swept a few times while it is in the
 * cache. Vectors lie either along a row, or *across* rows with a lane for each. All that is decided
 * here depends on shapes and layouts alone, since it fixes the order of arithmetic. */
#pragma once

#include "runtime/axes.h"

/* What an operation reads and writes. Any but X may be absent. */
enum {
    OUT,
    X,
    PAIRED,  /* a second input with the shape of X: a cotangent, or probabilities */
    WEIGHT,  /* by position */
    BIAS,    /* by position */
    LABEL,   /* by row */
    PER_ROW, /* by row: a loss, or its cotangent */
    TOTALS,  /* by position, in C order: sums over all rows, which lie in the result */
    SLOTS,
    WHOLE_SLOTS = WEIGHT,
    SWEPT_SLOTS = LABEL,
};

enum { MAX_ROWS = 256, MAX_PIECES = 32 };

typedef struct {
    int operand; /* of the launch, or -1 if absent */
    int dtype;
    bool is_flat;    /* its positions are evenly spaced */
    bool is_direct;  /* sweeps can use it where it lies */
    bool is_fetched; /* ahead, while the tile before is swept */
    int64_t stage;   /* else the offset of its dense copy in the scratch area */
} rows_slot;

typedef struct {
    rows_slot slot[SLOTS];
    bool across;
    bool streams;   /* OUT is staged, and then written past the caches */
    int64_t length; /* of a row */
    int64_t span;   /* positions that are staged at a time */
    int64_t block;  /* positions that are summed in one run */
    int64_t piece;  /* positions that a thread takes at a time: `length`, unless tiles are shared */
    int64_t tile_count, scratch_bytes;
    int64_t groups; /* runs of tiles that have totals of their own, if there are totals */
    sd_cut cut;     /* the axis of a tile's rows */
    sd_axes tiles, positions;
} rows_plan;

typedef struct {
    rows_plan rows;
    bool is_log;
} softmax_plan;

typedef struct {
    rows_plan rows;
    bool centres; /* false for the RMS norm */
    double eps;
    /* Where the gradients of the weight and the bias start in the result, or -1. */
    int64_t total_offset[2];
} norm_plan;

/* nn/_cross_entropy.py has the same numbers. */
enum { KEEP_LOSSES, SUM_LOSSES, AVERAGE_LOSSES };

typedef struct {
    rows_plan rows;
    int reduction;
    bool may_ignore;
    int64_t ignored_label;
    double smoothing;
} entropy_plan;

/* The `run` of each kernel, which exists for float32 and for float64 work. */
#define ROW_KERNELS(F) \
    F(softmax) F(softmax_backward) F(norm) F(norm_backward) F(entropy) F(entropy_backward)

#define DECLARE(name) \
    int SD_ISA(sd_##name##_float32)(const sd_plan *, char *const *); \
    int SD_ISA(sd_##name##_float64)(const sd_plan *, char *const *);
ROW_KERNELS(DECLARE)
#undef DECLARE
