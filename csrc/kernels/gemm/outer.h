/* The body of outer tiles, for the dtype of simd/element.h. */
#pragma once

#include "kernels/gemm/tile.h"
#include "kernels/gemm/tuning.h"
#include "simd/element.h"
#include "simd/lanes.h"

/* The including file defines these: one element of A in every lane, and one step of a sum. */
SD_INLINE vec broadcast(const char *from);
SD_INLINE vec add_step(vec sum, vec down, vec across, int width);

SD_INLINE vec multiply_add(vec a, vec b, vec c) {
#if defined(ELEMENT_IS_FLOAT) || defined(ELEMENT_IS_COMPLEX)
    return vfma(a, b, c);
#else
    return a * b + c;
#endif
}

SD_INLINE vec load_part(const char *from, int64_t bytes) {
    return (vec)load_first(from, bytes, ITEM, (vbits){0});
}

/* Stops the compiler from giving each row a pointer of its own to step, where one index will do. */
SD_INLINE int64_t opaque(int64_t value) {
    __asm__("" : "+r"(value));
    return value;
}

SD_INLINE const char *opaque_address(const char *address) {
    __asm__("" : "+r"(address));
    return address;
}

SD_INLINE void fetch_into_l2(const char *from, int bytes) {
    EACH (line, (bytes + SD_CACHE_LINE - 1) / SD_CACHE_LINE)
        __builtin_prefetch(from + line * SD_CACHE_LINE, 0, 2);
}

/* Fetches a little, and returns how many of the `left` steps to take before the next call. */
SD_INLINE int64_t look_ahead(sd_lookahead *ahead, int64_t left) {
    if (__builtin_expect(!ahead->rows, 1)) return left;
    fetch_into_l2(ahead->row + ahead->at, FETCH_BYTES);
    ahead->at += FETCH_BYTES;
    if (ahead->at >= ahead->row_bytes)
        ahead->at = 0, ahead->row += ahead->row_stride, ahead->rows--;
    return sd_min(left, ahead->gap);
}

typedef vec outer_sums[MAX_TILE_ROWS][MAX_TILE_WIDTH];

SD_INLINE void outer_step(outer_sums sum, const char *const *row_of_a, int64_t at, const char *b,
                          int64_t last_bytes, int rows, int width) {
    const int vectors = width ? width : 1;
    vec across[MAX_TILE_WIDTH];
    EACH (j, vectors) across[j] = width ? load(b + j * VEC_BYTES) : load_part(b, last_bytes);
    EACH (i, rows) {
        vec down = broadcast(row_of_a[i] + at);
        EACH (j, vectors) sum[i][j] = add_step(sum[i][j], down, across[j], width);
    }
}

/* Short rows that follow each other without gaps, but for the last. Each is stored as `size` bytes,
 * less than twice its own, and the next overwrites the excess. */
SD_INLINE void store_spilling(char *c, outer_sums sum, int64_t bytes, int rows, int size) {
    EACH (i, rows - 1) {
        const vec row = sum[i][0];
        memcpy(c, &row, size < VEC_BYTES ? size : VEC_BYTES);
        c += opaque(bytes);
    }
}

