/* Transforms with a line in each lane, for lines that are short or lie side by side. */
#pragma once

#include "kernels/block.h"
#include "kernels/fft/building.h"
#include "kernels/fft/panel.h"
#include "runtime/threads.h"
#include "simd/unroll.h"

enum { TILE_POINTS = 32 };

typedef struct {
    const fft_problem *problem;
    fft_tables tables;
    char *out, *in;
    bool fetches_ahead;
    fft_ahead ahead; /* each thread has a job of its own */
} across_job;

/* In these blocks a row is a place along the lines, and a column is a line. They go to calls by
 * address: a struct passed by value is copied in wider pieces than it was just written in, and such
 * a load waits until every earlier store has reached the cache. */

FFT_ONCE void load_reals(vec *to, const sd_block *block, int dtype, int64_t count, int64_t lines,
                         fft_ahead *ahead) {
    if (dtype != DTYPE || block->row_stride != ITEM) {
        if (lines < LANES) memset(to, 0, (size_t)count * VEC_BYTES);
        sd_convert_block(sd_dense_block(to, LANES, ITEM), DTYPE, *block, dtype, count, lines);
        return;
    }
    const sd_block from = *block;
    int64_t at = 0;
    fft_ahead local = *ahead; /* which stores to the panel cannot change */
    for (; lines == LANES && at + LANES <= count; at += LANES) {
        fetch_for_square(&local, at);
        transpose_inline(to + at, VEC_BYTES, from.data + at * ITEM, from.col_stride);
    }
    *ahead = local;
    for (; at < count; at += LANES) { /* which may write beyond `count` */
        const char *source = from.data + at * ITEM;
        fetch_for_square(ahead, at);
#pragma GCC unroll 1
        for (int64_t i = 0; i < LANES; i++, source += from.col_stride)
            to[at + i] = i < lines ? load_some(source, sd_min(LANES, count - at)) : (vec){0};
        transpose_vectors(to + at, VEC_BYTES, to + at, VEC_BYTES);
    }
}

/* It spoils the source, which must reach to a multiple of LANES. */
FFT_ONCE void store_reals(const sd_block *block, vec *from, int64_t count, int64_t lines,
                          fft_ahead *ahead) {
    if (block->row_stride != ITEM) {
        sd_copy_block(*block, sd_dense_block(from, LANES, ITEM), count, lines, ITEM);
        return;
    }
    const sd_block to = *block;
    for (int64_t at = 0; at < count; at += LANES) {
        char *target = to.data + at * ITEM;
        fetch_for_square(ahead, at);
        if (lines == LANES && at + LANES <= count) {
            transpose_vectors(target, to.col_stride, from + at, VEC_BYTES);
            continue;
        }
        transpose_vectors(from + at, VEC_BYTES, from + at, VEC_BYTES);
#pragma GCC unroll 1
        for (int64_t i = 0; i < lines; i++, target += to.col_stride)
            store_first_words(target, (vbits)from[at + i], sd_min(LANES, count - at) * ITEM, false);
    }
}

SD_INLINE void load_complex(points *to, sd_block from, int dtype, int64_t count, int64_t lines,
                            fft_ahead *ahead) {
    if (dtype == COMPLEX_DTYPE && from.row_stride == POINT) {
        load_reals(&to->re, &(sd_block){from.data, ITEM, from.col_stride}, DTYPE, 2 * count, lines,
                   ahead);
    } else if (dtype == COMPLEX_DTYPE && from.col_stride == POINT) {
        for (int64_t k = 0; k < count; k++, from.data += from.row_stride) {
            fetch_points(from.data + ROWS_AHEAD * from.row_stride);
            to[k] = load_points(from.data, lines);
        }
    } else if (dtype == COMPLEX_DTYPE) {
        if (lines < LANES) memset(to, 0, (size_t)count * sizeof(points));
        for (int part = 0; part < 2; part++, from.data += ITEM)
            sd_copy_block((sd_block){(char *)to + part * VEC_BYTES, sizeof(points), ITEM}, from,
                          count, lines, ITEM);
    } else {
        const vec *reals = &to->re;
        load_reals(&to->re, &(sd_block){from.data, from.row_stride, from.col_stride}, dtype, count,
                   lines, ahead);
        for (int64_t k = count - 1; k >= 0; k--) to[k] = (points){reals[k], {0}};
    }
}

/* The elements of a panel, from `*place` on, in the order and on the scale of the result. */
typedef struct {
    const points *panel;
    const int32_t *place;
    int64_t direction;
    elem re_scale, im_scale;
} reader;

