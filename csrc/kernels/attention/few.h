/* The running softmax for a few queries, as when text is generated. Here the keys lie along the
 * vectors, and the time goes into reading them and their values, once and where they lie. */
#pragma once

#include "kernels/attention/weights.h"

_Static_assert(FEW_QUERIES *FEW_BLOCK <= BLOCK * PANEL, "the scores must fit in a tile");

enum { STRIP_VECTORS = STRIP / LANES };

SD_INLINE vec greatest_lane(vec x) {
    EACH (round, __builtin_ctz(LANES))
        x = vgreater_of(x, (vec)upper_half((vbits)x, VEC_BYTES / 2 >> round));
    return splat(x[0]);
}

SD_INLINE elem sum_of_strip(vec *x) {
    EACH (round, __builtin_ctz(STRIP_VECTORS))
        EACH (v, STRIP_VECTORS / 2 >> round) x[v] += x[v + (STRIP_VECTORS / 2 >> round)];
    EACH (round, __builtin_ctz(LANES)) x[0] += (vec)upper_half((vbits)x[0], VEC_BYTES / 2 >> round);
    return x[0][0];
}

/* Turns one query's scores, which fill whole strips, into weights. */
SD_INLINE void weigh_row(panel *p, int64_t r, elem *scores, int64_t keys) {
    const vec before = splat(p->top[r]);
    vec top = before, totals[STRIP_VECTORS] = {0};
    for (int64_t i = 0; i < keys; i += LANES) top = vgreater_of(load(scores + i), top);
    top = greatest_lane(top);
    const vec pivot = pivot_of(top);
    for (int64_t i = 0; i < keys; i += STRIP)
        EACH (v, STRIP_VECTORS) {
            const vec weight = weight_of(load(scores + i + v * LANES) - pivot);
            store(scores + i + v * LANES, weight);
            totals[v] += weight;
        }
    p->top[r] = top[0], p->fade[r] = weight_of(before - pivot)[0];
    p->total[r] = p->total[r] * p->fade[r] + sum_of_strip(totals);
}

/* How many keys are left without the last ones that the mask hides from every query. */
static int64_t trimmed(sd_block bias, int64_t rows, int64_t keys) {
    int64_t most = 0;
    for (int64_t r = 0; r < rows; r++) {
        int64_t seen = keys;
        while (seen > most && row_of(bias, r)[seen - 1] == HIDDEN) seen--;
        most = seen;
    }
    return most;
}

/* As weigh_block, but `queries` and `scores` have a row for each query. It reads the keys itself,
 * and returns how many of them have weights. */
static int64_t weigh_for_few(const call *c, const head *h, panel *p, sd_block queries,
                             sd_block room, int64_t start, int64_t count, sd_block scores,
                             sd_block bias) {
    const sd_attention *a = c->a;
    if (a->has_mask) {
        const sd_matrix mask = sd_matrix_at(h->of[MASK], 0, start);
        const int64_t rows = mask.at.row_stride ? p->rows : 1;
        read_mask(bias, mask, rows, count);
        count = trimmed(bias, rows, count);
        if (!count) return 0;
        if (rows == 1) bias.row_stride = 0;
    }
    const sd_block keys =
        staged_once(room, sd_matrix_at(h->of[KEYS], start, 0), count, a->key_size);
    multiply_with(SD_DOT_TILES, sd_block_transposed(scores), keys, sd_block_transposed(queries),
                  count, p->rows, a->key_size, false, NULL);
    const int64_t padded = sd_round_up(count, STRIP);
    for (int64_t r = 0; r < p->rows; r++) {
        elem *row = row_of(scores, r);
        const int64_t seen = sd_clamp(keys_before(c, r) - start, 0, count);
        for (int64_t i = seen / LANES * LANES; i < padded; i += LANES) {
            const vtest exists = is_less(lane_numbers(), splat((elem)(seen - i)));
            store(row + i, pick(exists, load(row + i), splat(HIDDEN)));
        }
        for (int64_t i = 0; a->has_mask && i < seen; i += LANES) {
            const vtest exists = is_less(lane_numbers(), splat((elem)(seen - i)));
            store(row + i,
                  biased(load(row + i), pick(exists, load(row_of(bias, r) + i), splat(0))));
        }
        weigh_row(p, r, row, padded);
    }
    return count;
}
