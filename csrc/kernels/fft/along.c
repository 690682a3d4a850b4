/* Transforms with vectors along a line, for lines that are long or few.
 *
 * Built once for each of: float32 float64 */
#include "kernels/block.h"
#include "kernels/fft/grid.h"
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
 point *product; /* of the two spectra in Bluestein's method */
} job;

typedef struct {
    point *to;
    const point *from, *turns;
    int64_t half;
    bool is_inverse;
} tangle;

SD_INLINE points reversed(points z) {
    const vmask backwards = LANES - 1 - lane_numbers();
    return (points){permute(z.re, z.re, backwards), permute(z.im, z.im, backwards)};
}

/* Item i is the LANES elements from 1 + i * LANES on, and those that mirror them. */
static int untangle_some(void *context, int64_t begin, int64_t end) {
    const tangle t = *(const tangle *)context;
    for (int64_t k = 1 + begin * LANES; k < 1 + end * LANES; k += LANES) {
        const int64_t count = sd_min(LANES, t.half / 2 + 1 - k), mirror = t.half - k - count + 1;
        const point *from = t.from + mirror;
        point last[LANES];
        if (count < LANES) {
            memset(last, 0, sizeof last);
            memcpy(last + LANES - count, from, (size_t)count * POINT);
            from = last;
        }
        const points a = load_points(t.from + k, count), b = reversed(load_points(from, LANES));
        points low, high;
        untangle(&low, &high, t.is_inverse ? b : a, t.is_inverse ? a : b,
                 load_points(t.turns + k, count));
        store_points(count < LANES ? last : t.to + mirror, reversed(high), LANES);
        if (count < LANES) memcpy(t.to + mirror, last + LANES - count, (size_t)count * POINT);
        store_points(t.to + k, low, count);
    }
    return SD_OK;
}

static void untangle_line(const job *work, point *to, const point *from) {
    const int64_t half = work->problem->points;
    tangle t = {to, from, work->tables.turns, half, work->problem->kind == FFT_TO_REAL};
    sd_parallel_for(sd_ceil_div(half / 2, LANES), FFT_GRAIN_BYTES / VEC_BYTES, untangle_some, &t);
    const point first = from[0];
    if (t.is_inverse) {
        to[0] = (point){first.re + from[half].re, first.re - from[half].re};
    } else {
        to[0] = (point){2 * (first.re + first.im), 0};
        to[half] = (point){2 * (first.re - first.im), 0};
    }
}

static int transform_points(const job *work, fft_end to, fft_end from, elem scale) {
    const fft_chirp *table = work->tables.chirp;
    if (!table) return transform_grid(&work->place, &to, &from, scale);
    fft_end product = {work->product, work->problem->convolved, table->spectrum, false};
    to.factors = from.factors = table->chirp;
    const int status = transform_grid(&work->place, &product, &from, 1);
    product.factors = NULL;
    return status == SD_OK ? transform_grid(&work->place, &to, &product, scale) : status;
}

SD_INLINE int dense_input_dtype(const fft_problem *problem) {
    return problem->kind == FFT_FROM_REAL && problem->is_halved ? DTYPE : COMPLEX_DTYPE;
}

SD_INLINE int64_t dense_inputs(const fft_problem *problem) {
    if (!problem->is_halved) return problem->inputs;
    return problem->kind == FFT_FROM_REAL ? 2 * problem->points : problem->points + 1;
}

SD_INLINE bool is_odd_to_real(const fft_problem *problem) {
    return problem->kind == FFT_TO_REAL && !problem->is_halved;
}

static bool stages_input(const fft_problem *problem) {
    const int dtype = dense_input_dtype(problem);
    return problem->input_dtype != dtype || problem->input_step != sd_item_size(dtype) ||
           problem->inputs < dense_inputs(problem) || is_odd_to_real(problem);
}

static bool stages_output(const fft_problem *problem) {
    return problem->output_step != (problem->kind == FFT_TO_REAL ? ITEM : POINT) ||
           is_odd_to_real(problem);
}

