/* Bounded integers by Lemire's method: the high half of a 64-bit number times the span, unless the
 * low half is among the 2**64 modulo span values that would make some results likelier than others.
 *
 * The parameters are the two bounds. The kernel's own says whether the upper one is included. */
#include "kernels/random/sampler.h"

enum { SHORT_SPAN_BITS = 23 }; /* under this, most batches are settled by their upper words */

SD_INLINE uint64_t surplus(uint64_t width) { return ~width ? ~width % (width + 1) : 0; }

SD_INLINE bool try_bounded(void *state, int i, uint64_t number, uint64_t unused) {
    (void)unused;
    const sd_ranges *r = state;
    unsigned __int128 product = (unsigned __int128)number * r->width[i] + number;
    r->out[i] = r->low[i] + (uint64_t)(product >> 64);
    return !SD_UNLIKELY((uint64_t)product < r->doubt[i]) ||
           (uint64_t)product >= surplus(r->width[i]);
}

/* Returns whether no lower word could carry into a result, or have it rejected. `step` is 0 if all
 * the ranges are the same, and otherwise 1. */
SD_INLINE bool settle_by_upper_words(const sd_ranges *r, int step, const uint32_t *upper,
                                     int count) {
    const uint64_t *restrict low = r->low, *restrict width = r->width;
    sd_uint64 *restrict out = r->out;
    uint64_t widths = 0;
    for (int i = 0; i < (step ? count : 1); i++) widths |= width[i];
    if (widths >> SHORT_SPAN_BITS) return false;
    uint32_t unsettled = 0;
    for (int i = 0; i < count; i++) {
        uint32_t span = (uint32_t)width[i * step] + 1, remainder = upper[i] * span;
        out[i] = low[i * step] + ((uint64_t)upper[i] * span >> 32);
        unsettled |= remainder - 1 >= -span;
    }
    return !unsettled;
}

/* The first try takes its two words from two streams, so that it can often do without one. */
void sd_draw_bounded(uint64_t key, int64_t first, int count, sd_ranges r) {
    SD_ALIGNED union {
        uint64_t blocks[BATCH];
        uint32_t words[BATCH];
    } upper, lower;
    sd_blocks_from(key, (uint64_t)first / 2, (count + 1) / 2, upper.blocks);
    if (r.are_same ? settle_by_upper_words(&r, 0, upper.words, count)
                   : settle_by_upper_words(&r, 1, upper.words, count))
        return;
    sd_blocks_from(sd_substream(key, 1), (uint64_t)first / 2, (count + 1) / 2, lower.blocks);
    SD_ALIGNED uint64_t pending[BATCH];
    int rejected = 0;
    for (int i = 0; i < count; i++)
        if (!try_bounded(&r, i, (uint64_t)upper.words[i] << 32 | lower.words[i], 0))
            pending[rejected++] = (uint64_t)(first + i);
    sd_try_until_accepted(key, 2, 1, first, pending, rejected, try_bounded, &r);
}

SD_INLINE __int128 bound(const sd_batch *batch, int parameter, int i) {
    const sd_column *column = &batch->column[parameter];
    if (batch->plan->parameter_dtype[parameter] == SD_uint64) return column->uint64[i];
    return column->int64[i];
}

/* Turns (low, high) into low, the width and the doubt. */
static bool admit_bounds(sd_batch *batch) {
    int dtype = batch->plan->out_dtype, bits = dtype == SD_boolean ? 1 : 8 * sd_item_size(dtype);
    __int128 lowest = dtype >= SD_int8 && dtype <= SD_int64 ? -((__int128)1 << (bits - 1)) : 0;
    __int128 highest = lowest + ((__int128)1 << bits) - 1;
    for (int i = 0; i < batch->count; i++) {
        __int128 low = bound(batch, 0, i), last = bound(batch, 1, i) - !batch->plan->endpoint;
        if (low < lowest || low > last || last > highest) return false;
        uint64_t width = batch->column[1].uint64[i] = (uint64_t)(last - low);
        /* Dividing pays only where the rough bound would often raise a false alarm. */
        batch->column[2].uint64[i] = width >> 48 ? surplus(width) : width;
    }
    return true;
}

static void draw_integers(const sd_batch *batch, void *restrict out) {
    sd_ranges ranges = {batch->column[0].uint64, batch->column[1].uint64, batch->column[2].uint64,
                        !batch->plan->parameters_vary, out};
    sd_draw_bounded(batch->key, batch->first, batch->count, ranges);
}

static int prepare_integers(sd_plan *base, const sd_request *request) {
    static const sd_sampler sampler = {
        SD_int64, {SD_int64, SD_int64}, 12, admit_bounds, draw_integers};
    ((sd_sampler_plan *)base->state)->endpoint = request->params[0];
    return sd_prepare_sampler(base, request, &sampler);
}

const sd_kernel SD_ISA(sd_integers_kernel) = {prepare_integers, sizeof(sd_sampler_plan)};
