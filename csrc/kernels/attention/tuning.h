/* The numbers that attention is tuned by. */
#pragma once

#include "simd/element.h"

/* These fix the order of arithmetic, so none may depend on the CPU or the thread count. */
enum {
    /* A tile is a block of keys by a panel of queries. Hidden keys are skipped by the strip. */
    BLOCK = 64,
    STRIP = 64 / ITEM,
    STRIPS = 4,
    PANEL = STRIPS * STRIP,
    /* So few queries would leave most of a strip empty, so keys lie along the vectors instead. */
    FEW_QUERIES = STRIP / 2,
    FEW_BLOCK = 128,
    /* If there are fewer heads than this, each is cut into parts for the threads. */
    ENOUGH_TASKS = 8,
    MIN_PART_KEYS = 256,
    /* Up to this many keys, the backward pass keeps a panel's weights instead of finding them
     * twice. */
    KEPT_KEYS = 2048,
    /* The panels that meet a block of keys while it is in the cache. */
    GROUP = 4,
};

/* These only move work around. */
enum {
    /* The least number of multiply-adds that is worth handing to another thread. */
    GRAIN_WORK = 12000 * STRIP / 2,
    /* Reading a key takes as long as its products with this many queries. */
    READ_QUERIES = 8,
    /* A tile fetches a byte for each of so many that it multiplies. */
    FETCH_RATIO = 64,
    CACHED_BYTES = 3 << 19,
    /* A larger work area is given back after use. */
    MAX_SCRATCH_BYTES = 2 << 20,
};
