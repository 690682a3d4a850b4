/* The backward pass of max pooling: each value is added where its index says, in a plane of zeros.
 *
 * The operands are the result, the values and their indices, each (..., channels, *spatial). The
 * result is float32 or float64, and dense with its channels last or not. Threads own bands of it
 * along the first spatial axis, and each goes in order through the values whose windows reach its
 * band. An index outside the band adds nothing, and so neither does one outside the plane. */
#include "kernels/block.h"
#include "kernels/pool/images.h"
#include "runtime/threads.h"

enum {
    BLOCK = 1024, /* values that are taken at a time */
    BAND_BYTES = 256 << 10,
    GRAIN_BYTES = 64 << 10,
};

typedef struct {
    int dtype[3];
    bool channels_last;
    sd_mapping pooling, reaching;   /* the first spatial axis, and its transpose */
    int64_t row_places, row_values; /* for each step along that axis */
    int64_t place_stride, band_rows, bands, grain;
    sd_axis line;   /* of values and their indices */
    sd_axes lines;  /* the rest of a plane */
    sd_axes groups; /* the channels in pieces, and the leading axes */
    sd_cut channels;
} unpooling;

typedef struct {
    const unpooling *plan;
    char *const *data;
} job;

/* All have the result's order of axes, and the values and indices have contiguous rows. */
typedef struct {
    sd_block sums, values, indices;
    int64_t rows, cols;
    sd_span places;
} addition;

SD_INLINE void add_as(addition a, int item, int index_item, bool channels_last) {
    const uint64_t count = (uint64_t)sd_span_length(a.places);
    for (int64_t r = 0; r < a.rows; r++) {
        const char *values = sd_block_at(a.values, r, 0).data;
        const char *indices = sd_block_at(a.indices, r, 0).data;
#pragma GCC unroll 2
        for (int64_t c = 0; c < a.cols; c++) {
            const int64_t index =
                index_item == 4 ? ((const sd_int32 *)indices)[c] : ((const sd_int64 *)indices)[c];
            if (SD_UNLIKELY((uint64_t)(index - a.places.begin) >= count)) continue;
            char *sum = channels_last ? a.sums.data + index * a.sums.row_stride + c * item
                                      : a.sums.data + r * a.sums.row_stride + index * item;
            if (item == 4) *(sd_float32 *)sum += ((const sd_float32 *)values)[c];
            else *(sd_float64 *)sum += ((const sd_float64 *)values)[c];
        }
    }
}

static void add(const unpooling *s, const addition *a) {
    const int item = sd_item_size(s->dtype[0]), index_item = sd_item_size(s->dtype[2]);
    if (item != 4 || index_item != 4) add_as(*a, item, index_item, s->channels_last);
    else if (s->channels_last) add_as(*a, 4, 4, true);
    else add_as(*a, 4, 4, false);
}

/* The block itself if its rows are contiguous and of this dtype, or else a copy in `room`. */
SD_INLINE sd_block staged(sd_block block, int own_dtype, int dtype, const addition *a, void *room) {
    if (own_dtype == dtype && block.col_stride == sd_item_size(dtype)) return block;
    const sd_block copy = sd_dense_block(room, a->cols, sd_item_size(dtype));
    sd_convert_block(copy, dtype, block, own_dtype, a->rows, a->cols);
    return copy;
}

SD_INLINE sd_block block_of(const unpooling *s, char *data, int operand) {
    const sd_block block = {data, s->channels.whole.stride[operand],
                            operand ? s->line.stride[operand] : s->place_stride};
    return s->channels_last ? sd_block_transposed(block) : block;
}

/* Extends the places that are ready for sums. */
SD_NOINLINE void clear_up_to(const unpooling *s, addition *a, int64_t channels, int64_t end) {
    const int64_t count = end - a->places.end;
    if (count <= 0) return;
    char *first = a->sums.data + a->places.end * s->place_stride;
    int64_t rows = s->channels_last ? count : channels;
    int64_t bytes = (s->channels_last ? channels : count) * sd_item_size(s->dtype[0]);
    if (a->sums.row_stride == bytes) bytes *= rows, rows = 1;
    for (int64_t r = 0; r < rows; r++) memset(first + r * a->sums.row_stride, 0, (size_t)bytes);
    a->places.end = end;
}

