/* Built once for each of: float32 float64 */
#include "kernels/fft/grid.h"

#include "kernels/fft/panel.h"
#include "runtime/threads.h"

enum { ROWS_AHEAD = 8 };

typedef struct {
    const fft_tables *tables;
    points *middle;
 fft_ahead *ahead;
 const fft_end *to, *from;
 elem scale;
 int64_t pitch; /* from one of the middle's panels to the next */
} sweep;

/* Lanes beyond the last column get what follows it, and come to nothing. */
static void load_columns(points *panel, fft_end from, int64_t at, int64_t rows, int64_t cols) {
    for (int64_t row = 0; row < rows; row++, at += cols) {
        points z = {0};
        if (at < from.count) {
            fetch_points(from.data + at + ROWS_AHEAD * cols);
            z = load_points(from.data + at, from.count - at);
            if (from.is_swapped) z = swapped(z);
            if (from.factors) z = times(z, load_points(from.factors + at, from.count - at));
        }
        panel[row] = z;
    }
}

static int transform_columns(void *context, int64_t begin, int64_t end) {
    const sweep *job = context;
    const fft_grid grid = *job->tables->grid;
    const int32_t *order = job->tables->passes->order;
    points *panel = borrow_panel(grid.rows), tile[LANES];
    if (!panel) return SD_NO_MEMORY;
    for (int64_t col = begin * LANES; col < end * LANES; col += LANES) {
        load_columns(panel, *job->from, col, grid.rows, grid.cols);
        fft_ahead own = {0}, *ahead = job->ahead ? job->ahead : &own;
if (!job->ahead) own.in = strided_stream(job->from->data + col + LANES, grid.cols * POINT, job->from->count / grid.cols);
transform_panel(panel, job->tables->passes, ahead);
        const int64_t period = col < grid.period ? 0 : col / grid.period;
        const points *fine = grid.fine + (col - period * grid.period) / LANES * grid.rows;
        const point *coarse = grid.coarse + period * grid.rows;
        points *to = job->middle + col;
        for (int64_t first = 0; first < grid.rows; first += LANES, to += job->pitch) {
            const int64_t count = sd_min(LANES, grid.rows - first);
#pragma GCC unroll 1
            for (int64_t i = 0, row = first; i < count; i++, row++) {
                const points twiddle = period ? times(fine[row], spread(coarse[row])) : fine[row];
                tile[i] = times(panel[order[row]], twiddle);
            }
            for (int i = 0; i < LANES; i += 4) fetch_ahead(ahead);
 if (count < LANES) memset(tile + count, 0, (size_t)(LANES - count) * sizeof(points));
            transpose_vectors(&to->re, sizeof(points), &tile->re, sizeof(points));
            transpose_vectors(&to->im, sizeof(points), &tile->im, sizeof(points));
        }
    }
    return_panel(panel, grid.rows);
    return SD_OK;
}

static int transform_rows(void *context, int64_t begin, int64_t end) {
    const sweep *job = context;
    const fft_end to = *job->to;
    const elem scale = job->scale;
    const int64_t rows = job->tables->grid->rows;
    const int32_t *order = job->tables->row_passes->order;
    for (int64_t group = begin; group < end; group++) {
        points *panel = job->middle + group * job->pitch;
        fft_ahead own = {0}, *ahead = job->ahead ? job->ahead : &own;
if (!job->ahead) {
 own.in = dense_stream(panel + job->pitch, job->pitch * sizeof(points));
 own.out = strided_stream(to.data + group * LANES, rows * POINT, to.count / rows);
}
transform_panel(panel, job->tables->row_passes, ahead);
        const int64_t width = sd_min(LANES, rows - group * LANES);
        for (int64_t k = 0, at = group * LANES; at < to.count; k++, at += rows) {
            const int64_t count = sd_min(width, to.count - at);
            points z = scaled(panel[order[k]], scale);
            fetch_points(to.data + at + ROWS_AHEAD * rows);
            if (to.factors) z = times(conjugate(z), load_points(to.factors + at, to.count - at));
            store_points(to.data + at, to.is_swapped ? swapped(z) : z, count);
        }
    }
    return SD_OK;
}

int transform_grid(const fft_workplace *place, const fft_end *to, const fft_end *from, elem scale) {
    const int64_t rows = place->tables->grid->rows, cols = place->tables->grid->cols;
    const int64_t tall = sd_ceil_div(rows, LANES), wide = sd_ceil_div(cols, LANES);
    sweep job = {place->tables, place->middle, place->ahead, to, from, scale, wide * LANES};
    if (place->ahead) {
        const int status = transform_columns(&job, 0, wide);
        return status == SD_OK ? transform_rows(&job, 0, tall) : status;
    }
    const int status = sd_parallel_for(wide, panel_grain(rows), transform_columns, &job);
    return status == SD_OK ? sd_parallel_for(tall, panel_grain(cols), transform_rows, &job) : status;
}
