/* The Euclidean norm along the last axis, in one pass over any dtype and strides.
 *
 * Squares are summed in float64. A row whose sum has overflowed, or may have lost terms to
 * underflow, is summed again with a scale. */
#include <math.h>

#include "kernels/block.h"
#include "runtime/axes.h"
#include "runtime/threads.h"

enum {
    LANES = 16,
    PIECE = 256,  /* the elements of a row that are summed at a time, which fixes the order */
    PIECES = 256, /* and the pieces that make a subtotal */
    SUBTOTAL = PIECES * PIECE,
    TILE = 2048, /* elements */
    MOST_ROWS = 256,
    SHARE_ELEMENTS = 1 << 15,
};

typedef struct {
    int dtype, out_dtype, parts; /* 2 parts for complex numbers */
    int64_t length, step;
    sd_cut rows;
    sd_axes tiles;
} length_plan;

typedef struct {
    const length_plan *plan;
    char *const *data;
} length_job;

SD_INLINE double square_at(const char *x, int64_t i, bool is_single) {
    const double value = is_single ? ((const sd_float32 *)x)[i] : ((const sd_float64 *)x)[i];
    return value * value;
}

SD_INLINE double sum_of_squares(const char *x, int64_t count, bool is_single) {
    double sum = 0;
    int64_t i = 0;
    if (count >= LANES) {
        double lanes[LANES] = {0};
        for (; i + LANES <= count; i += LANES)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += square_at(x, i + lane, is_single);
#pragma GCC unroll 4
        for (int half = LANES / 2; half; half /= 2)
            for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
        sum = lanes[0];
    }
    for (; i < count; i++) sum += square_at(x, i, is_single);
    return sum;
}

SD_NOINLINE void sum_rows(const length_plan *plan, sd_block x, int64_t rows, double scale,
                          double *sums) {
    const int wide = plan->parts == 2 ? SD_complex128 : SD_float64, item = 8 * plan->parts;
    const bool is_single =
        (plan->dtype == SD_float32 || plan->dtype == SD_complex64) && plan->step == item / 2;
    const bool is_ready = is_single || (plan->dtype == wide && plan->step == item && scale == 1);
    _Alignas(SD_CACHE_LINE) double staged[2 * TILE];
    double subtotals[MOST_ROWS];
    for (int64_t r = 0; r < rows; r++) sums[r] = subtotals[r] = 0;
    for (int64_t start = 0; start < plan->length; start += PIECE) {
        const int64_t count = sd_min(PIECE, plan->length - start);
        sd_block piece = sd_block_at(x, 0, start);
        if (!is_ready) {
            const sd_block source = piece;
            piece = sd_dense_block(staged, count, item);
            sd_convert_block(piece, wide, source, plan->dtype, rows, count);
            if (scale != 1)
                for (int64_t i = 0; i < rows * count * plan->parts; i++) staged[i] *= scale;
        }
        for (int64_t r = 0; r < rows; r++) {
            const char *row = sd_block_at(piece, r, 0).data;
            subtotals[r] += is_single ? sum_of_squares(row, count * plan->parts, true)
                                      : sum_of_squares(row, count * plan->parts, false);
        }
        if (start + count == plan->length || start / PIECE % PIECES == PIECES - 1)
            for (int64_t r = 0; r < rows; r++) sums[r] += subtotals[r], subtotals[r] = 0;
    }
}

typedef struct {
    const length_plan *plan;
    sd_block x;
    int64_t first; /* element */
    double subtotals[MOST_ROWS];
} long_row;

static int find_subtotals(void *context, int64_t begin, int64_t end) {
    long_row *row = context;
    length_plan part = *row->plan;
    for (int64_t i = begin; i < end; i++) {
        const int64_t start = row->first + i * SUBTOTAL;
        part.length = sd_min(SUBTOTAL, row->plan->length - start);
        sum_rows(&part, sd_block_at(row->x, 0, start), 1, 1, &row->subtotals[i]);
    }
    return SD_OK;
}

/* What `sum_rows` gives for one row, with its subtotals shared between threads. */
static double sum_long_row(const length_plan *plan, sd_block x) {
    long_row row = {.plan = plan, .x = x};
    double sum = 0;
    for (; row.first < plan->length; row.first += MOST_ROWS * SUBTOTAL) {
        const int64_t count = sd_min(MOST_ROWS, sd_ceil_div(plan->length - row.first, SUBTOTAL));
        sd_parallel_sweep(count, 1, find_subtotals, &row);
        for (int64_t i = 0; i < count; i++) sum += row.subtotals[i];
    }
    return sum;
}

static int measure_tiles(void *context, int64_t begin, int64_t end) {
    const length_job *job = context;
    const length_plan *plan = job->plan;
    const bool has_full_range = plan->dtype == SD_float64 || plan->dtype == SD_complex128;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->tiles, begin);
    for (int64_t tile = begin; tile < end; tile++, sd_cursor_next(&cursor, &plan->tiles)) {
        const int64_t rows = sd_piece_at(&plan->rows, &cursor);
        const sd_block x = {job->data[1] + cursor.offset[1], plan->rows.whole.stride[1],
                            plan->step};
        double norms[MOST_ROWS];
        if (rows == 1 && plan->length > SUBTOTAL) norms[0] = sum_long_row(plan, x);
        else sum_rows(plan, x, rows, 1, norms);
        for (int64_t r = 0; r < rows; r++) {
            if (SD_UNLIKELY(has_full_range && (norms[r] < 0x1p-900 || norms[r] == INFINITY))) {
                const double scale = norms[r] < 1 ? 0x1p600 : 0x1p-600;
                sum_rows(plan, sd_block_at(x, r, 0), 1, scale, &norms[r]);
                norms[r] = sqrt(norms[r]) / scale;
            } else norms[r] = sqrt(norms[r]);
        }
        const sd_block out = {job->data[0] + cursor.offset[0], 0, plan->rows.whole.stride[0]};
        sd_convert_block(out, plan->out_dtype, sd_dense_block(norms, rows, 8), SD_float64, 1, rows);
    }
    return SD_OK;
}

static int run_length(const sd_plan *base, char *const *data) {
    length_job job = {(const length_plan *)base->state, data};
    const int64_t elements = job.plan->rows.piece * sd_max(job.plan->length, 1);
    return sd_parallel_for(sd_axes_size(&job.plan->tiles), SHARE_ELEMENTS / elements, measure_tiles,
                           &job);
}

static int prepare_length(sd_plan *base, const sd_request *request) {
    length_plan *plan = (length_plan *)base->state;
    sd_layout rows[2] = {request->operand[0], request->operand[1]};
    const int last = --rows[1].ndim;
    plan->out_dtype = rows[0].dtype, plan->dtype = rows[1].dtype;
    plan->parts = plan->dtype == SD_complex64 || plan->dtype == SD_complex128 ? 2 : 1;
    plan->length = rows[1].shape[last], plan->step = rows[1].strides[last];
    sd_axes_broadcast(&plan->tiles, rows, 2);
    sd_axes_sort(&plan->tiles, 1);
    sd_axes_merge(&plan->tiles, 1);
    plan->rows =
        sd_axes_cut(&plan->tiles, 0, TILE / sd_clamp(plan->length, TILE / MOST_ROWS, PIECE));
    base->run = sd_layout_size(&rows[0]) ? run_length : sd_run_nothing;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_length_kernel) = {prepare_length, sizeof(length_plan)};
