/* The loops of a sweep. A sweep is written once, as a step on one vector, and `visit` makes of it
 * the loops for both ways that vectors can lie. */
#pragma once

#include <math.h>

#include "kernels/rows/engine.h"
#include "simd/lanes.h"
#include "simd/unroll.h"

/* A sum along a line has a cache line's worth of lanes, in one vector or in two. The baseline build
 * rounds differently anyway, and takes one. */
enum { TEAM = VEC_BYTES == 32 ? 2 : 1, MAX_CHAINS = 2 };

/* Where a step is. All that a step does not use is compiled away. */
typedef struct {
    panel panel;
    bool across, by_position, is_partial;
    int64_t line, column;
    int64_t bytes; /* of the vector that lie within the line, if it is partial */
    vec held[MAX_STATS];
} place;

/* Adds its terms to `sums`, and may `emit`. */
typedef void step_function(const place *at, vec *sums);

/* Idle lanes get NaN, on which no arithmetic is slow. */
SD_INLINE vec load_at(const place *at, const char *line) {
    line += at->column * ITEM;
    return at->is_partial ? (vec)load_first(line, at->bytes, ITEM, (vbits)splat(NAN)) : load(line);
}

SD_INLINE vec fetch(const place *at, int slot) {
    const char *data = at->panel.data[slot];
    if (slot <= PAIRED) return load_at(at, data + at->line * at->panel.pitch[slot]);
    return at->across ? splat(((const elem *)data)[at->line]) : load_at(at, data);
}

SD_INLINE vec load_stat(const place *at, int k) {
    const elem *stats = at->panel.tile->stat[k];
    return at->across ? load(stats + at->column) : splat(stats[at->line]);
}

SD_INLINE vec stat(const place *at, int k) {
    return at->by_position ? load_stat(at, k) : at->held[k];
}

SD_INLINE void emit(const place *at, vec value) {
    char *to = at->panel.data[OUT] + at->line * at->panel.pitch[OUT] + at->column * ITEM;
    if (at->is_partial) store_first_words(to, (vbits)value, at->bytes, false);
    else store(to, value);
}

/* One element of a slot, at a position that counts from the panel's first. */
SD_INLINE elem *element_of(const panel *p, int slot, int64_t row, int64_t position) {
    if (slot > PAIRED) return (elem *)p->data[slot] + position;
    int64_t line = p->across ? position : row, column = p->across ? row : position;
    return (elem *)(p->data[slot] + line * p->pitch[slot]) + column;
}

SD_INLINE vec neutral(sweep_kind kind) { return splat(kind == PEAK_BY_ROW ? -INFINITY : 0); }

SD_INLINE vec combine(vec a, vec b, sweep_kind kind) {
    return kind == PEAK_BY_ROW ? vgreater_of(a, b) : a + b;
}

SD_INLINE elem fold_lanes(vec v, sweep_kind kind) {
    EACH (round, __builtin_ctz(LANES))
        v = combine(v, (vec)upper_half((vbits)v, VEC_BYTES / 2 >> round), kind);
    return v[0];
}

SD_INLINE void hold_stats(place *at) {
    if (!at->by_position)
        EACH (k, MAX_STATS) at->held[k] = load_stat(at, k);
}

SD_INLINE void step_on_tail(place *at, step_function step, vec *sums, int count, int64_t left) {
    vmask lane = {0};
    EACH (i, LANES) lane[i] = i;
    vec next[MAX_SUMS];
    EACH (k, count) next[k] = sums[k];
    left = sd_min(left, LANES);
    at->is_partial = true, at->bytes = left * ITEM;
    step(at, next);
    at->is_partial = false;
    EACH (k, count) sums[k] = vselect(lane < (int32_t)left, next[k], sums[k]);
}

/* Line by line, with sums for each. */
SD_INLINE void visit_lines(place *at, int64_t lines, int64_t width, step_function step, int count,
                           sweep_kind kind, int chains) {
    const int team = count ? TEAM : 1, all = team * chains;
    for (at->line = 0; at->line < lines; at->line++) {
        vec sums[TEAM * MAX_CHAINS][MAX_SUMS];
        EACH (j, all)
            EACH (k, count) sums[j][k] = neutral(kind);
        at->column = 0;
        hold_stats(at);
        while (at->column + all * LANES <= width)
            EACH (j, all) step(at, sums[j]), at->column += LANES;
        if (chains > 1) {
            EACH (j, team)
                EACH (k, count) sums[j][k] = combine(sums[j][k], sums[team + j][k], kind);
            if (at->column + team * LANES <= width)
                EACH (j, team) step(at, sums[j]), at->column += LANES;
        }
        if (team > 1 && at->column + LANES <= width) { /* the tail falls to the second vector */
            step(at, sums[0]), at->column += LANES;
            EACH (k, count) {
                vec first = sums[0][k];
                sums[0][k] = sums[team - 1][k], sums[team - 1][k] = first;
            }
        }
        if (at->column < width) step_on_tail(at, step, sums[0], count, width - at->column);
        EACH (k, count) {
            vec both = team > 1 ? combine(sums[0][k], sums[team - 1][k], kind) : sums[0][k];
            elem *to = &at->panel.sum[k][at->line];
            *to = at->by_position ? *to + fold_lanes(both, kind) : fold_lanes(both, kind);
        }
    }
}

SD_INLINE void visit_column(place *at, int64_t lines, step_function step, int count,
                            sweep_kind kind) {
    vec sums[MAX_SUMS];
    EACH (k, count) sums[k] = neutral(kind);
    at->line = 0;
    hold_stats(at);
    for (; at->line < lines; at->line++) step(at, sums);
    EACH (k, count) {
        elem *to = &at->panel.sum[k][at->column];
        store(to, at->by_position ? load(to) + sums[k] : sums[k]);
    }
}

/* A vector's worth of columns at a time, with sums for each. */
SD_INLINE void visit_columns(place *at, int64_t lines, int64_t width, step_function step, int count,
                             sweep_kind kind) {
    for (at->column = 0; at->column + LANES <= width; at->column += LANES)
        visit_column(at, lines, step, count, kind);
    if (at->column == width) return;
    at->is_partial = true, at->bytes = (width - at->column) * ITEM;
    visit_column(at, lines, step, count, kind);
}

/* Takes the step on every vector of the panel, with `count` sums. A step so short that it would
 * wait for its own additions takes two `chains` of them. */
SD_INLINE void visit(const panel *p, step_function step, int count, sweep_kind kind, int chains) {
    place at = {.panel = *p, .by_position = kind == SUMS_BY_POSITION};
    if (p->across) {
        at.across = true;
        if (at.by_position) visit_lines(&at, p->count, p->rows, step, count, kind, chains);
        else visit_columns(&at, p->count, p->rows, step, count, kind);
    } else if (at.by_position) {
        visit_columns(&at, p->rows, p->count, step, count, kind);
    } else {
        visit_lines(&at, p->rows, p->count, step, count, kind, chains);
    }
}
