/* Folding a row into one value. Byte i of a row always goes to lane i mod GROUP_BYTES, and lanes
 * combine in a fixed tree, so the width of the vectors does not show in the result. */
#pragma once

#include "kernels/reduce/reducer.h"
#include "simd/arithmetic.h"
#include "simd/folding.h"

enum {
    GROUP_BYTES = 128,
    GROUP = GROUP_BYTES / VEC_BYTES,
    BURST_BYTES = 16 * GROUP_BYTES, /* summed apart, then added: errors grow more slowly */
    DOWN_VECTORS = 4,
};

typedef vec (*combine)(vec so_far, vec next);

SD_INLINE vec load_some(const char *from, int64_t bytes, vec fill) {
    return bytes >= VEC_BYTES ? load(from) : (vec)load_first(from, bytes, ITEM, (vbits)fill);
}

SD_INLINE vec fold_vectors(vec group[GROUP], combine op) {
    EACH (round, __builtin_ctz(GROUP)) {
        int half = GROUP / 2 >> round;
        EACH (k, half) group[k] = op(group[k], group[k + half]);
    }
    return group[0];
}

/* Into the first element. */
SD_INLINE vec fold_lanes(vec lanes, combine op) {
    EACH (round, __builtin_ctz(LANES))
        lanes = op(lanes, (vec)upper_half((vbits)lanes, VEC_BYTES / 2 >> round));
    return lanes;
}

SD_INLINE void fold_merge(sd_partial into, sd_partial other, int64_t count, combine op) {
    for (int64_t at = 0; at < count * ITEM; at += VEC_BYTES)
        store(into.values + at, op(load(into.values + at), load(other.values + at)));
}

SD_INLINE vec sum_op(vec so_far, vec next) { return so_far + next; }