/* Places are cleared just ahead of the sums, which then find them in cache. */
static void unpool_band(const unpooling *s, char *const *data, int64_t channels, sd_span band) {
    _Alignas(SD_CACHE_LINE) int64_t room[2][BLOCK];
    const bool is_whole = sd_span_length(band) == s->pooling.inputs;
    const sd_span rows =
        is_whole ? (sd_span){0, s->pooling.outputs} : sd_sources_of(&s->reaching, band);
    const int64_t first = band.begin * s->row_places, end = rows.end * s->row_values;
    addition a = {.sums = block_of(s, data[0], 0), .places = {first, first}};
    for (int64_t next = rows.begin * s->row_values, some; next < end; next += some) {
        const int64_t along = next % s->line.size;
        some = sd_min(BLOCK / channels, sd_min(s->line.size - along, end - next));
        int64_t reached = band.end;
        if (next + some < end) {
            const sd_span so_far = {0, sd_ceil_div(next + some, s->row_values)};
            reached = sd_min(reached, sd_sources_of(&s->pooling, so_far).end);
        }
        clear_up_to(s, &a, channels, reached * s->row_places);
        sd_cursor line;
        sd_cursor_seek(&line, &s->lines, next / s->line.size);
        sd_block given[3];
        for (int i = 1; i < 3; i++)
            given[i] = block_of(s, data[i] + line.offset[i] + along * s->line.stride[i], i);
        a.rows = s->channels_last ? some : channels, a.cols = s->channels_last ? channels : some;
        a.values = staged(given[1], s->dtype[1], s->dtype[0], &a, room[0]);
        a.indices = staged(given[2], s->dtype[2], s->dtype[2], &a, room[1]);
        add(s, &a);
    }
    clear_up_to(s, &a, channels, band.end * s->row_places);
}

/* Items are the bands of each group. Neighbouring ones are taken as one. */
static int unpool_bands(void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const unpooling *s = work->plan;
    sd_cursor at;
    sd_cursor_seek(&at, &s->groups, begin / s->bands);
    for (; begin < end; sd_cursor_next(&at, &s->groups)) {
        const int64_t first = begin % s->bands, count = sd_min(s->bands - first, end - begin);
        const sd_span band = {first * s->band_rows,
                              sd_min((first + count) * s->band_rows, s->pooling.inputs)};
        char *data[3];
        for (int i = 0; i < 3; i++) data[i] = work->data[i] + at.offset[i];
        unpool_band(s, data, sd_piece_at(&s->channels, &at), band);
        begin += count;
    }
    return SD_OK;
}

static int run(const sd_plan *plan, char *const *data) {
    const unpooling *s = (const unpooling *)plan->state;
    const int64_t items = sd_axes_size(&s->groups) * s->bands;
    return sd_parallel_for(items, s->grain, unpool_bands, &(job){s, data});
}

static int prepare(sd_plan *plan, const sd_request *request) {
    unpooling *s = (unpooling *)plan->state;
    const sd_layout *result = &request->operand[0], *values = &request->operand[1];
    plan->run = sd_layout_size(result) ? run : sd_run_nothing;
    if (plan->run != run) return SD_OK;
    const int rank = (int)request->params[0], first = result->ndim - rank;
    const int item = sd_item_size(result->dtype);
    sd_layout leading[3], spatial[3];
    for (int i = 0; i < 3; i++) {
        const sd_layout *x = &request->operand[i], *walked = i ? x : values;
        s->dtype[i] = x->dtype;
        leading[i] = (sd_layout){x->dtype, first, x->shape, x->strides};
        spatial[i] = (sd_layout){x->dtype, rank, walked->shape + first, walked->strides + first};
    }
    sd_axes_broadcast(&s->lines, spatial, 3);
    sd_axes_merge(&s->lines, 1);
    s->line = s->lines.axis[0];
    s->lines.axis[0].size = 1;
    s->pooling = s->reaching =
        sd_read_mapping(request->params + 1, result->shape[first], values->shape[first]);
    s->reaching.is_transposed = true;
    s->row_places = s->row_values = 1;
    for (int d = first + 1; d < result->ndim; d++)
        s->row_places *= result->shape[d], s->row_values *= values->shape[d];
    s->place_stride = result->strides[result->ndim - 1];
    s->channels_last = s->place_stride != item;

    sd_axes_broadcast(&s->groups, leading, 3);
    sd_axes_merge(&s->groups, 1);
    const int64_t places = s->row_places * s->pooling.inputs;
    const int64_t fitting = BLOCK / sd_max(sd_layout_size(&spatial[1]), places / 16 + 1);
    s->channels = sd_axes_cut(&s->groups, 0, s->channels_last ? BLOCK : fitting);
    const int64_t row_bytes = s->row_places * s->channels.piece * item;
    s->bands = sd_ceil_div(s->pooling.inputs, sd_ceil_div(BAND_BYTES, row_bytes));
    s->band_rows = sd_ceil_div(s->pooling.inputs, s->bands);
    s->bands = sd_ceil_div(s->pooling.inputs, s->band_rows);
    s->grain = sd_ceil_div(GRAIN_BYTES, s->band_rows * row_bytes);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_unpool_kernel) = {prepare, sizeof(unpooling)};
