/* The engine that samplers run on. It absorbs strides, dtypes, broadcasting and threads, and hands
 * a sampler one batch of elements at a time.
 *
 * Operands: the output; a key, which is two adjacent uint32; then the distribution's parameters,
 * which broadcast against the output. */
#pragma once

#include "kernels/random/threefry.h"
#include "runtime/axes.h"

#define sd_prepare_sampler SD_ISA(sd_prepare_sampler)
#define sd_draw_bounded SD_ISA(sd_draw_bounded)

enum { MAX_PARAMETERS = 2, COLUMNS = 3 };

typedef union {
    float float32[BATCH];
    double float64[BATCH];
    int64_t int64[BATCH];
    uint64_t uint64[BATCH];
} sd_column;

typedef struct {
    /* One value per element: the parameters, and what `admit` makes of them. */
    SD_ALIGNED sd_column column[COLUMNS];
    uint64_t key;
    int64_t first; /* the number of the first element, a multiple of BATCH */
    int count;
    const struct sd_sampler_plan *plan;
} sd_batch;

typedef struct {
    int dtype;                        /* of what `draw` writes; the engine casts it */
    int column_dtype[MAX_PARAMETERS]; /* both as wide as `dtype` */
    int grain;                        /* the batches that are worth handing to a thread */
    /* Whether the parameters are valid. It may rewrite the columns into what `draw` needs. */
    bool (*admit)(sd_batch *batch);
    void (*draw)(const sd_batch *batch, void *restrict out);
} sd_sampler;

typedef struct sd_sampler_plan {
    const sd_sampler *sampler;
    int parameters, out_dtype, parameter_dtype[MAX_PARAMETERS];
    bool endpoint; /* of integers: whether the upper bound is included */
    bool writes_in_place, parameters_vary;
    int64_t size;
    sd_axes axes; /* of the output and the parameters */
} sd_sampler_plan;

int sd_prepare_sampler(sd_plan *base, const sd_request *request, const sd_sampler *sampler);

/* out[i] is to be uniform on low[i] + [0, width[i]]. A try whose remainder reaches `doubt[i]` is
 * accepted without a division, so that must be at least 2**64 modulo (width[i] + 1). */
typedef struct {
    const uint64_t *low, *width, *doubt;
    bool are_same;
    sd_uint64 *out;
} sd_ranges;

void sd_draw_bounded(uint64_t key, int64_t first, int count, sd_ranges ranges);

/* One try at element `i` of a batch, which returns whether it succeeded. */
typedef bool (*sd_attempt)(void *state, int i, uint64_t block, uint64_t second_block);

/* Rejection sampling for the `count` elements whose numbers are in `pending`. Each try of element n
 * takes block n of the next `streams` substreams (1 or 2), starting with number `stream`, so what
 * one element rejects has no effect on another. */
SD_INLINE void sd_try_until_accepted(uint64_t key, uint64_t stream, int streams, int64_t first,
                                     uint64_t pending[BATCH], int count, sd_attempt attempt,
                                     void *state) {
    SD_ALIGNED uint64_t blocks[2][BATCH];
    for (; count > 0; stream += streams) {
        for (int s = 0; s < streams; s++)
            sd_blocks_at(sd_substream(key, stream + s), pending, count, blocks[s]);
        int left = 0;
        for (int j = 0; j < count; j++) {
            uint64_t element = pending[left] = pending[j];
            left += !attempt(state, (int)(element - first), blocks[0][j], blocks[streams - 1][j]);
        }
        count = left;
    }
}