SD_INLINE void finish_outer(const sd_tiles *t, outer_sums sum, char *c, int64_t number,
                            int64_t last_bytes, int rows, int width) {
    const int last = width ? width - 1 : 0;
    if (t->adds) {
        const bool is_bias = t->adds == SD_ADDS_BIAS;
        const char *from = is_bias ? t->bias + number * t->bias_next : c;
        const int64_t stride = is_bias ? 0 : t->c.row_stride;
        const vec sign = splat(t->adds == SD_SUBTRACTS_FROM_C ? (elem)-1 : 1);
        EACH (i, rows) {
            EACH (j, last) sum[i][j] = multiply_add(sum[i][j], sign, load(from + j * VEC_BYTES));
            sum[i][last] =
                multiply_add(sum[i][last], sign, load_part(from + last * VEC_BYTES, last_bytes));
            from += opaque(stride);
        }
    }
    if (!width && t->c.row_stride == last_bytes && last_bytes <= 32) {
        if (last_bytes > 16) store_spilling(c, sum, last_bytes, rows, 32);
        else if (last_bytes > 8) store_spilling(c, sum, last_bytes, rows, 16);
        else if (last_bytes > 4) store_spilling(c, sum, last_bytes, rows, 8);
        else store_spilling(c, sum, last_bytes, rows, 4);
        store_first_words(c + (rows - 1) * last_bytes, (vbits)sum[rows - 1][0], last_bytes, true);
        return;
    }
    EACH (i, rows) {
        EACH (j, last) store(c + j * VEC_BYTES, sum[i][j]);
        store_first_words(c + last * VEC_BYTES, (vbits)sum[i][last], last_bytes, !width);
        c += opaque(t->c.row_stride);
    }
}

SD_INLINE void outer_tile(sd_tiles *t, const char *a, const char *b, char *c, int64_t number,
                          int rows, int width) {
    const int vectors = width ? width : 1, b_bytes = vectors * VEC_BYTES;
    const int64_t last_bytes = (t->cols - (vectors - 1) * LANES) * ITEM;
    outer_sums sum;
    const char *row_of_a[MAX_TILE_ROWS];
    EACH (i, rows) {
        row_of_a[i] = opaque_address(a), a += opaque(t->a.row_stride);
        EACH (j, vectors) sum[i][j] = (vec){0};
    }

    /* Tiles of full height do most of the work, so they have a loop for constant strides. */
    const bool is_tallest = width && rows == (width == VECTOR_REGISTERS / 8 ? 6 : 8);
    int64_t at = 0, left = t->depth;
    int unfetched_rows = t->fetches_c ? rows : 0;
    if (unfetched_rows &&
        left < SHALLOW_DEPTH) { /* too late for this tile, so fetch for the next */
        const char *next = c + t->c_next + SD_CACHE_LINE - 1;
        for (; unfetched_rows; unfetched_rows--, next += t->c.row_stride)
            EACH (j, vectors) __builtin_prefetch(next + j * VEC_BYTES, 1);
    }
    do {
        int64_t steps = look_ahead(&t->ahead, left);
        if (unfetched_rows) { /* the line that a row starts within came with the tile to its left */
            fetch_into_l2(c + --unfetched_rows * t->c.row_stride + SD_CACHE_LINE - 1, b_bytes);
            steps = sd_min(steps, 2 * UNROLL);
        }
        left -= steps;
        if (is_tallest && t->a.col_stride == ITEM && t->b.row_stride == b_bytes)
            for (; steps >= UNROLL; steps -= UNROLL) {
                EACH (i, UNROLL)
                    outer_step(sum, row_of_a, at + i * ITEM, b + i * b_bytes, 0, rows, width);
                at = opaque(at + UNROLL * ITEM), b = opaque_address(b + UNROLL * b_bytes);
            }
        for (; steps; steps--) {
            outer_step(sum, row_of_a, at, b, last_bytes, rows, width);
            at = opaque(at + t->a.col_stride), b = opaque_address(b + t->b.row_stride);
        }
    } while (left);
    finish_outer(t, sum, c, number, last_bytes, rows, width);
}

SD_INLINE void outer_tiles(sd_tiles *restrict t, int rows, int width) {
    const char *a = t->a.data, *b = t->b.data;
    char *c = t->c.data;
    for (int64_t i = 0; i < t->count; i++, a += t->a_next, b += t->b_next, c += t->c_next)
        outer_tile(t, a, b, c, i, rows, width);
}

/* For lists of shapes. */
#define UP_TO_6(X, width) X(width, 1) X(width, 2) X(width, 3) X(width, 4) X(width, 5) X(width, 6)
