/* Finding the matrices of a head, staging them, and multiplying them with GEMM's tiles. */
#pragma once

#include "kernels/attention/fetching.h"
#include "kernels/attention/problem.h"
#include "kernels/gemm/pack.h"
#include "kernels/gemm/tile.h"
#include "runtime/buffers.h"
#include "simd/lanes.h"

typedef struct {
    const sd_attention *a;
    char *const *data;
    int64_t offset;
} call;

typedef struct {
    sd_matrix of[ROLES];
} head;

static call call_of(const sd_plan *plan, char *const *data) {
    const sd_attention *a = (const sd_attention *)plan->state;
    const int64_t offset = a->offset_slot ? *(const sd_int64 *)data[a->offset_slot] : a->keys;
    return (call){a, data, sd_clamp(offset, -a->queries, a->keys)};
}

/* The number of keys that causality leaves to a query. */
SD_INLINE int64_t keys_before(const call *c, int64_t query) {
    return sd_clamp(c->offset + c->a->slope * query + 1, 0, c->a->keys);
}

SD_NOINLINE void find_head(head *h, const call *c, int64_t unit, int64_t member) {
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &c->a->units, unit);
    for (int role = 0; role < ROLES; role++) {
        const sd_attention_operand *x = &c->a->operand[role];
        char *data = c->data[x->slot] + cursor.offset[role] + member * x->member_stride;
        h->of[role] = (sd_matrix){{data, x->row_stride, x->col_stride}, x->dtype};
    }
}

/* The grain for tasks that each take this many queries through this many keys. */
SD_NOINLINE int64_t grain_for(const sd_attention *a, int64_t queries, int64_t keys) {
    const double work = (double)(queries + READ_QUERIES) * (double)(keys + STRIP) *
                        (double)(a->key_size + a->value_size + STRIP);
    return (int64_t)(GRAIN_WORK / work) + 1;
}

/* Whether there are so many queries that keys and values are read many times over. */
SD_INLINE bool rereads(const sd_attention *a) { return a->queries > 2 * STRIP; }

/* Small operands are likely to be in L2 already, and small heads leave no time to fetch in. */
SD_NOINLINE bool is_worth_fetching(const sd_attention *a) {
    const double rows = (double)a->unit_count * (double)(a->members * a->queries + a->keys);
    return rereads(a) && rows * (double)(a->key_size + a->value_size) * ITEM > CACHED_BYTES;
}

/* A work area. Its pieces are taken twice: first without memory, to find its size. */
typedef struct {
    char *data;
    int64_t used;
} area;

SD_INLINE void *take(area *from, int64_t bytes) {
    const uintptr_t piece = (uintptr_t)from->data + (uintptr_t)from->used;
    from->used += sd_round_up(bytes, SD_CACHE_LINE);
    return (void *)piece;
}

SD_NOINLINE bool open_area(area *measured) {
    const size_t bytes = (size_t)measured->used;
    *measured = (area){bytes > MAX_SCRATCH_BYTES ? sd_allocate(bytes) : sd_scratch(bytes), 0};
    return measured->data;
}

static void close_area(area *done) {
    if (done->used > MAX_SCRATCH_BYTES) sd_release(done->data, (size_t)done->used);
}

/* Room for rows of whole vectors, at a stride that leaves a tile's columns enough cache sets. */
SD_NOINLINE sd_block take_rows(area *from, int64_t rows, int64_t cols) {
    const int64_t bytes = sd_round_up(cols * ITEM, VEC_BYTES);
    const int64_t stride = bytes % (16 * VEC_BYTES) ? bytes : sd_packed_stride(bytes);
    return (sd_block){take(from, rows * stride), stride, ITEM};
}

SD_INLINE sd_matrix typed(sd_block block) { return (sd_matrix){block, DTYPE}; }

SD_INLINE elem *row_of(sd_block block, int64_t row) {
    return (elem *)(block.data + row * block.row_stride);
}

SD_INLINE void clear_rows(sd_block block, int64_t rows) {
    memset(block.data, 0, (size_t)(rows * block.row_stride));
}

SD_INLINE void move(sd_matrix to, sd_matrix from, int64_t rows, int64_t cols) {
    if (rows && cols) sd_move_matrix(to, from, rows, cols);
}

