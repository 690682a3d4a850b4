/* The loops of a sweep. A sweep is written once, as a step on one vector, and `visit` makes of it
 * the loops for both ways that vectors can lie. */
#pragma once

#include "kernels/rows/engine.h"
#include "simd/lanes.h"
#include "simd/math/basics.h"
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
    if (slot < WHOLE_SLOTS) return load_at(at, data + at->line * at->panel.pitch[slot]);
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

/* Spread over the sweeps, this keeps memory busy while they compute. */
SD_INLINE void fetch_ahead(const place *at, int slot) {
    __builtin_prefetch(sd_block_at(at->panel.next[slot], at->line, at->column).data, 0, 2);
}

/* One element of a slot, at a position that counts from the panel's first. */
SD_INLINE elem *element_of(const panel *p, int slot, int64_t row, int64_t position) {
    if (slot >= WHOLE_SLOTS) return (elem *)p->data[slot] + position;
    int64_t line = p->across ? position : row, column = p->across ? row : position;
    return (elem *)(p->data[slot] + line * p->pitch[slot]) + column;
}

SD_INLINE vec neutral(sweep_kind kind) { return splat(kind == PEAK_BY_ROW ? -INFINITY : 0); }

SD_INLINE vec combine(vec a, vec b, sweep_kind kind) {
    return kind == PEAK_BY_ROW ? vgreater_of(a, b) : a + b;
}

/* Folds the lanes of up to LANES vectors into an entry of `to` for each, and spoils them. */
#define sd_fold_lines SD_TYPED(sd_fold_lines)
void sd_fold_lines(elem *to, vec *vectors, int count, sweep_kind kind);

SD_INLINE void hold_stats(place *at) {
    if (!at->by_position)
        EACH (k, MAX_STATS) at->held[k] = load_stat(at, k);
}

/* The lanes of a partial vector that lie within the line. */
SD_INLINE vtest first_lanes(int64_t count) {
    vec lane = {0};
    EACH (i, LANES) lane[i] = (elem)i;
    return is_less(lane, splat((elem)count));
}

SD_INLINE void step_on_tail(place *at, step_function step, vec *sums, int count, vtest within) {
    vec next[MAX_SUMS];
    EACH (k, count) next[k] = sums[k];
    at->is_partial = true;
    step(at, next);
    at->is_partial = false;
    EACH (k, count) sums[k] = pick(within, next[k], sums[k]);
}

/* One, two or four steps, each with sums of its own. This is no loop, since GCC would pass a
 * request to unroll it on to the loop around it. */
SD_INLINE void take_steps(place *at, step_function step, vec (*sums)[MAX_SUMS], int steps) {
    step(at, sums[0]), at->column += LANES;
    if (steps > 1) step(at, sums[1]), at->column += LANES;
    if (steps > 2) step(at, sums[2]), at->column += LANES;
    if (steps > 2) step(at, sums[3]), at->column += LANES;
}

/* Leaves a vector for each sum in `sums[0]`. */
SD_INLINE void visit_line(place *at, int64_t width, vtest tail, step_function step,
                          vec (*sums)[MAX_SUMS], int count, sweep_kind kind, int chains) {
    const int team = count ? TEAM : 1, all = team * chains;
    EACH (j, all)
        EACH (k, count) sums[j][k] = neutral(kind);
    at->column = 0;
    hold_stats(at);
    while (at->column < (width & -(all * LANES))) take_steps(at, step, sums, all);
    if (chains > 1) {
        EACH (j, team)
            EACH (k, count) sums[j][k] = combine(sums[j][k], sums[team + j][k], kind);
        if (width & team * LANES) take_steps(at, step, sums, team);
    }
    if (team > 1 && width & LANES) { /* the tail falls to the second vector */
        take_steps(at, step, sums, 1);
        EACH (k, count) {
            vec first = sums[0][k];
            sums[0][k] = sums[1][k], sums[1][k] = first;
        }
    }
    if (width & (LANES - 1)) step_on_tail(at, step, sums[0], count, tail);
    if (team > 1)
        EACH (k, count) sums[0][k] = combine(sums[0][k], sums[1][k], kind);
}

/* Line by line, with sums for each. */
SD_INLINE void visit_lines(place *at, int64_t lines, int64_t width, step_function step, int count,
                           sweep_kind kind, int chains) {
    const vtest tail = first_lanes(width % LANES);
    vec unfolded[MAX_SUMS][LANES];
    for (int64_t first = 0; first < lines; first += LANES) {
        const int some = (int)sd_min(lines - first, LANES);
        ROLLED for (int i = 0; i < some; i++) {
            vec sums[TEAM * MAX_CHAINS][MAX_SUMS];
            /* A load waits for a partial store that it overlaps, so neighbours keep apart. */
            at->line = first + (count ? i : 2 * i < some ? 2 * i : 2 * i - ((some - 1) | 1));
            visit_line(at, width, tail, step, sums, count, kind, chains);
            EACH (k, count) unfolded[k][i] = sums[0][k];
        }
        EACH (k, count) sd_fold_lines(at->panel.sum[k] + first, unfolded[k], some, kind);
    }
}

SD_INLINE void visit_column(place *at, int64_t lines, step_function step, int count,
                            sweep_kind kind) {
    vec sums[MAX_SUMS];
    EACH (k, count) sums[k] = neutral(kind);
    at->line = 0;
    hold_stats(at);
    ROLLED for (; at->line < lines; at->line++) step(at, sums);
    EACH (k, count) {
        elem *to = &at->panel.sum[k][at->column];
        store(to, at->by_position ? load(to) + sums[k] : sums[k]);
    }
}

/* A vector's worth of columns at a time, with sums for each. */
SD_INLINE void visit_columns(place *at, int64_t lines, int64_t width, step_function step, int count,
                             sweep_kind kind) {
    ROLLED for (at->column = 0; at->column + LANES <= width; at->column += LANES)
        visit_column(at, lines, step, count, kind);
    if (at->column == width) return;
    at->is_partial = true;
    visit_column(at, lines, step, count, kind);
}

/* Takes the step on every vector of the panel, with `count` sums. A step so short that it would
 * wait for its own additions takes two `chains` of them. */
SD_INLINE void visit(const panel *p, step_function step, int count, sweep_kind kind, int chains) {
    place at = {.panel = *p, .by_position = kind == SUMS_BY_POSITION};
    at.bytes = ((p->across ? p->rows : p->count) & (LANES - 1)) * ITEM;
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
