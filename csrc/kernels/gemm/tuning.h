/* The numbers that matrix products are tuned by. */
#pragma once

/* These fix the order of arithmetic, so none may depend on the CPU or the thread count. */
enum {
    /* The most of a row of A that a tile covers before it adds to C; BLIS calls this KC. If A has
     * to be transposed, slabs are thinner and so wider, and that happens less often. */
    CHAIN_BYTES = 2048,
    TURNED_CHAIN_BYTES = 1024,
    /* For up to so many rows against so large a B, a panel comes from fewer pages and fits L1. */
    FAR_CHAIN_BYTES = 512,
    FAR_CHAIN_ROWS = 160,
    FAR_CHAIN_ELEMENTS = 256 << 10,
    DOT_CHAIN_BYTES = 16 << 10,
    /* For products that lie side by side, as columns do; a group of them is transposed at a time.
     */
    INTERLEAVED_CHAIN = 64,
    /* Dot tiles are for results whose rows or columns are no longer than this. */
    DOT_COLUMN_BYTES = 48,
    MIN_DOT_DEPTH = 8,
    MIN_PAIRED_DEPTH = 16,
    /* Complex products with so few rows, or no longer side, do not repay packing B as reals. */
    COMPLEX_TILE_ROWS = 4,
    COMPLEX_TILE_SIDE = 8,
    /* So few rows of A do not repay packing B. If B's rows are long, it is read in order instead,
     * from as many pages at a time as a hardware prefetcher follows. */
    FEW_ROWS = 32,
    LONG_ROW_BYTES = 1024,
    STREAMS = 32,
    PAGE_BYTES = 4096,
    /* A thin product has at most so many rows, by B's layout, and B has at least these sizes. */
    THIN_OUTER_ROWS = 48,
    THIN_DOT_ROWS = 16,
    THIN_SIDE = 256,
    THIN_ELEMENTS = 256 << 10,
    /* With yet fewer rows, fewer streams keep up, and a small B of 16 bits is not worth widening.
     */
    FEWEST_ROWS = 8,
    FEWER_STREAMS = 24,
    LONE_ROW_STREAMS = 8, /* for float32; so few fit one set of L1 */
    NARROW_SIDE = 64,
    NARROW_ELEMENTS = 16 << 10,
    THIN_A_BYTES = 256 << 10, /* of a slab */
    /* A part of k has at least this many steps and multiply-adds. */
    PART_DEPTH = 1024,
    STREAMED_PART_DEPTH = 96, /* for each row */
    THIN_PART_DEPTH = 384,
    PART_WORK = 32 << 10,
    /* The products of all parts are held at once. */
    MAX_PARTS = 256,
    PARTIAL_BYTES = 2 << 20,
};

/* These only move work around. */
enum {
    /* What a tile can walk with a long stride and still find in L1. */
    NEAR_BYTES = 32 << 10,
    /* Operands larger than this are fetched ahead. */
    FAR_BYTES = 256 << 10,
    STREAMED_BYTES = 4 << 20, /* the same for a matrix that meets one vector */
    /* A packed slab of B takes half of L2, within these bounds. */
    MIN_SLAB_BYTES = 128 << 10,
    MAX_SLAB_BYTES = 512 << 10,
    /* A strip of A is a multiple of every tile's height, and long enough to repay setting up. */
    STRIP_ROWS = 48,
    STRIP_SLACK = 16, /* so few rows are not left over for a strip of their own */
    MIN_STRIP_BYTES = 64 << 10,
    MAX_DOT_STRIP_BYTES = 128 << 10,
    /* The most of C that is held in the work's dtype at a time. */
    BUFFER_BYTES = 512 << 10,
    MAX_BIAS_BYTES = 32 << 10, /* the same for a row of the bias */
    /* A piece of a thin product has at most so much of C, and of a B with contiguous columns. */
    THIN_C_BYTES = 256 << 10,
    THIN_B_BYTES = 2 << 20,
    /* A matrix that meets a few vectors is cut so, for a sweep to find the last pieces in L2. */
    SWEPT_BYTES = 400 << 10,
    MAX_SWEPT_PIECES = 8,
    /* How far ahead in each stream it fetches B. */
    ROWS_AHEAD_BYTES = 512,
    COLUMNS_AHEAD_BYTES = 768,
    /* Tiles with fewer steps are bound by writing C, and have no time to fetch in. */
    SHALLOW_DEPTH = 64,
    /* The three matrices of a small product, and those of a group of them. */
    SMALL_BYTES = 8 << 10,
    GROUP_BYTES = 20 << 10,
    MIN_GROUP = 16, /* which lets copies transpose in whole vectors */
    /* What it costs to bring in a cache line of an operand. */
    READ_CYCLES = 3,
    PACK_CYCLES = 9,
    /* And to write a row of C that another thread writes the rest of. */
    SEAM_CYCLES = 60,
    /* The least work that is worth handing to another thread. */
    GRAIN_CYCLES = 4000,
};
