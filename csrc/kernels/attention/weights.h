/* The running softmax: from a block of keys to their weights for a panel of queries.
 *
 * A tile has a row for each key, and the queries lie along the vectors. So keys are read as they
 * lie, and maxima and sums never cross lanes, which makes them the same for any vector width. */
#pragma once

#include "kernels/attention/matrices.h"
#include "simd/math/basics.h"

#define HIDDEN (-INFINITE)

/* Smaller weights count as zero. CPUs are very slow on subnormals, and this leaves room for the
 * products that weights go into. */
#define LEAST_EXPONENT BY_PRECISION(-69, -650)
#define LEAST_WEIGHT BY_PRECISION(0x1p-100, 0x1p-938)

/* A query's weights stay relative to one score until another is greater by this much. That is rare,
 * so its sums seldom need scaling. */
#define HEADROOM 4

/* Up to PANEL queries, and their softmax over the keys so far. */
typedef struct {
    _Alignas(SD_CACHE_LINE) elem top[PANEL]; /* a score within HEADROOM of the greatest */
    elem total[PANEL];                       /* the sum of exp(score - top) */
    elem fade[PANEL]; /* what the last block's change of `top` did to earlier weights */
    int64_t first, rows;
    sd_block turned; /* the scaled queries, as columns */
    sd_block sums;   /* a row for each query */
    wish_list *next; /* for its products to fetch */
} panel;

/* How many of a block's keys each strip of queries takes part with. It never decreases. */
typedef struct {
    int strips, keys[STRIPS];
} outline;

typedef struct {
    _Alignas(SD_CACHE_LINE) elem at[BLOCK][PANEL];
} tile;

SD_INLINE sd_block block_of(tile *t) { return sd_dense_block(t->at, PANEL, ITEM); }

SD_INLINE vec lane_numbers(void) {
    static const elem numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
}

/* exp(x) for x <= 0. The range makes it half the work of vexp. */
SD_INLINE vec weight_of(vec x) {
    const vec rounded = vfma(x, splat(LOG2_E_1), splat(ROUNDER + EXPONENT_BIAS));
    const vec n = rounded - (ROUNDER + EXPONENT_BIAS), r = vfma(x, splat(LOG2_E_1), -n);
    const vec power = vfma(r, polynomial(r, EXP2_TERMS), splat(1));
    const vtest counts = is_not_less(x, splat(LEAST_EXPONENT));
    if (!SCALING_IS_SLOW) return scale_or_zero(counts, power, n);
    return (vec)((vmask)power & counts) * (vec)((vmask)power_of_two(rounded) & counts);
}

/* What is subtracted from scores. It is finite for a query that has seen no key yet. */
SD_INLINE vec pivot_of(vec top) { return pick(is_equal(top, splat(HIDDEN)), splat(0), top); }

/* What turns weights into shares. A query that sees no key gets none of any. */
SD_INLINE vec inverse_of(vec total) { return pick(is_equal(total, splat(0)), total, 1 / total); }

SD_INLINE vec biased(vec score, vec bias) {
    return pick(is_equal(bias, splat(HIDDEN)), bias, score + bias);
}

SD_NOINLINE void start_panel(panel *p, int64_t first, int64_t rows) {
    p->first = first, p->rows = rows;
    for (int i = 0; i < PANEL; i += LANES)
        store(p->top + i, splat(HIDDEN)), store(p->total + i, splat(0)),
            store(p->fade + i, splat(1));
    clear_rows(p->sums, rows);
}

/* A panel's rows of a matrix, as columns. */
SD_INLINE void turn(sd_block to, const panel *p, sd_matrix from, int64_t cols) {
    copy_padded(to, sd_matrix_transposed(sd_matrix_at(from, p->first, 0)), cols, p->rows);
}

static void turn_queries(const call *c, const head *h, panel *p) {
    const elem by = (elem)c->a->scale;
    turn(p->turned, p, h->of[QUERIES], c->a->key_size);
    scale_rows(p->turned, p->turned, c->a->key_size, sd_round_up(p->rows, LANES), &by, 0);
}

/* Part of either kind of mask as numbers to add, in rows that are filled up with HIDDEN. */
SD_NOINLINE void read_mask(sd_block to, sd_matrix mask, int64_t rows, int64_t cols) {
    copy_padded(to, mask, rows, cols);
    const int64_t last = (cols - 1) / LANES * LANES;
    const vtest exists = is_less(lane_numbers(), splat((elem)(cols - last)));
    for (int64_t r = 0; r < rows; r++) {
        elem *row = row_of(to, r);
        if (mask.dtype == SD_boolean)
            for (int64_t i = 0; i < cols; i += LANES)
                store(row + i, pick(is_equal(load(row + i), splat(0)), splat(HIDDEN), splat(0)));
        else store(row + last, pick(exists, load(row + last), splat(HIDDEN)));
    }
}

SD_INLINE int64_t end_of_strip(const panel *p, int strip) {
    return sd_min((strip + 1) * STRIP, p->rows);
}

/* Leaves out the last keys of each strip for as long as the mask hides them from all of it. */
static void trim_outline(outline *o, const panel *p, const tile *bias) {
    for (int s = 0; s < o->strips; s++)
        for (const int least = s ? o->keys[s - 1] : 0; o->keys[s] > least; o->keys[s]--) {
            bool is_seen = false;
            for (int64_t i = s * STRIP; i < end_of_strip(p, s); i += LANES)
                is_seen |= any_lane(is_unequal(load(&bias->at[o->keys[s] - 1][i]), splat(HIDDEN)));
            if (is_seen) break;
        }
}

