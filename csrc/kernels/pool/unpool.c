/* The backward pass of max pooling: each value is added where its index says, in a plane of zeros.
 *
 * The operands are the result (..., channels, places), the values (..., channels, count) and their
 * indices. The result is float32 or float64, and dense along either of those axes. An index outside
 * the plane adds nothing. One thread adds all the values of a plane, in order. */
#include "kernels/block.h"
#include "runtime/axes.h"
#include "runtime/threads.h"

enum {
    BLOCK = 1024, /* values that are staged at a time */
    MOST_CHANNELS = 256,
    GRAIN_ELEMENTS = 16 << 10,
};

typedef struct {
    int dtype[3];
    bool channels_last;
    int64_t places, count, stride[3], grain;
    sd_axes groups; /* the channels in pieces, and the leading axes */
    sd_cut channels;
} unpooling;

typedef struct {
    const unpooling *plan;
    char *const *data;
} job;

/* A staged block has the result's order of axes. */
SD_INLINE void add_block(sd_block to, const char *values, const int64_t *indices, int64_t rows,
                         int64_t cols, uint64_t places, int item, bool channels_last) {
    for (int64_t r = 0; r < rows; r++, values += cols * item, indices += cols)
#pragma GCC unroll 2
        for (int64_t c = 0; c < cols; c++) {
            if (SD_UNLIKELY((uint64_t)indices[c] >= places)) continue;
            char *sum = channels_last ? to.data + indices[c] * to.row_stride + c * item
                                      : to.data + r * to.row_stride + indices[c] * item;
            if (item == 4) *(sd_float32 *)sum += ((const sd_float32 *)values)[c];
            else *(sd_float64 *)sum += ((const sd_float64 *)values)[c];
        }
}

static void clear_places(const unpooling *s, sd_block to, int64_t channels, int64_t begin,
                         int64_t end) {
    const int item = sd_item_size(s->dtype[0]);
    char *first = to.data + begin * s->stride[0];
    int64_t rows = s->channels_last ? end - begin : channels;
    int64_t bytes = (s->channels_last ? channels : end - begin) * item;
    if (to.row_stride == bytes) bytes *= rows, rows = 1;
    for (int64_t r = 0; r < rows; r++) memset(first + r * to.row_stride, 0, (size_t)bytes);
}

static void unpool_group(const unpooling *s, char *const *data, int64_t channels) {
    _Alignas(SD_CACHE_LINE) int64_t indices[BLOCK], values[BLOCK];
    const int item = sd_item_size(s->dtype[0]);
    sd_block block[3];
    for (int i = 0; i < 3; i++) {
        block[i] = (sd_block){data[i], s->channels.whole.stride[i], s->stride[i]};
        if (s->channels_last) block[i] = sd_block_transposed(block[i]);
    }
    int64_t cleared = 0; /* places are cleared just ahead of the sums, which find them in cache */
    for (int64_t done = 0, some; done < s->count; done += some) {
        some = sd_min(BLOCK / channels, s->count - done);
        const int64_t rows = s->channels_last ? some : channels;
        const int64_t cols = s->channels_last ? channels : some;
        sd_convert_block(sd_dense_block(values, cols, item), s->dtype[0], block[1], s->dtype[1],
                         rows, cols);
        sd_convert_block(sd_dense_block(indices, cols, 8), SD_int64, block[2], s->dtype[2], rows,
                         cols);
        for (int i = 1; i < 3; i++) block[i].data += some * s->stride[i];
        int64_t last = s->places - 1;
        if (done + some < s->count) {
            last = cleared - 1;
            for (int64_t i = 0; i < rows * cols; i++) last = sd_max(last, indices[i]);
            last = sd_min(last, s->places - 1);
        }
        clear_places(s, block[0], channels, cleared, last + 1);
        const uint64_t places = (uint64_t)(cleared = last + 1);
        const char *staged = (const char *)values;
        if (item == 4 && s->channels_last)
            add_block(block[0], staged, indices, rows, cols, places, 4, true);
        else if (item == 4) add_block(block[0], staged, indices, rows, cols, places, 4, false);
        else if (s->channels_last)
            add_block(block[0], staged, indices, rows, cols, places, 8, true);
        else add_block(block[0], staged, indices, rows, cols, places, 8, false);
    }
    clear_places(s, block[0], channels, cleared, s->places);
}

static int unpool_groups(void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const unpooling *s = work->plan;
    sd_cursor at;
    sd_cursor_seek(&at, &s->groups, begin);
    for (; begin < end; begin++, sd_cursor_next(&at, &s->groups)) {
        char *data[3];
        for (int i = 0; i < 3; i++) data[i] = work->data[i] + at.offset[i];
        unpool_group(s, data, sd_piece_at(&s->channels, &at));
    }
    return SD_OK;
}

static int run(const sd_plan *plan, char *const *data) {
    const unpooling *s = (const unpooling *)plan->state;
    return sd_parallel_for(sd_axes_size(&s->groups), s->grain, unpool_groups, &(job){s, data});
}

static int prepare(sd_plan *plan, const sd_request *request) {
    unpooling *s = (unpooling *)plan->state;
    plan->run = sd_layout_size(&request->operand[0]) ? run : sd_run_nothing;
    if (plan->run != run) return SD_OK;
    sd_layout leading[3];
    const int last = request->operand[0].ndim - 1;
    for (int i = 0; i < 3; i++) {
        leading[i] = request->operand[i];
        leading[i].ndim = last;
        s->dtype[i] = leading[i].dtype, s->stride[i] = leading[i].strides[last];
    }
    s->places = leading[0].shape[last], s->count = leading[1].shape[last];
    s->channels_last = s->stride[0] != sd_item_size(s->dtype[0]);
    sd_axes_broadcast(&s->groups, leading, 3);
    sd_axes_merge(&s->groups, 1);
    int64_t piece = sd_max(BLOCK / sd_max(s->count, 1), 1);
    if (s->channels_last) { /* a lone image is shared out by its channels */
        const int64_t channels = s->groups.axis[0].size;
        piece = s->groups.count > 1 ? channels : sd_round_up(sd_ceil_div(channels, 2), 16);
        piece = sd_min(piece, MOST_CHANNELS);
    }
    s->channels = sd_axes_cut(&s->groups, 0, piece);
    s->grain = sd_ceil_div(GRAIN_ELEMENTS, s->channels.piece * s->places);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_unpool_kernel) = {prepare, sizeof(unpooling)};
