/* Sums along lines, several at once. Built once for each of: float32 float64 */
#include "kernels/rows/visit.h"

/* Both ways join lane i with lane i + half, so they give the same bits. */
SD_INLINE elem fold_one(vec v, sweep_kind kind) {
    EACH (round, __builtin_ctz(LANES))
        v = combine(v, (vec)upper_half((vbits)v, VEC_BYTES / 2 >> round), kind);
    return v[0];
}

SD_INLINE vec fold_all(const vec *vectors, sweep_kind kind) {
    vec v[LANES];
    EACH (i, LANES) v[i] = vectors[i];
    EACH (round, __builtin_ctz(LANES)) {
        const int half = LANES / 2 >> round;
        EACH (i, LANES / 2) {
            if (i >= half) continue;
            vbits a = (vbits)v[i], b = (vbits)v[i + half];
            exchange_lanes(&a, &b, half * ITEM);
            v[i] = combine((vec)a, (vec)b, kind);
        }
    }
    return v[0];
}

void sd_fold_lines(elem *to, vec *vectors, int count, sweep_kind kind) {
    if (2 * count <= LANES) {
        ROLLED for (int i = 0; i < count; i++) {
            if (kind == PEAK_BY_ROW) to[i] = fold_one(vectors[i], PEAK_BY_ROW);
            else if (kind == SUMS_BY_ROW) to[i] = fold_one(vectors[i], kind);
            else to[i] += fold_one(vectors[i], SUMS_BY_ROW);
        }
        return;
    }
    ROLLED for (int i = count; i < LANES; i++) vectors[i] = vectors[0];
    vec folded = kind == PEAK_BY_ROW ? fold_all(vectors, kind) : fold_all(vectors, SUMS_BY_ROW);
    store(to, kind == SUMS_BY_POSITION ? load(to) + folded : folded);
}
