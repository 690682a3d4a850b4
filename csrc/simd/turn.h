/* Loading parts of vectors and transposed squares, in the files that are built per dtype. */
#pragma once

#include "simd/interleave.h"
#include "simd/lanes.h"

/* Stops the compiler from deriving more pointers from this one than there are registers. */
SD_INLINE const char *opaque(const char *address) {
    __asm__("" : "+r"(address));
    return address;
}

SD_INLINE vec load_part(const char *from, int64_t bytes) {
    if (VEC_BYTES < 64 && bytes == VEC_BYTES) return load(from);
    return (vec)load_first(from, bytes, ITEM, (vbits){0});
}

/* The rounds of a transposition that exchange groups of `lanes` lanes and fewer. */
SD_INLINE void exchange_from(vec v[LANES], int lanes) {
    EACH (round, __builtin_ctz(2 * lanes)) {
        const int span = lanes >> round;
        EACH (i, LANES)
            if (!(i & span)) {
                vbits a = (vbits)v[i], b = (vbits)v[i + span];
                exchange_lanes(&a, &b, span * ITEM);
                v[i] = (vec)a, v[i + span] = (vec)b;
            }
    }
}

SD_INLINE void load_turned(vec v[LANES], const char *from, int64_t stride) {
    const char *far = from + LANES / 2 * stride;
    EACH (i, LANES / 2) {
        v[i] = load_two_halves(from, far);
        v[LANES / 2 + i] = load_two_halves(from + VEC_BYTES / 2, far + VEC_BYTES / 2);
        from = opaque(from + stride), far = opaque(far + stride);
    }
    if (LANES > 2) exchange_from(v, LANES / 4);
}

/* What lies beyond `rows` and `cols` counts as zero, and is not read. */
SD_INLINE void load_part_turned(vec v[LANES], const char *from, int64_t stride, int64_t rows,
                                int64_t cols) {
    EACH (i, LANES) {
        v[i] = i < rows ? load_part(from, cols * ITEM) : (vec){0};
        from = opaque(from + stride);
    }
    exchange_from(v, LANES / 2);
}
