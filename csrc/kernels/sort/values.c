/* Sorting elements.
 *
 * Real ones are sorted as plain numbers of 32 or 64 bits, or counted. That is stable wherever equal
 * elements have equal bits, so only NaNs and zeros may have to be copied again, in the source's
 * order. */
#include <stdatomic.h>

#include "kernels/block.h"
#include "kernels/sort/rows.h"
#include "kernels/sort/sorter.h"
#include "runtime/buffers.h"

enum {
    SHORT_ROW = 64,      /* up to here, sorting indices costs less than copying equals again */
    CENSUS_REPEATS = 16, /* narrow elements are counted if there are so many for each bit pattern */
};

/* A pass that brings elements to the form that they are sorted in, or back. */
typedef struct {
    const sd_sorter *sorter;
    int dtype, wide_dtype;
    uint64_t toggle; /* makes the wanted order the ascending one of signed numbers */
    const char *from;
    char *numbers, *to;
    atomic_uint met;
} passage;

static void choose_sorter(passage *way, const sd_row *row) {
    bool is_float = sd_nan_key(row->dtype) != 0, is_long = row->item == 8;
    uint64_t sign = UINT64_C(1) << (is_long ? 63 : 31);
    way->dtype = row->dtype;
    way->wide_dtype = row->item >= 4 ? row->dtype : is_float ? SD_float32 : SD_int32;
    if (is_float) way->sorter = is_long ? &SD_ISA(sd_sorter_float64) : &SD_ISA(sd_sorter_float32);
    else way->sorter = is_long ? &SD_ISA(sd_sorter_int64) : &SD_ISA(sd_sorter_int32);
    way->toggle = row->dtype == SD_uint32 || row->dtype == SD_uint64 ? sign : 0;
    if (row->descending) way->toggle ^= is_float ? sign : UINT64_MAX;
}

static sd_block block_at(const char *data, int dtype, int64_t position) {
    return sd_dense_block((char *)data + position * sd_item_size(dtype), 0, sd_item_size(dtype));
}

static int enter(void *context, int64_t begin, int64_t end) {
    passage *way = context;
    sd_block from = block_at(way->from, way->dtype, begin);
    sd_block numbers = block_at(way->numbers, way->wide_dtype, begin);
    if (way->dtype != way->wide_dtype) {
        sd_convert_block(numbers, way->wide_dtype, from, way->dtype, 1, end - begin);
        from = numbers;
    }
    unsigned met = way->sorter->admit(numbers.data, from.data, end - begin, way->toggle);
    if (met) way->met |= met;
    return SD_OK;
}

static int leave(void *context, int64_t begin, int64_t end) {
    const passage *way = context;
    sd_block numbers = block_at(way->numbers, way->wide_dtype, begin);
    if (way->toggle) way->sorter->admit(numbers.data, numbers.data, end - begin, way->toggle);
    if (way->dtype != way->wide_dtype)
        sd_convert_block(block_at(way->to, way->dtype, begin), way->dtype, numbers, way->wide_dtype,
                         1, end - begin);
    return SD_OK;
}

/* A count of each bit pattern of a narrow dtype, for each piece of the elements. */
typedef struct {
    const char *from;
    int item;
    int64_t count, pieces, patterns, *tallies;
} census;

static int count_patterns(void *context, int64_t begin, int64_t end) {
    const census job = *(const census *)context;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t *tally = job.tallies + piece * job.patterns;
        int64_t i = sd_piece_start(job.count, job.pieces, piece);
        int64_t stop = sd_piece_start(job.count, job.pieces, piece + 1);
        memset(tally, 0, (size_t)job.patterns * sizeof *tally);
        if (job.item == 1)
            for (; i < stop; i++) tally[((const sd_uint8 *)job.from)[i]]++;
        else
            for (; i < stop; i++) tally[((const sd_uint16 *)job.from)[i]]++;
    }
    return SD_OK;
}

/* Sorts the bit patterns themselves, and writes each as often as it occurs. */
static int sort_by_census(char *to, const char *from, int64_t count, const sd_row *model,
                          unsigned *met) {
    int item = model->item;
    census job = {from, item, count, 1, INT64_C(1) << 8 * item, NULL};
    if (model->threaded)
        job.pieces = sd_min(count / job.patterns / (CENSUS_REPEATS / 2), sd_get_threads());
    size_t bytes = (size_t)(job.patterns * (8 * job.pieces + 8 + item));
    if (!(job.tallies = sd_allocate(bytes))) return SD_NO_MEMORY;
    sd_parallel_for(job.pieces, 1, count_patterns, &job);
    int64_t *order = job.tallies + job.pieces * job.patterns, nan = sd_nan_key(model->dtype);
    char *patterns = (char *)(order + job.patterns);
    for (int64_t i = 0; i < job.patterns; i++) memcpy(patterns + i * item, &i, (size_t)item);
    sd_row all = {patterns, job.patterns, model->dtype, item, model->descending, model->threaded};
    sd_argsort_rows(order, &all, 1);
    *met = 0;
    for (const int64_t *pattern = order; pattern < order + job.patterns; pattern++) {
        int64_t repeats = 0, magnitude = *pattern & INT16_MAX;
        for (int64_t piece = 0; piece < job.pieces; piece++)
            repeats += job.tallies[piece * job.patterns + *pattern];
        if (repeats == 0) continue;
        if (nan && magnitude >= nan) *met |= MET_NAN;
        if (nan && magnitude == 0 && *pattern != 0) *met |= MET_NEGATIVE_ZERO;
        sd_copy_block(sd_dense_block(to, repeats, item),
                      (sd_block){patterns + *pattern * item, 0, 0}, 1, repeats, item);
        to += repeats * item;
    }
    sd_release(job.tallies, bytes);
    return SD_OK;
}

