/* Building the tables, and finding those of a problem. */
#pragma once

#include "kernels/fft/cache.h"
#include "kernels/fft/grid.h"
#include "kernels/fft/roots.h"
#include "runtime/buffers.h"

enum {
    WHOLE_GRID_BYTES = 128 << 10,
    PERIOD = 32, /* a multiple of every vector's lanes */
};

FFT_ONCE point root_at(const fft_circle *circle, int64_t k) {
    const fft_root root = fft_root_at(circle, k);
    return (point){(elem)root.re, (elem)root.im};
}

/* A new table and a circle of n roots to fill it from, or NULL and neither. */
static FFT_COLD void *start_table(int64_t bytes, fft_circle *circle, int64_t n) {
    void *table = fft_new_table(bytes);
    if (table && fft_open_circle(circle, n)) return table;
    fft_release_table(table);
    return NULL;
}

static FFT_COLD void *build_passes(int64_t n, int variant) {
    (void)variant;
    uint8_t radices[FFT_MOST_PASSES];
    const int count = fft_factorize(n, radices);
    int64_t factors = n; /* the twiddles of all passes come to n - 1 */
    for (int i = 0; i < count; i++) factors += radices[i];
    fft_circle circle;
    fft_passes *passes = start_table(sizeof *passes + factors * POINT + (n + 1) * 4, &circle, n);
    if (!passes) return NULL;
    point *next = (point *)(passes + 1);
    int32_t *order = (int32_t *)(next + factors);
    passes->n = n, passes->count = count, passes->order = order;
    order[0] = 0, order[n] = (int32_t)n;
    for (int64_t i = 0, parts = 1; i < count; parts *= radices[i++]) {
        const int radix = radices[i];
        const int64_t span = n / parts / radix;
        passes->pass[i] = (fft_pass){radix, span, next, next + radix};
        for (int q = 0; q < radix; q++) *next++ = root_at(&circle, n / radix * q);
        for (int64_t j = 0; j < span; j++)
            for (int q = 1; q < radix; q++) *next++ = root_at(&circle, j * q * parts);
        for (int64_t k = parts; k < parts * radix; k++) order[k] = order[k - parts] + (int32_t)span;
    }
    fft_close_circle(&circle);
    return passes;
}

static FFT_COLD void *build_grid(int64_t n, int variant) {
    (void)variant;
    const int64_t rows = fft_rows_of(n), cols = n / rows;
    const int64_t period = n * POINT <= WHOLE_GRID_BYTES ? sd_round_up(cols, LANES) : PERIOD;
    const int64_t periods = sd_ceil_div(cols, period);
    fft_circle circle;
    fft_grid *grid = start_table(SD_CACHE_LINE + (period + periods) * rows * POINT, &circle, n);
    if (!grid) return NULL;
    points *fine = (points *)((char *)grid + SD_CACHE_LINE);
    point *coarse = (point *)fine + period * rows;
    *grid = (fft_grid){rows, cols, period, fine, coarse};
    for (int64_t col = 0; col < period; col++)
        for (int64_t row = 0; row < rows; row++) {
            const point root = root_at(&circle, col < cols ? row * col : 0);
            fine[col / LANES * rows + row].re[col % LANES] = root.re;
            fine[col / LANES * rows + row].im[col % LANES] = root.im;
        }
    for (int64_t col = 0; col < cols; col += period)
        for (int64_t row = 0; row < rows; row++) *coarse++ = root_at(&circle, row * col);
    fft_close_circle(&circle);
    return grid;
}

static FFT_COLD void *build_turns(int64_t half, int variant) {
    (void)variant;
    fft_circle circle;
    point *turns = start_table((half / 2 + 1) * POINT, &circle, 2 * half);
    if (!turns) return NULL;
    for (int64_t k = 0; k <= half / 2; k++) {
        const point root = root_at(&circle, k);
        turns[k] = (point){root.im, -root.re};
    }
    fft_close_circle(&circle);
    return turns;
}

static FFT_COLD void release_tables(const fft_tables *tables) {
    fft_release_table(tables->passes);
    fft_release_table(tables->grid);
    fft_release_table(tables->row_passes);
    fft_release_table(tables->chirp);
    fft_release_table(tables->turns);
}

static FFT_COLD bool find_grid(fft_tables *tables, int64_t n) {
    return (tables->grid = fft_find_table(build_grid, n, 0)) &&
           (tables->passes = fft_find_table(build_passes, tables->grid->rows, 0)) &&
           (tables->row_passes = fft_find_table(build_passes, tables->grid->cols, 0));
}

/* Replaces a sequence with its transform, conjugated and divided by its length. */
static FFT_COLD bool take_spectrum(point *sequence, int64_t length) {
    fft_tables tables = {0};
    const fft_end ends = {.data = sequence, .count = length};
    fft_workplace place = {.tables = &tables};
    if (find_grid(&tables, length)) place.middle = sd_allocate(middle_bytes(tables.grid));
    const bool is_done = place.middle && transform_grid(&place, &ends, &ends, 1) == SD_OK;
    if (place.middle) sd_release(place.middle, middle_bytes(tables.grid));
    release_tables(&tables);
    for (int64_t k = 0; k < length; k++)
        sequence[k] = (point){sequence[k].re / (elem)length, sequence[k].im / -(elem)length};
    return is_done;
}

static FFT_COLD void *build_chirp(int64_t n, int kind) {
    const int64_t length = fft_convolution_length(n, kind);
    fft_circle circle;
    fft_chirp *table = start_table(SD_CACHE_LINE + (length + n) * POINT, &circle, 2 * n);
    if (!table) return NULL;
    point *spectrum = (point *)((char *)table + SD_CACHE_LINE), *chirp = spectrum + length;
    *table = (fft_chirp){chirp, spectrum};
    memset(spectrum, 0, (size_t)length * POINT);
    for (int64_t k = 0, square = 0; k < n; k++) {
        chirp[k] = root_at(&circle, square);
        const point conjugated = {chirp[k].re, -chirp[k].im};
        if (k < fft_after(n, kind)) spectrum[k] = conjugated;
        if (k && k < fft_before(n, kind)) spectrum[length - k] = conjugated;
        square += 2 * k + 1;
        if (square >= 2 * n) square -= 2 * n;
    }
    fft_close_circle(&circle);
    if (take_spectrum(spectrum, length)) return table;
    fft_release_table(table);
    return NULL;
}

/* False if there is no memory, and then there is nothing to release. */
static FFT_COLD bool find_tables(fft_tables *tables, const fft_problem *problem, bool with_grid) {
    const int64_t n = problem->points, length = problem->convolved ? problem->convolved : n;
    *tables = (fft_tables){0};
    if ((!problem->convolved ||
         (tables->chirp = fft_find_table(build_chirp, n, fft_inner_kind(problem)))) &&
        (!problem->is_halved || (tables->turns = fft_find_table(build_turns, n, 0))) &&
        (with_grid ? find_grid(tables, length)
                   : !!(tables->passes = fft_find_table(build_passes, length, 0))))
        return true;
    release_tables(tables);
    return false;
}
