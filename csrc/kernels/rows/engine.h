/* Running an operation over the tiles of its plan, in the dtype being built.
 *
 * An operation is a function of a tile. It alternates between sweeps, which visit every element,
 * and arithmetic on arrays that have an entry for each row. The engine stages whatever is not dense
 * in the work's dtype, shares out tiles or pieces of them, and adds up partial sums. */
#pragma once

#include "kernels/block.h"
#include "kernels/rows/plan.h"
#include "simd/element.h"

#define sd_each_tile SD_TYPED(sd_each_tile)
#define sd_sweep SD_TYPED(sd_sweep)
#define sd_store_totals SD_TYPED(sd_store_totals)
#define sd_release_totals SD_TYPED(sd_release_totals)
#define sd_read_rows SD_TYPED(sd_read_rows)
#define sd_write_rows SD_TYPED(sd_write_rows)

enum { MAX_STATS = 8, MAX_SUMS = 4 };

typedef elem by_row[MAX_ROWS];

typedef struct tile tile;

/* Some positions of all the rows of a tile, as lines of contiguous elements: a line for each row,
 * or if vectors lie across rows, for each position. */
typedef struct {
    const tile *tile;
    bool across;
    int64_t rows, first, count;
    char *data[SWEPT_SLOTS];    /* NULL where the sweep does not use the slot */
    int64_t pitch[SWEPT_SLOTS]; /* bytes from line to line */
    elem *sum[MAX_SUMS];        /* entries by row to set, or entries by position to add to */
    sd_block next[WHOLE_SLOTS]; /* the same lines of the next tile, where they lie */
} panel;

typedef enum { SUMS_BY_ROW, PEAK_BY_ROW, SUMS_BY_POSITION } sweep_kind;

typedef struct {
    void (*run)(const panel *);
    unsigned reads; /* a bit for each slot; one for OUT needs `sd_keeps_output` */
    bool writes;    /* OUT: for good, or if there are also sums, for the next sweep to read */
    int sums;
    sweep_kind kind;
} sweep;

#define SLOT(slot) (1u << (slot))

/* What the scratch area holds of a slot. */
typedef struct {
    const char *source;
    int64_t first, rows, count;
} staged_part;

typedef struct {
    char *area;
    staged_part holds[SWEPT_SLOTS];
} stages;

typedef struct {
    const rows_plan *plan;
    char *const *data;
    void (*operation)(tile *);
    const void *context; /* for the operation */
    /* Sums over all rows, to be released with `sd_release_totals`. A sweep by position adds to
     * `total_count` arrays as long as a row; or else the operation itself adds to one number. */
    int total_count;
    double *totals;
    int64_t total_pitch, group_bytes;
} rows_job;

struct tile {
    _Alignas(SD_CACHE_LINE) by_row stat[MAX_STATS]; /* from the operation to its sweeps */
    by_row sum[MAX_SUMS];                           /* and back */
    int64_t label[MAX_ROWS];
    const rows_job *job;
    const rows_plan *plan;
    int64_t rows;
    char *base[SLOTS], *next[WHOLE_SLOTS]; /* of this tile and of the one after */
    double *totals;                        /* of the tile's group */
    elem *recent;                          /* sums by position that are not yet in `totals` */
    stages stages;
    int status;
};

/* For a loop that the compiler would write out in full, since it knows the size of an array. */
#define ROLLED _Pragma("GCC unroll 1")

/* Steps through the entries of a tile's arrays. Lanes beyond the last row hold anything. */
#define EACH_VECTOR(r, t) ROLLED for (int64_t r = 0; r < (t)->rows; r += LANES)

/* `grain` is the least number of elements that is worth handing to a thread. */
int sd_each_tile(rows_job *job, int64_t grain);

void sd_sweep(tile *t, const sweep *s);

/* Whether a sweep can read what an earlier one wrote. */
SD_INLINE bool sd_keeps_output(const rows_plan *plan) {
    return plan->slot[OUT].is_direct || plan->span == plan->length;
}

/* A tile's entries of LABEL or PER_ROW, from and to an array of that dtype. */
void sd_read_rows(const tile *t, int slot, void *to, int dtype);
void sd_write_rows(const tile *t, int slot, const elem *from);

/* Writes an array of totals to the result, from that byte on. */
void sd_store_totals(const rows_job *job, int number, int64_t offset);
void sd_release_totals(const rows_job *job);