/* Adding zero keeps the conjugate of a real number from having -0.0 in it. */
SD_INLINE points read_next(reader *from) {
    const points z = from->panel[*from->place];
    from->place += from->direction;
    return (points){z.re * from->re_scale, vfma(z.im, splat(from->im_scale), (vec){0})};
}

/* The two parts of each point go `part_step` bytes apart. If that is 0, the second is dropped. */
FFT_ONCE void store_parts(const sd_block *block, int64_t part_step, const reader *first,
                          int64_t count, int64_t lines, fft_ahead *ahead) {
    sd_block to = *block;
    reader from = *first;
    if (part_step == ITEM && to.col_stride == POINT) {
        for (; count; count--, to.data += to.row_stride) {
            fetch_points(to.data + ROWS_AHEAD * to.row_stride);
            store_points(to.data, read_next(&from), lines);
        }
        return;
    }
    if (part_step == ITEM && to.row_stride == POINT && lines == LANES) {
        fft_ahead local = *ahead;
        for (; count >= LANES / 2; count -= LANES / 2, to.data += VEC_BYTES) {
            vec rows[LANES];
            fetch_for_square(&local, 2 * count);
            EACH (i, LANES / 2) {
                const points z = read_next(&from);
                rows[2 * i] = z.re, rows[2 * i + 1] = z.im;
            }
            exchange_from(rows, LANES / 2);
            store_vectors(to.data, to.col_stride, rows);
        }
        *ahead = local;
    }
    for (; count > 0; count -= TILE_POINTS, to.data += TILE_POINTS * to.row_stride) {
        const int64_t some = sd_min(TILE_POINTS, count), parts = part_step ? 2 : 1;
        vec tile[2 * TILE_POINTS];
#pragma GCC unroll 1
        for (int64_t i = 0; i < some; i++) *(points *)&tile[parts * i] = read_next(&from);
        if (!part_step || to.row_stride == 2 * part_step) {
            const sd_block reals = {to.data, to.row_stride / parts, to.col_stride};
            store_reals(&reals, tile, parts * some, lines, ahead);
            continue;
        }
        for (int part = 0; part < 2; part++)
            sd_copy_block((sd_block){to.data + part * part_step, to.row_stride, to.col_stride},
                          (sd_block){(char *)&tile[part], sizeof(points), ITEM}, some, lines, ITEM);
    }
}

/* Fills a panel with what the forward complex transform is to be taken of. */
SD_INLINE void load_panel(across_job *work, points *panel, sd_block from, int64_t lines) {
    const fft_problem *problem = work->problem;
    const int64_t n = problem->points;
    const bool is_paired = problem->is_halved && problem->kind == FFT_FROM_REAL;
    if (is_paired)
        load_reals(&panel->re, &(sd_block){from.data, from.row_stride, from.col_stride},
                   problem->input_dtype, problem->inputs, lines, &work->ahead);
    else load_complex(panel, from, problem->input_dtype, problem->inputs, lines, &work->ahead);
    const int64_t filled = is_paired ? problem->inputs : 2 * problem->inputs;
    const int64_t wanted = 2 * (n + (problem->kind == FFT_TO_REAL));
    if (filled < wanted) memset((vec *)panel + filled, 0, (size_t)(wanted - filled) * VEC_BYTES);
    if (problem->kind != FFT_TO_REAL) return;
    if (!problem->is_halved) { /* the result is twice the real part of what this half gives */
        panel[0] = (points){panel[0].re / 2, {0}};
        return;
    }
    panel[0] = (points){panel[0].re + panel[n].re, panel[0].re - panel[n].re};
    for (int64_t k = 1; k <= n / 2; k++)
        untangle(&panel[k], &panel[n - k], panel[n - k], panel[k], spread(work->tables.turns[k]));
}

/* Bluestein's method. It needs a second panel, and leaves the result as a transform does. */
static void convolve_panel(across_job *work, points *panel, points *other) {
    const fft_passes *passes = work->tables.passes;
    const fft_chirp table = *work->tables.chirp;
    const int64_t n = work->problem->points;
    const int kind = fft_inner_kind(work->problem);
    const int64_t before = fft_before(n, kind), after = fft_after(n, kind);
    for (int64_t k = 0; k < before; k++) panel[k] = times(panel[k], spread(table.chirp[k]));
    memset(panel + before, 0, (size_t)(passes->n - before) * sizeof(points));
    transform_panel(panel, passes, &work->ahead);
    for (int64_t k = 0; k < passes->n; k++)
        other[k] = times(conjugate(panel[passes->order[k]]), spread(table.spectrum[k]));
    transform_panel(other, passes, &work->ahead);
    for (int64_t k = 0; k < after; k++)
        panel[passes->order[k]] = times(conjugate(other[passes->order[k]]), spread(table.chirp[k]));
}