/* Copies a matrix into rows of whole vectors, which it fills up with zeros. */
SD_NOINLINE void copy_padded(sd_block to, sd_matrix from, int64_t rows, int64_t cols) {
    if (cols % LANES)
        for (int64_t r = 0; r < rows; r++) store(row_of(to, r) + cols / LANES * LANES, splat(0));
    move(typed(to), from, rows, cols);
}

SD_INLINE bool is_readable(sd_matrix x) { return x.dtype == DTYPE && x.at.col_stride == ITEM; }

/* A matrix as tiles can read it: where it lies if possible, or else in `room`. Rows that lie far
 * apart crowd into a few of the cache's sets, so they are gathered if they will be `reused`. */
SD_NOINLINE sd_block staged(sd_block room, sd_matrix from, int64_t rows, int64_t cols,
                            bool reused) {
    if (is_readable(from) && cols % LANES == 0 &&
        (!reused || from.at.row_stride == room.row_stride))
        return from.at;
    copy_padded(room, from, rows, cols);
    return room;
}

/* The same for a reader that stops at the end of each row. */
SD_INLINE sd_block staged_once(sd_block room, sd_matrix from, int64_t rows, int64_t cols) {
    return is_readable(from) ? from.at : staged(room, from, rows, cols, false);
}

/* Row r of `to` becomes that of `from`, which has whole vectors, times factor[r * step]. */
SD_NOINLINE void scale_rows(sd_block to, sd_block from, int64_t rows, int64_t cols,
                            const elem *factor, int step) {
    const int64_t whole = cols / LANES * LANES;
    for (int64_t r = 0; r < rows; r++) {
        const vec by = splat(factor[r * step]);
        const elem *source = row_of(from, r);
        elem *target = row_of(to, r);
        for (int64_t i = 0; i < whole; i += LANES) store(target + i, load(source + i) * by);
        if (whole < cols)
            store_first_words((char *)(target + whole), (vbits)(load(source + whole) * by),
                              (cols - whole) * ITEM, false);
    }
}

/* The same into a result, whose rows are contiguous but may be of a narrower dtype. */
SD_NOINLINE void deliver_rows(sd_matrix to, sd_block from, int64_t rows, int64_t cols,
                              const elem *factor, int step) {
    scale_rows(to.dtype == DTYPE ? to.at : from, from, rows, cols, factor, step);
    if (to.dtype != DTYPE) move(to, typed(from), rows, cols);
}

/* c = a @ b, or c += a @ b, with one family of tiles. */
SD_INLINE void multiply_with(int kind, sd_block c, sd_block a, sd_block b, int64_t rows,
                             int64_t cols, int64_t depth, bool adds, wish_list *next) {
    const sd_tile_family *family = &SD_TYPED(sd_tiles)[kind];
    if (!depth) {
        for (int64_t r = 0; r < rows && !adds; r++)
            for (int64_t i = 0; i < cols; i++) *(elem *)sd_block_at(c, r, i).data = 0;
        return;
    }
    sd_tiles t = {.a = a, .b = b, .c = c, .depth = depth, .adds = adds};
    const int64_t widest = family->widest * family->unit;
    for (int64_t col = 0; col < cols; col += t.cols) {
        t.cols = kind == SD_OUTER_TILES ? sd_next_panel((cols - col) * ITEM, widest * ITEM) / ITEM
                                        : sd_min(cols - col, widest);
        t.b.data = sd_block_at(b, 0, col).data;
        const int width = t.cols < family->unit ? 0 : sd_tile_width(family, t.cols);
        for (int64_t row = 0; row < rows;) {
            const int left = (int)(rows - row), height = sd_tile_height(family, width, left);
            t.count = left % height ? sd_max(1, left / height - 1) : left / height;
            if (next && next->count)
                fetch_some(next, height * t.cols * depth * ITEM / FETCH_RATIO), t.count = 1;
            t.a.data = sd_block_at(a, row, 0).data, t.a_next = height * a.row_stride;
            t.c.data = sd_block_at(c, row, col).data, t.c_next = height * c.row_stride;
            row += t.count * height;
            family->kernel[width][height](&t);
        }
    }
}

/* The rows of b are read in whole vectors, unless they are shorter than one. */
SD_NOINLINE void multiply(sd_block c, sd_block a, sd_block b, int64_t rows, int64_t cols,
                          int64_t depth, bool adds, wish_list *next) {
    multiply_with(SD_OUTER_TILES, c, a, b, rows, cols, depth, adds, next);
}
