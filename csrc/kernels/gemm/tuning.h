/* The numbers that matrix products are tuned by. */
#pragma once

/* These fix the order of arithmetic, so none may depend on the CPU or the thread count. */
enum {
    CHAIN = 256,
    SHORT_CHAIN = 16,
    FEW_ROWS = 16,
    LONG_ROW_BYTES = 1024,
    DOT_CHAIN_BYTES = 16 << 10,
    DOT_COLUMN_BYTES = 48,
    PART_DEPTH = 1024,
    PARTIAL_BYTES = 2 << 20,
    MAX_PARTS = 256,
};

enum {
    SLAB_DEPTH = 256,
    PANELS_BYTES = 512 << 10,
    STRIP_ROWS = 48,
    STRIP_BYTES = 128 << 10,
    BUFFER_BYTES = 512 << 10,
    NEAR_BYTES = 32 << 10,
    GRAIN_CYCLES = 4000,
    ACROSS_DEPTH = 1 << 20,
    DIRECT_ROWS = 64,
};
