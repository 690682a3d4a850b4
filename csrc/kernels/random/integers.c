/* Bounded integers by Lemire's method: the high half of a 64-bit number times the span, unless the
 * low half is among the 2**64 modulo span values that would make some results likelier than others.
 *
 * The parameters are the two bounds. The kernel's own says whether the upper one is included. */
#include "kernels/random/sampler.h"

enum { SHORT_SPAN_BITS = 23 }; /* under this, most batches are settled by their upper words */

typedef struct {
    const uint64_t *low, *width, *doubt; /* a span may be 2**64, and its width is one less */
    sd_uint64 *out;
} ranges;

SD_INLINE uint64_t surplus(uint64_t width) { return ~width ? ~width % (width + 1) : 0; }

SD_INLINE bool try_bounded(void *state, int i, uint64_t number, uint64_t unused) {
    (void)unused;
    const ranges *r = state;
    unsigned __int128 product = (unsigned __int128)number * r->width[i] + number;
    r->out[i] = r->low[i] + (uint64_t)(product >> 64);
    return !SD_UNLIKELY((uint64_t)product < r->doubt[i]) ||
           (uint64_t)product >= surplus(r->width[i]);
}

/* Returns whether no lower word could carry into a result, or have it rejected. */
SD_INLINE bool settle_by_upper_words(const ranges *r, const uint32_t *upper, int count) {
    uint64_t unsettled = 0;
    for (int i = 0; i < count; i++) {
        uint64_t width = r->width[i], product = upper[i] * (width & UINT32_MAX) + upper[i];
        uint64_t remainder = product & UINT32_MAX;
        r->out[i] = r->low[i] + (product >> 32);
        unsettled |= width | (remainder + width) | (remainder - 1);
    }
    return !(unsettled >> 32);
}

/* The first try takes its two words from two streams, so that it can often do without one. */
void sd_draw_bounded(uint64_t key, int64_t first, int count, const uint64_t *low,
                     const uint64_t *width, const uint64_t *doubt, sd_uint64 *restrict out) {
    ranges r = {low, width, doubt, out};
    SD_ALIGNED union {
        uint64_t blocks[BATCH];
        uint32_t words[BATCH];
    } upper, lower;
    sd_blocks_from(key, (uint64_t)first / 2, (count + 1) / 2, upper.blocks);
    if (!(width[0] >> SHORT_SPAN_BITS) && settle_by_upper_words(&r, upper.words, count)) return;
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
    sd_draw_bounded(batch->key, batch->first, batch->count, batch->column[0].uint64,
                    batch->column[1].uint64, batch->column[2].uint64, out);
}

static int prepare_integers(sd_plan *base, const sd_request *request) {
    static const sd_sampler sampler = {
        SD_int64, {SD_int64, SD_int64}, 12, admit_bounds, draw_integers};
    ((sd_sampler_plan *)base->state)->endpoint = request->params[0];
    return sd_prepare_sampler(base, request, &sampler);
}

const sd_kernel SD_ISA(sd_integers_kernel) = {prepare_integers, sizeof(sd_sampler_plan)};
