/* The innermost kernels of a matrix product, each of which keeps a small tile of C in registers.
 *
 * There are two families, and they differ in the order of arithmetic:
 *
 * - An outer tile broadcasts elements of A against vectors along B's rows. Each element of C is
 *   one run of fused multiply-adds along k.
 * - A dot tile has vectors along k. Each element of C is DOT_BYTES of such runs side by side, which
 *   are then added in halves.
 *
 * Either starts again from zero after `chain` steps and adds what it has to C. So the family and
 * `chain` fix every bit of the result, whatever the size of a tile or of a vector. */
#pragma once

#include "kernels/block.h"

#if VEC_BYTES == 64 || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

enum {
    MAX_TILE_ROWS = 8,
    MAX_TILE_WIDTH = 4,
    DOT_BYTES = 64,
};

/* `count` tiles of one shape. Sizes count real numbers of the kernel's type, and strides bytes.
 *
 * Outer tiles need B's and C's rows to be contiguous. They read B in whole vectors, except that
 * those of width 0 read just `cols` elements. Dot tiles need A's rows and B's columns contiguous.
 */
typedef struct {
    sd_block a, b, c;
    int64_t cols, depth, chain;
    bool adds; /* to what C holds, instead of replacing it */
    int64_t count, a_next, b_next, c_next;
} sd_tiles;

typedef void (*sd_tile_kernel)(const sd_tiles *tiles);

typedef struct {
    int unit; /* the columns in one unit of width: a vector's lanes, or 1 for dot tiles */
    int widest;
    int tallest[MAX_TILE_WIDTH + 1]; /* by width */
    /* By width and height. Heights between 1 and the tallest may be missing. */
    sd_tile_kernel kernel[MAX_TILE_WIDTH + 1][MAX_TILE_ROWS + 1];
} sd_tile_family;

#define SD_TILE_TYPES(X) X(float32) X(float64) X(uint32) X(uint64)

#define X(type) \
    extern const sd_tile_family SD_ISA(sd_outer_tiles_##type), SD_ISA(sd_dot_tiles_##type);
SD_TILE_TYPES(X)
#undef X
