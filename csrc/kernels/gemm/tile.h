/* The innermost kernels of a matrix product, each of which keeps a small tile of C in registers.
 *
 * The families differ in the order of arithmetic:
 *
 * - An outer tile broadcasts elements of A against vectors along B's rows. Each element of C is
 *   one run of fused multiply-adds along k.
 * - A dot tile has vectors along k. Each element of C is DOT_BYTES of such runs side by side, which
 *   are then added in halves.
 * - A lone dot product has four times as many runs, since no neighbours hide its latency.
 *
 * Each sums from zero, and only then adds what C holds. So the family and the depth fix every
 * bit of the result, whatever the size of a tile or of a vector. */
#pragma once

#include "kernels/block.h"
#include "simd/unroll.h"

#if VEC_BYTES == 64 || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

enum {
    MAX_TILE_ROWS = 8,
    MAX_TILE_WIDTH = 4,
    DOT_BYTES = 64,
    FETCH_BYTES = 256,
    UNROLL = 4, /* outer tiles are fastest with steps along k in such runs */
};

/* Rows of memory that are needed next. Tile kernels fetch them into L2 while they compute,
 * FETCH_BYTES after every `gap` steps along k, and leave here how far they got. */
typedef struct {
    const char *row;
    int64_t rows, row_bytes, row_stride, at, gap;
} sd_lookahead;

/* What tiles add their sums to. The first two are false and true; the rest are for outer tiles. */
enum { SD_ADDS_NOTHING, SD_ADDS_C, SD_ADDS_BIAS, SD_SUBTRACTS_FROM_C };

/* `count` tiles of one shape. Sizes count numbers of the kernel's type, and strides bytes.
 *
 * Outer tiles need B's and C's rows to be contiguous. They read B in whole vectors, except that
 * those of width 0 read just `cols` elements. Dot tiles need A's rows and B's columns contiguous.
 */
typedef struct {
    sd_block a, b, c;
    int64_t cols, depth;
    int64_t count, a_next, b_next, c_next;
    uint8_t adds;
    bool fetches_c; /* which is unlikely to be in the cache */
    bool streams_a; /* which dot tiles read once, from beyond L2 */
    sd_lookahead ahead;
    /* Read only for SD_ADDS_BIAS: one row that stands for all of C's. */
    const char *bias;
    int64_t bias_next;
} sd_tiles;

typedef void (*sd_tile_kernel)(sd_tiles *tiles);

typedef struct {
    int unit; /* the columns in one unit of width: a vector's lanes, or 1 for dot tiles */
    int widest;
    int tallest[MAX_TILE_WIDTH + 1]; /* by width */
    /* By width and height. Heights between 1 and the tallest may be missing. */
    sd_tile_kernel kernel[MAX_TILE_WIDTH + 1][MAX_TILE_ROWS + 1];
} sd_tile_family;

/* The width of the tile for up to a panel's columns. */
SD_INLINE int sd_tile_width(const sd_tile_family *family, int64_t cols) {
    return (int)((cols + family->unit - 1) >> __builtin_ctz((unsigned)family->unit));
}

/* The height of the next tile. The last two share their rows evenly, since a flat one is slow. */
SD_INLINE int sd_tile_height(const sd_tile_family *family, int width, int64_t rows) {
    int tallest = family->tallest[width];
    if (rows >= 2 * tallest) return tallest;
    int height = (int)(rows > tallest ? (rows + 1) / 2 : rows);
    return family->kernel[width][height] ? height : rows >= tallest ? tallest : 1;
}

enum { SD_OUTER_TILES, SD_DOT_TILES, SD_LONE_DOT, SD_TILE_FAMILIES };

#define SD_TILE_TYPES(X) X(float32) X(float64) X(uint32) X(uint64) X(complex64) X(complex128)

#define X(type) extern const sd_tile_family SD_ISA(sd_tiles_##type)[SD_TILE_FAMILIES];
SD_TILE_TYPES(X)
#undef X
