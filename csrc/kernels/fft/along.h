/* Transforms with vectors along a line, for lines that are long or few. */
#pragma once

#include "kernels/block.h"
#include "kernels/fft/building.h"
#include "kernels/fft/grid.h"
#include "kernels/fft/symmetry.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum { SHARED_LINE_BYTES = 256 << 10 }; /* threads do well on one line of this size */

typedef struct {
    const fft_problem *problem;
    fft_tables tables;
    char *out, *in;
    int64_t lines;
    /* Each thread has its own of these. */
    fft_workplace place;
    point *spare; /* for what lies between two steps of a method */
} along_job;

FFT_ONCE int transform_points(const along_job *work, fft_end to, fft_end from, elem scale) {
    const fft_chirp *table = work->tables.chirp;
    if (!table) return transform_grid(&work->place, &to, &from, scale);
    fft_end product = {work->spare, work->problem->convolved, table->spectrum, false};
    to.factors = from.factors = table->chirp;
    const int status = transform_grid(&work->place, &product, &from, 1);
    product.factors = NULL;
    return status == SD_OK ? transform_grid(&work->place, &to, &product, scale) : status;
}

/* Bluestein's method takes real sequences of odd length as complex ones. */
SD_INLINE bool is_widened(const fft_problem *problem) {
    return problem->kind >= FFT_FROM_REAL && problem->convolved && !problem->is_halved;
}

SD_INLINE int dense_input_dtype(const fft_problem *problem) {
    return problem->kind == FFT_FROM_REAL && !is_widened(problem) ? DTYPE : COMPLEX_DTYPE;
}

SD_INLINE int64_t dense_inputs(const fft_problem *problem) {
    if (problem->kind < FFT_FROM_REAL || is_widened(problem)) return problem->inputs;
    return fft_before(problem->n, problem->kind);
}

static bool stages_input(const fft_problem *problem) {
    const int dtype = dense_input_dtype(problem);
    return problem->input_dtype != dtype || problem->input_step != sd_item_size(dtype) ||
           problem->inputs < dense_inputs(problem) || is_widened(problem);
}

static bool stages_output(const fft_problem *problem) {
    if (problem->kind != FFT_TO_REAL) return problem->output_step != POINT;
    return problem->output_step != ITEM || is_widened(problem);
}

/* In these three the ends are dense, and may be the same memory. */

FFT_ONCE int transform_complex(const along_job *work, point *out, point *in, elem scale) {
    const fft_problem *problem = work->problem;
    const bool is_inverse = problem->kind == FFT_INVERSE || problem->kind == FFT_TO_REAL;
    const fft_end to = {out, fft_after(problem->n, problem->kind), NULL, is_inverse};
    return transform_points(work, to, (fft_end){in, problem->inputs, NULL, is_inverse}, scale);
}

FFT_ONCE int transform_from_real(const along_job *work, point *out, point *in, elem scale) {
    const fft_problem *problem = work->problem;
    const int64_t count = problem->points;
    int status;
    if (problem->is_halved) {
        const fft_end to = {.data = out, .count = count}, from = {.data = in, .count = count};
        status = transform_points(work, to, from, scale / 2);
        untangle_line(out, out, work->tables.turns, count, false);
    } else {
        status = problem->convolved ? transform_complex(work, out, in, scale)
                                    : transform_odd_grid(&work->place, out, (elem *)in, scale);
        out[0].im = 0;
    }
    if (problem->outputs == problem->n) mirror_spectrum(out, problem->n);
    return status;
}

FFT_ONCE int transform_to_real(const along_job *work, point *out, point *in, elem scale) {
    const fft_problem *problem = work->problem;
    if (problem->is_halved) {
        const fft_end ends = {.data = out, .count = problem->points};
        untangle_line(out, in, work->tables.turns, ends.count, true);
        return transform_points(work, ends, ends, scale);
    }
    if (problem->convolved) { /* the result is twice the real part of what this half gives */
        in[0] = (point){in[0].re / 2, 0};
        return transform_complex(work, out, in, 2 * scale);
    }
    to_hartley((elem *)work->spare, in, problem->n);
    const int status = transform_odd_grid(&work->place, work->spare, (elem *)work->spare, scale);
    to_hartley((elem *)out, work->spare, problem->n);
    return status;
}

