/* Ordering rows that lie densely in memory. Every result is fixed by the values alone: equal
 * elements keep their order.
 *
 * Another thread may change a row while it is read. The result then means nothing, but it is all
 * written, and indices stay within the row. Results are never anyone else's to change. */
#pragma once

#include "kernels/sort/keys.h"
#include "runtime/threads.h"

#define sd_sort_rows SD_ISA(sd_sort_rows)
#define sd_sort_stretch SD_ISA(sd_sort_stretch)
#define sd_argsort_rows SD_ISA(sd_argsort_rows)
#define sd_sort_indices SD_ISA(sd_sort_indices)
#define sd_partition_row SD_ISA(sd_partition_row)
#define sd_first_of_row SD_ISA(sd_first_of_row)
#define sd_place_equals SD_ISA(sd_place_equals)

typedef struct {
    const char *data;
    int64_t length;
    int dtype, item;
    bool descending;
    bool threaded; /* threads share the work of this one row */
} sd_row;

SD_INLINE sd_row sd_later_row(const sd_row *first, int64_t number) {
    sd_row row = *first;
    row.data += number * row.length * row.item;
    return row;
}

SD_INLINE void sd_row_keys(sd_int64 *keys, const sd_row *row, int64_t begin, int64_t count) {
    sd_make_keys(keys, row->data + begin * row->item, count, row->dtype, 0, row->descending);
}

/* One word of the keys at up to KEY_BLOCK indices. `keys` may be `indices`. */
SD_INLINE void sd_row_keys_at(sd_int64 *keys, const sd_row *row, const sd_int64 *indices,
                              int64_t count, int word) {
    _Alignas(SD_CACHE_LINE) char items[KEY_BLOCK * SD_MAX_ITEM];
    sd_take_items(items, row->data, row->item, indices, count, row->item);
    sd_make_keys(keys, items, count, row->dtype, word, row->descending);
}

enum {
    SHARED_ROW = 8192, /* the shortest row that threads share */
    PASS_GRAIN = 4096,
    MOST_PIECES = 128,
};

/* One pass over `count` elements, shared among threads if the row's work is. */
SD_INLINE void sd_row_pass(const sd_row *row, int64_t count, sd_task task, void *context) {
    if (row->threaded) sd_parallel_for(count, PASS_GRAIN, task, context);
    else task(context, 0, count);
}

/* How many pieces to cut `count` elements into, for a pass that keeps something for each. */
SD_INLINE int64_t sd_row_pieces(const sd_row *row, int64_t count) {
    return row->threaded ? sd_clamp(count / PASS_GRAIN, 1, MOST_PIECES) : 1;
}

SD_INLINE int64_t sd_piece_start(int64_t count, int64_t pieces, int64_t piece) {
    return piece == pieces ? count : piece == 0 ? 0 : count / pieces * piece;
}

/* values.c. These two return an sd_status. */
int sd_sort_rows(char *to, const sd_row *first, int64_t rows);
/* Sorts elements [begin, end) of `to`, which are those of those ranks in `row`, with all their
 * equals. The dtype is real. */
int sd_sort_stretch(char *to, const sd_row *row, int64_t begin, int64_t end);

/* indices.c */
void sd_argsort_rows(sd_int64 *to, const sd_row *first, int64_t rows);
/* Orders some of a row's indices by their keys, which are all in [low, high]. */
void sd_sort_indices(sd_int64 *indices, int64_t count, const sd_row *row, int64_t low,
                     int64_t high);

/* select.c, for real dtypes. The first two return an sd_status. */
/* Writes the row's elements, or their indices, with ranks `first` to `last` in their places. */
int sd_partition_row(char *to, const sd_row *row, int64_t first, int64_t last, bool as_indices);
/* The indices of the first `count` elements in sorted order. The row has 2 * count + 16 or more. */
int sd_first_of_row(sd_int64 *to, const sd_row *row, int64_t count);
/* Copies the elements that have this key to where they belong in the sorted row. If those
 * places are `marked` with the key already, that spares counting. */
void sd_place_equals(char *to, const sd_row *row, int64_t key, bool is_marked);
