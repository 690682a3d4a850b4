/* Sizes that the elementwise and reduction engines are tuned by. None depends on the instruction
 * set or the thread count, since some of them fix the order of arithmetic. */
#pragma once

enum {
    /* The least memory traffic, times the loop's cost, that is worth handing to another thread. */
    GRAIN_BYTES = 48 << 10,
    /* One operand's share of an elementwise tile; all of them together stay in L1. */
    TILE_BYTES = 8 << 10,
    /* The same when the output is streamed: short bursts let reads and writes overlap. */
    STREAMED_TILE_BYTES = 1 << 10,
    /* A transposed tile spans this many bytes along the output, and along the turned input. */
    TURN_COL_BYTES = 2048,
    TURN_ROW_BYTES = 128,
    /* Operations that move more than this write past the caches, which could not hold it. */
    STREAM_BYTES = 20 << 20,
    /* One value's share of a fusion's tile, and the length below which a tile has several rows. */
    FUSED_TILE_BYTES = 2 << 10,
    FUSED_SHORT_ROW = 64,
    /* An axis shorter than this does not fill vectors on its own. */
    SHORT_AXIS = 16,
};