FFT_ONCE int transform_dense(const along_job *work, point *out, point *in) {
    const elem scale = (elem)work->problem->scale;
    if (work->problem->kind == FFT_FROM_REAL) return transform_from_real(work, out, in, scale);
    if (work->problem->kind == FFT_TO_REAL) return transform_to_real(work, out, in, scale);
    return transform_complex(work, out, in, scale);
}

FFT_ONCE int transform_line(const along_job *work, char *out, char *in, point *staged) {
    const fft_problem *problem = work->problem;
    if (stages_input(problem)) {
        const int dtype = dense_input_dtype(problem), item = sd_item_size(dtype);
        const int64_t count = problem->inputs;
        sd_convert_block(sd_dense_block(staged, count, item), dtype,
                         (sd_block){in, 0, problem->input_step}, problem->input_dtype, 1, count);
        memset((char *)staged + count * item, 0, (size_t)((dense_inputs(problem) - count) * item));
        in = (char *)staged;
    }
    if (!stages_output(problem)) return transform_dense(work, (point *)out, (point *)in);
    const int status = transform_dense(work, staged, (point *)in);
    const int item = problem->kind == FFT_TO_REAL ? ITEM : POINT;
    const sd_block result = {(char *)staged, 0, is_widened(problem) ? POINT : item};
    if (status == SD_OK)
        sd_copy_block((sd_block){out, 0, problem->output_step}, result, 1, problem->outputs, item);
    return status;
}

FFT_ONCE fft_stream line_ahead(const char *line, int64_t step, int64_t count) {
    return dense_stream(line, step <= POINT ? step * count : 0);
}

FFT_ONCE int transform_lines(void *context, int64_t begin, int64_t end) {
    along_job work = *(const along_job *)context;
    const fft_problem *problem = work.problem;
    const size_t middle = middle_bytes(work.tables.grid);
    const bool is_hartley =
        problem->kind == FFT_TO_REAL && !problem->is_halved && !problem->convolved;
    const int64_t spare = is_hartley ? problem->n / 2 + 1 : problem->convolved;
    const int64_t longest = problem->kind == FFT_TO_REAL
                                ? problem->points + 1
                                : sd_max(problem->points + 1, problem->outputs);
    const int64_t staged = stages_input(problem) || stages_output(problem) ? longest : 0;
    const size_t bytes = middle + (size_t)(spare + staged) * POINT;
    char *memory = sd_allocate(bytes);
    if (!memory) return SD_NO_MEMORY;
    fft_ahead ahead = {0};
    const bool is_short = middle < (work.lines > 1 ? SHARED_LINE_BYTES : 2 * FFT_GRAIN_BYTES);
    work.place = (fft_workplace){&work.tables, (points *)memory, is_short ? &ahead : NULL};
    work.spare = (point *)(memory + middle);
    int status = SD_OK;
    sd_cursor at;
    fft_seek(&at, problem, begin);
    for (; begin < end && status == SD_OK; begin++) {
        char *out = work.out + at.offset[0], *in = work.in + at.offset[1];
        fft_advance(&at, problem);
        if (begin + 1 < work.lines)
            ahead = (fft_ahead){
                line_ahead(work.in + at.offset[1], problem->input_step, problem->inputs),
                line_ahead(work.out + at.offset[0], problem->output_step, problem->outputs)};
        status = transform_line(&work, out, in, work.spare + spare);
    }
    sd_release(memory, bytes);
    return status;
}

static int run_along(const sd_plan *plan, char *const *data) {
    const fft_problem *problem = (const fft_problem *)plan->state;
    along_job work = {.problem = problem, .out = data[0], .in = data[1]};
    if (!find_tables(&work.tables, problem, true)) return SD_NO_MEMORY;
    const int64_t lines = work.lines = sd_axes_size(&problem->batch);
    const int64_t bytes = work.tables.grid->rows * work.tables.grid->cols * POINT;
    const bool shares_lines = bytes >= SHARED_LINE_BYTES && lines < 4 * sd_get_threads();
    const int64_t grain = shares_lines ? lines : FFT_GRAIN_BYTES / bytes;
    const int status = sd_parallel_for(lines, grain, transform_lines, &work);
    release_tables(&work.tables);
    return status;
}
