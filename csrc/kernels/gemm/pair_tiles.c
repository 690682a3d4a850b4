/* The outer tiles of pairs.h. */
#include "kernels/gemm/pairs.h"

#if HAS_PAIRS
#define ELEMENT float32
#define ELEMENT_BITS 32
#define ELEMENT_IS_FLOAT
#include "kernels/gemm/outer.h"
#include "simd/pairs.h"

SD_INLINE vec broadcast(const char *from) { return (vec)splat_item(from, ITEM); }

SD_INLINE vec add_step(vec sum, vec down, vec across, int width) {
    (void)width;
    return add_pair_products(sum, (vuint32)down, (vuint32)across);
}

/* The shapes, as X(width, rows). Panels are always packed, so width 1 can stand in for width 0. */
#define NARROW(X, width) X(width, 1) X(width, 4) X(width, 8)
#define SHAPES(X) NARROW(X, 1) NARROW(X, 2) NARROW(X, 3) UP_TO_6(X, 4)

#define X(width, rows) static void pairs_##width##_##rows(sd_tiles *restrict t) { outer_tiles(t, rows, width); }
SHAPES(X)
#undef X

#define ENTRY(width, rows) [width][rows] = pairs_##width##_##rows,
#define STAND_IN(width, rows) [0][rows] = pairs_##width##_##rows,
const sd_tile_family sd_pair_tiles = {
    LANES, 4, {8, 8, 8, 8, 6}, {NARROW(STAND_IN, 1) SHAPES(ENTRY)}};
#endif