/* The row, threaded only if passes over `count` of its elements gain by it. */
static sd_row for_passes(const sd_row *row, int64_t count) {
    sd_row passing = *row;
    passing.threaded &= count * row->item >= SHARED_PASS_BYTES;
    return passing;
}

/* Sorts rows of `length` elements like `model`'s as numbers, and reports what `admit` met. */
static int sort_as_numbers(char *to, const char *from, int64_t rows, int64_t length,
                           const sd_row *model, unsigned *met) {
    if (model->item < 4 && rows == 1 && length >= CENSUS_REPEATS << 8 * model->item)
        return sort_by_census(to, from, length, model, met);
    passage way = {.from = from, .numbers = to, .to = to};
    choose_sorter(&way, model);
    int64_t count = rows * length;
    size_t wide_bytes = way.dtype == way.wide_dtype ? 0 : (size_t)count * 4;
    if (wide_bytes && !(way.numbers = sd_allocate(wide_bytes))) return SD_NO_MEMORY;
    sd_row passing = for_passes(model, count);
    sd_row_pass(&passing, count, enter, &way);
    sd_sort_numbers(way.sorter, way.numbers, rows, length, model->threaded);
    if (way.toggle || wide_bytes) sd_row_pass(&passing, count, leave, &way);
    if (wide_bytes) sd_release(way.numbers, wide_bytes);
    *met = way.met;
    return SD_OK;
}

static void restore_equals(char *to, const sd_row *source, unsigned met) {
    sd_row row = for_passes(source, source->length);
    int64_t toggle = -(int64_t)row.descending;
    if (met & MET_NAN) sd_place_equals(to, &row, sd_nan_key(row.dtype) ^ toggle, false);
    if (met & MET_NEGATIVE_ZERO) sd_place_equals(to, &row, toggle, true);
}

static int sort_through_indices(char *to, const sd_row *first, int64_t rows) {
    int64_t length = first->length;
    size_t bytes = (size_t)(rows * length) * sizeof(int64_t);
    sd_int64 *indices = sd_allocate(bytes);
    if (!indices) return SD_NO_MEMORY;
    sd_argsort_rows(indices, first, rows);
    for (int64_t at = 0; at < rows * length; at += length)
        sd_take_items(to + at * first->item, first->data + at * first->item, first->item,
                      indices + at, length, first->item);
    sd_release(indices, bytes);
    return SD_OK;
}

/* Whether a sample suggests a few dozen distinct values at most. */
static bool has_few_values(const sd_row *row) {
    enum { SAMPLE = 32 };
    int64_t keys[SAMPLE], repeats = 0;
    for (int i = 0; i < SAMPLE; i++) keys[i] = sd_sample_position(i, row->length / SAMPLE);
    sd_row_keys_at(keys, row, keys, SAMPLE, 0);
    SD_ISA(sd_sorter_int64).sort_rows(keys, 1, SAMPLE);
    for (int i = 1; i < SAMPLE; i++) repeats += keys[i] == keys[i - 1];
    return repeats >= SAMPLE / 3;
}

int sd_sort_rows(char *to, const sd_row *first, int64_t rows) {
    if (sd_key_words(first->dtype) > 1) return sort_through_indices(to, first, rows);
    sd_row model = *first;
    /* A few values take only a few passes. */
    if (model.threaded && model.item >= 4 && model.length * model.item < 2 * SHARED_PASS_BYTES)
        model.threaded = !has_few_values(first);
    unsigned met;
    int status = sort_as_numbers(to, model.data, rows, model.length, &model, &met);
    if (status != SD_OK || !met) return status;
    if (model.length <= SHORT_ROW) return sort_through_indices(to, &model, rows);
    for (int64_t r = 0; r < rows; r++) {
        sd_row row = sd_later_row(&model, r);
        restore_equals(to + r * row.length * row.item, &row, met);
    }
    return SD_OK;
}

int sd_sort_stretch(char *to, const sd_row *row, int64_t begin, int64_t end) {
    unsigned met;
    char *stretch = to + begin * row->item;
    int status = sort_as_numbers(stretch, stretch, 1, end - begin, row, &met);
    if (status == SD_OK) restore_equals(to, row, met);
    return status;
}