/* Both ends are dense, and may be the same memory. */
static int transform_dense(const job *work, point *out, point *in) {
    const fft_problem *problem = work->problem;
    const elem scale = (elem)problem->scale;
    if (problem->is_halved) {
        const fft_end to = {.data = out, .count = problem->points};
        if (problem->kind == FFT_TO_REAL) {
            untangle_line(work, out, in);
            return transform_points(work, to, to, scale);
        }
        const fft_end from = {.data = in, .count = problem->points};
        const int status = transform_points(work, to, from, scale / 2);
        if (status == SD_OK) untangle_line(work, out, out);
        return status;
    }
    /* A real result is twice the real part of what half of the spectrum gives. */
    const bool is_real = problem->kind == FFT_TO_REAL;
    if (is_real) in[0] = (point){in[0].re / 2, 0};
    const bool is_inverse = is_real || problem->kind == FFT_INVERSE;
    const fft_end to = {out, problem->outputs, NULL, is_inverse};
    const fft_end from = {in, problem->inputs, NULL, is_inverse};
    const int status = transform_points(work, to, from, is_real ? 2 * scale : scale);
    if (problem->kind == FFT_FROM_REAL) out[0].im = 0;
    return status;
}

static int transform_line(const job *work, char *out, char *in, point *staged) {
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
    const sd_block result = {(char *)staged, 0, problem->is_halved ? item : POINT};
    if (status == SD_OK)
        sd_copy_block((sd_block){out, 0, problem->output_step}, result, 1, problem->outputs, item);
    return status;
}

static fft_stream stream_of(const char *line, int64_t step, int64_t count) {
    return dense_stream(line, step <= POINT ? step * count : 0);
}

static int transform_lines(void *context, int64_t begin, int64_t end) {
    job work = *(const job *)context;
    const fft_problem *problem = work.problem;
    const size_t middle = middle_bytes(work.tables.grid);
    const int64_t staged = stages_input(problem) || stages_output(problem) ? problem->points + 1 : 0;
    const size_t bytes = middle + (size_t)(problem->convolved + staged) * POINT;
    char *memory = sd_allocate(bytes);
    if (!memory) return SD_NO_MEMORY;
    fft_ahead ahead = {0};
    const bool is_short = middle < (work.lines > 1 ? SHARED_LINE_BYTES : 2 * FFT_GRAIN_BYTES);
    work.place = (fft_workplace){&work.tables, (points *)memory, is_short ? &ahead : NULL};
    work.product = (point *)(memory + middle);
    int status = SD_OK;
    sd_cursor at;
    sd_cursor_seek(&at, &problem->batch, begin);
    for (; begin < end && status == SD_OK; begin++) {
        char *out = work.out + at.offset[0], *in = work.in + at.offset[1];
        sd_cursor_next(&at, &problem->batch);
        if (begin + 1 < work.lines)
            ahead = (fft_ahead){stream_of(work.in + at.offset[1], problem->input_step, problem->inputs),
                stream_of(work.out + at.offset[0], problem->output_step, problem->outputs)};
        status = transform_line(&work, out, in, work.product + problem->convolved);
    }
    sd_release(memory, bytes);
    return status;
}

int SD_TYPED(fft_along)(const sd_plan *plan, char *const *data) {
    const fft_problem *problem = (const fft_problem *)plan->state;
    job work = {.problem = problem, .out = data[0], .in = data[1]};
    if (!find_tables(&work.tables, problem, true)) return SD_NO_MEMORY;
    const int64_t lines = work.lines = sd_axes_size(&problem->batch);
    const int64_t bytes = work.tables.grid->rows * work.tables.grid->cols * POINT;
    const bool shares_lines = bytes >= SHARED_LINE_BYTES && lines < 4 * sd_get_threads();
    const int64_t grain = shares_lines ? lines : FFT_GRAIN_BYTES / bytes;
    const int status = sd_parallel_for(lines, grain, transform_lines, &work);
    release_tables(&work.tables);
    return status;
}
