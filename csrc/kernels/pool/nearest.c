/* Resizing to the nearest element, which moves bits of any dtype straight from operand to result.
 *
 * The result is made a row at a time. A row is a line of pixels, and a pixel is one element or all
 * the channels of one place. */
#include "kernels/block.h"
#include "kernels/pool/images.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum { STRIP = 2048 /* pixels of a row whose offsets are at hand */, GRAIN_BYTES = 48 << 10 };

typedef struct {
    sd_images images;
    int64_t planes, rows, strips, grain;
} resizing;

typedef struct {
    const resizing *plan;
    char *const *data;
} job;

/* Pixels of `width` to 2 * `width` bytes, as two moves that may overlap. */
SD_INLINE void pick(char *to, const char *from, const int64_t *offsets, int64_t count,
                    int64_t bytes, int width) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++, to += bytes) {
        const char *pixel = from + offsets[i];
        memcpy(to, pixel, width);
        if (bytes > width) memcpy(to + bytes - width, pixel + bytes - width, width);
    }
}

SD_INLINE void move_vectors(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at + VEC_BYTES < bytes; at += VEC_BYTES)
        store_bits(to + at, load_bits(from + at));
    store_bits(to + bytes - VEC_BYTES, load_bits(from + bytes - VEC_BYTES));
}

static void pick_row(const sd_images *s, char *to, const char *from, const int64_t *offsets,
                     int64_t count) {
    const int item = sd_item_size(s->to_dtype);
    const int64_t channels = s->to_size[CHANNELS], bytes = channels * item;
    if (channels > 1 && s->from_stride[CHANNELS] != item)
        for (int64_t i = 0; i < count; i++)
            sd_copy_block(sd_dense_block(to + i * bytes, channels, item),
                          (sd_block){(char *)from + offsets[i], 0, s->from_stride[CHANNELS]}, 1,
                          channels, item);
    else if (bytes == 1) pick(to, from, offsets, count, 1, 1);
    else if (bytes == 2) pick(to, from, offsets, count, 2, 2);
    else if (bytes == 3) pick(to, from, offsets, count, 3, 2);
    else if (bytes == 4) pick(to, from, offsets, count, 4, 4);
    else if (bytes < 8) pick(to, from, offsets, count, bytes, 4);
    else if (bytes == 8) pick(to, from, offsets, count, 8, 8);
    else if (bytes < 16) pick(to, from, offsets, count, bytes, 8);
    else if (bytes < 32) pick(to, from, offsets, count, bytes, 16);
    else if (bytes < 64) pick(to, from, offsets, count, bytes, 32);
    else
        for (int64_t i = 0; i < count; i++) move_vectors(to + i * bytes, from + offsets[i], bytes);
}

/* The commonest row of all, which the compiler turns into shuffles. */
SD_NOINLINE void double_row(sd_uint32 *restrict to, const sd_uint32 *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[2 * i] = to[2 * i + 1] = from[i];
}

/* Rows [begin, end) of one plane, counted through its depth, in the strip of `count` pixels. */
static void make_rows(const sd_images *s, char *to, const char *from, int64_t begin, int64_t end,
                      const int64_t *offsets, int64_t count) {
    const int64_t pixel = s->to_size[CHANNELS] * sd_item_size(s->to_dtype), bytes = count * pixel;
    const bool doubles = pixel == 4 && s->to_size[CHANNELS] == 1 && s->from_stride[WIDTH] == 4 &&
                         s->mapping[WIDTH].scale == 0.5 && count % 2 == 0 &&
                         s->to_size[WIDTH] <= LONGEST_IN_FLOAT32;
    int64_t depth = begin / s->to_size[HEIGHT], height = begin % s->to_size[HEIGHT];
    const char *last_source = NULL, *last_row = NULL;
    for (; begin < end; begin++) {
        char *row = to + depth * s->to_stride[DEPTH] + height * s->to_stride[HEIGHT];
        const char *source = from +
                             sd_nearest_input(&s->mapping[DEPTH], depth) * s->from_stride[DEPTH] +
                             sd_nearest_input(&s->mapping[HEIGHT], height) * s->from_stride[HEIGHT];
        if (source == last_source && pixel < 64 && bytes >= VEC_BYTES)
            move_vectors(row, last_row, bytes);
        else if (doubles)
            double_row((sd_uint32 *)row, (const sd_uint32 *)(source + offsets[0]), count / 2);
        else pick_row(s, row, source, offsets, count);
        last_source = source, last_row = row;
        if (++height == s->to_size[HEIGHT]) height = 0, depth++;
    }
}

/* Items are rows, of each plane, of each strip. */
static int resize(void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const resizing *r = work->plan;
    const sd_images *s = &r->images;
    const sd_mapping across = s->mapping[WIDTH];
    int64_t offsets[STRIP], known = -1;
    while (begin < end) {
        const int64_t row = begin % r->rows, rows = sd_min(r->rows - row, end - begin);
        const int64_t plane = begin / r->rows % r->planes;
        const int64_t first = begin / r->rows / r->planes * STRIP;
        const int64_t count = sd_min(STRIP, s->to_size[WIDTH] - first);
        if (first != known)
            for (int64_t i = 0; i < count; i++)
                offsets[i] = sd_nearest_input(&across, first + i) * s->from_stride[WIDTH];
        known = first;
        sd_cursor batch;
        sd_cursor_seek(&batch, &s->batch, plane / s->to_size[PLANES]);
        const int64_t own = plane % s->to_size[PLANES];
        char *to = work->data[0] + batch.offset[0] + own * s->to_stride[PLANES];
        const char *from = work->data[1] + batch.offset[1] + own * s->from_stride[PLANES];
        make_rows(s, to + first * s->to_stride[WIDTH], from, row, row + rows, offsets, count);
        begin += rows;
    }
    return SD_OK;
}

static int run(const sd_plan *plan, char *const *data) {
    const resizing *r = (const resizing *)plan->state;
    return sd_parallel_for(r->rows * r->planes * r->strips, r->grain, resize, &(job){r, data});
}

static int prepare(sd_plan *plan, const sd_request *request) {
    plan->run = sd_layout_size(&request->operand[0]) ? run : sd_run_nothing;
    if (plan->run != run) return SD_OK;
    resizing *r = (resizing *)plan->state;
    const sd_images *s = &r->images;
    sd_read_images(&r->images, request);
    r->rows = s->to_size[DEPTH] * s->to_size[HEIGHT];
    r->planes = s->to_size[PLANES] * sd_axes_size(&s->batch);
    r->strips = sd_ceil_div(s->to_size[WIDTH], STRIP);
    r->grain = sd_ceil_div(GRAIN_BYTES, sd_min(s->to_size[WIDTH], STRIP) * s->to_size[CHANNELS] *
                                            sd_item_size(s->to_dtype));
    return SD_OK;
}

const sd_kernel SD_ISA(sd_nearest_kernel) = {prepare, sizeof(resizing)};