/* tile = keys @ turned, within the outline. */
SD_NOINLINE void fill_tile(tile *t, const outline *o, const panel *p, sd_block keys,
                           sd_block turned, int64_t depth) {
    const int64_t cols = sd_round_up(p->rows, LANES);
    for (int s = 0, key = 0; s < o->strips; key = o->keys[s++])
        if (o->keys[s] > key)
            multiply(sd_block_at(block_of(t), key, s * STRIP), sd_block_at(keys, key, 0),
                     sd_block_at(turned, 0, s * STRIP), o->keys[s] - key, cols - s * STRIP, depth,
                     false, p->next);
}

/* Adds to each query's row of sums the rows of `values`, weighted by its column of the tile. */
SD_NOINLINE void add_to_queries(const panel *p, tile *t, const outline *o, sd_block values,
                                int64_t cols) {
    for (int s = 0, row = 0; s < o->strips; s++) {
        if (s + 1 < o->strips && o->keys[s + 1] == o->keys[s]) continue;
        const int end = (int)end_of_strip(p, s);
        multiply(sd_block_at(p->sums, row, 0),
                 sd_block_transposed(sd_block_at(block_of(t), 0, row)), values, end - row, cols,
                 o->keys[s], true, p->next);
        row = end;
    }
}

/* Turns one vector's column of scores into weights. */
SD_INLINE void weigh_column(panel *p, tile *t, int64_t i, int keys) {
    const vec before = load(p->top + i);
    vec tops[4] = {before, before, before, before};
    int key = 0;
    for (; key + 4 <= keys; key += 4)
        EACH (j, 4) tops[j] = vgreater_of(load(&t->at[key + j][i]), tops[j]);
    for (; key < keys; key++) tops[0] = vgreater_of(load(&t->at[key][i]), tops[0]);
    const vec most = vgreater_of(vgreater_of(tops[0], tops[1]), vgreater_of(tops[2], tops[3]));
    const vec top = pick(is_less(before + HEADROOM, most), most, before);
    const vec pivot = pivot_of(top), fade = weight_of(before - pivot);
    vec total = splat(0);
#pragma GCC unroll 2
    for (key = 0; key < keys; key++) {
        const vec weight = weight_of(load(&t->at[key][i]) - pivot);
        store(&t->at[key][i], weight);
        total += weight;
    }
    store(p->top + i, top), store(p->fade + i, fade);
    store(p->total + i, vfma(load(p->total + i), fade, total));
}

/* Hides from one vector's queries those of the block's keys that come after them. */
SD_INLINE void hide_later_keys(const call *c, tile *t, int64_t query, int64_t start, int64_t i,
                               int keys) {
    const int64_t last_seen = c->offset + query - start;
    for (int64_t key = sd_max(last_seen + 1, 0); key < keys; key++) {
        const vtest is_later = is_less(lane_numbers(), splat((elem)(key - last_seen)));
        store(&t->at[key][i], pick(is_later, splat(HIDDEN), load(&t->at[key][i])));
    }
}

/* Takes the panel's softmax through the block of `keys`, which are those from `start` up to at most
 * `end`, and leaves their weights in `t`. False means that all are hidden, and nothing was done. */
SD_NOINLINE bool weigh_block(const call *c, const head *h, panel *p, sd_block keys, int64_t start,
                             int64_t end, tile *t, outline *o, tile *bias) {
    const sd_attention *a = c->a;
    o->strips = (int)sd_ceil_div(p->rows, STRIP);
    for (int s = 0; s < o->strips; s++) {
        const int64_t stop = sd_min(end, keys_before(c, p->first + end_of_strip(p, s) - 1));
        o->keys[s] = (int)sd_clamp(stop - start, 0, BLOCK);
    }
    int *const most = &o->keys[o->strips - 1];
    if (!*most) return false;

    const sd_matrix mask = sd_matrix_at(h->of[MASK], p->first, start);
    const bool by_key = a->has_mask && !mask.at.row_stride, by_pair = a->has_mask && !by_key;
    elem *const of_key = (elem *)bias;
    if (by_key) {
        read_mask(block_of(bias), mask, 1, *most);
        while (*most && of_key[*most - 1] == HIDDEN) --*most;
        for (int s = 0; s < o->strips; s++) o->keys[s] = (int)sd_min(o->keys[s], *most);
    } else if (by_pair) {
        read_mask(block_of(bias), sd_matrix_transposed(mask), *most, p->rows);
        trim_outline(o, p, bias);
    }
    if (!*most) return false;

    fill_tile(t, o, p, keys, p->turned, a->key_size);
    bool adds_by_key = false;
    for (int key = 0; by_key && key < *most; key += LANES)
        adds_by_key |= any_lane(is_unequal(load(of_key + key), splat(0)) &
                                is_less(lane_numbers(), splat((elem)(*most - key))));
    for (int64_t i = 0; i < p->rows; i += LANES) {
        const int seen = o->keys[i / STRIP];
        for (int key = 0; adds_by_key && key < seen; key++)
            store(&t->at[key][i], biased(load(&t->at[key][i]), splat(of_key[key])));
        for (int key = 0; by_pair && key < seen; key++)
            store(&t->at[key][i], biased(load(&t->at[key][i]), load(&bias->at[key][i])));
        if (a->slope) hide_later_keys(c, t, p->first + i, start, i, seen);
        weigh_column(p, t, i, seen);
    }
    return true;
}