/* From n points to n + 1, which come out doubled. */
static void untangle_panel(points *panel, const int32_t *order, const point *turns, int64_t n) {
    const points first = plus(panel[0], panel[0]);
    panel[0] = (points){first.re + first.im, {0}};
    panel[order[n]] = (points){first.re - first.im, {0}};
    for (int64_t k = 1; k <= n / 2; k++) {
        points *low = &panel[order[k]], *high = &panel[order[n - k]];
        untangle(low, high, *low, *high, spread(turns[k]));
    }
}

static void store_panel(across_job *work, sd_block to, points *panel, int64_t lines) {
    const fft_problem *problem = work->problem;
    const int32_t *order = work->tables.passes->order;
    const int64_t n = problem->points;
    const elem scale = (elem)problem->scale;
    reader from = {panel, order, 1, scale, scale};
    int64_t count = fft_after(problem->n, problem->kind), part_step = ITEM;
    if (problem->kind == FFT_FROM_REAL && problem->is_halved) {
        untangle_panel(panel, order, work->tables.turns, n);
        from.re_scale = from.im_scale = scale / 2;
    } else if (problem->kind == FFT_FROM_REAL) {
        panel[0].im = (vec){0};
    } else if (problem->is_halved) {
        count = n, part_step = to.row_stride, to.row_stride *= 2;
    } else if (problem->kind != FFT_FORWARD) { /* an inverse is the transform read backwards */
        panel[order[n]] = panel[0];
        from.place += n, from.direction = -1;
        if (problem->kind == FFT_TO_REAL) part_step = 0, from.re_scale = 2 * scale;
    }
    const sd_block line = {to.data, to.row_stride, to.col_stride};
    store_parts(&line, part_step, &from, count, lines, &work->ahead);
    if (problem->kind != FFT_FROM_REAL || count == problem->outputs) return;
    const int64_t rest = problem->outputs - count;
    const reader mirror = {panel, order + rest, -1, from.re_scale, -from.im_scale};
    const sd_block tail = sd_block_at(to, count, 0);
    store_parts(&tail, ITEM, &mirror, rest, lines, &work->ahead);
}

/* The bytes of LANES lines, if they are close enough together. */
FFT_ONCE fft_stream lines_ahead(int64_t step, int64_t line_step, int64_t count) {
    if (line_step > 0 && line_step <= POINT) return strided_stream(NULL, step, count);
    const bool is_dense = step > 0 && line_step <= (count + 2) * step;
    return dense_stream(NULL, is_dense ? LANES * line_step : 0);
}

static int transform_groups(void *context, int64_t begin, int64_t end) {
    across_job work = *(const across_job *)context;
    const fft_problem *problem = work.problem;
    const int64_t length = (problem->convolved ? 2 * problem->convolved : problem->points) + LANES;
    points *panel = borrow_panel(length);
    if (!panel) return SD_NO_MEMORY;
    const int64_t *line_steps = problem->lanes.whole.stride;
    const fft_ahead whole = {lines_ahead(problem->input_step, line_steps[1], problem->inputs),
                             lines_ahead(problem->output_step, line_steps[0], problem->outputs)};
    sd_cursor at;
    fft_seek(&at, problem, begin);
    for (; begin < end; begin++) {
        const int64_t lines = sd_piece_at(&problem->lanes, &at);
        const sd_block from = {work.in + at.offset[1], problem->input_step, line_steps[1]};
        const sd_block to = {work.out + at.offset[0], problem->output_step, line_steps[0]};
        fft_advance(&at, problem);
        if (work.fetches_ahead) {
            work.ahead = whole;
            work.ahead.in.next = work.in + at.offset[1];
            work.ahead.out.next = work.out + at.offset[0];
        }
        load_panel(&work, panel, from, lines);
        if (problem->convolved) convolve_panel(&work, panel, panel + problem->convolved);
        else transform_panel(panel, work.tables.passes, &work.ahead);
        store_panel(&work, to, panel, lines);
    }
    return_panel(panel, length);
    return SD_OK;
}

static int run_across(const sd_plan *plan, char *const *data) {
    const fft_problem *problem = (const fft_problem *)plan->state;
    across_job work = {.problem = problem, .out = data[0], .in = data[1]};
    if (!find_tables(&work.tables, problem, false)) return SD_NO_MEMORY;
    work.fetches_ahead = plan->high[0] - plan->low[0] > AHEAD_BYTES;
    const int status = sd_parallel_sweep(
        sd_axes_size(&problem->batch), panel_grain(work.tables.passes->n), transform_groups, &work);
    release_tables(&work.tables);
    return status;
}
