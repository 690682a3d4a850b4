/* The window: the elements of a table that indices select, which gather reads and scatter writes.
 *
 * Operands: the table and the values, in either order, and then the indices. Each axis of the table
 * is either indexed, or walks along one axis of the window. There is an index operand for each
 * indexed axis, or else a single one whose first axis lists them.
 *
 * Parameters: the window's rank and shape; how many of its axes come after those of the indices;
 * and for each axis of the table, the window's axis that it walks along, or -1.
 *
 * The window is cut into tiles of rows by columns of runs, and each tile becomes one batch. So
 * offsets exist for one tile at a time, and are checked as they are made: memory stays safe even if
 * another thread changes the indices. */
#pragma once

#include "kernels/index/batch.h"
#include "runtime/axes.h"

#define sd_window_read SD_ISA(sd_window_read)
#define sd_window_turn SD_ISA(sd_window_turn)
#define sd_window_cut SD_ISA(sd_window_cut)
#define sd_window_lay_out SD_ISA(sd_window_lay_out)
#define sd_window_walk SD_ISA(sd_window_walk)
#define sd_window_check SD_ISA(sd_window_check)

enum {
    FIRST_INDEX = 2,
    BATCH_ROOM = BATCH_RUNS + SD_CACHE_LINE / 8, /* offsets are made in whole vectors */
};

/* One indexed axis of the table. */
typedef struct {
    int operand, dtype;
    bool scalar;   /* then it is checked even if the other indices are empty, as an integer is */
    int64_t start; /* within the operand, in bytes */
    int64_t size, stride;
} sd_indexed_axis;

typedef struct {
    int table, values; /* operand numbers */
    int item, indexed_count;
    bool empty; /* then there is nothing to move, but there may be indices to check */
    bool far;
    int64_t table_gap;    /* as in a batch */
    int64_t tiles, grain; /* `grain` tiles are worth a thread */
    sd_cut run, cols, rows;
    sd_axes grid;
    sd_indexed_axis indexed[SD_MAX_AXES];
} sd_window;

/* Reads a request in which `table` is operand 0 or 1, and returns the parameters that are left. */
const sd_int64 *sd_window_read(sd_window *window, const sd_request *request, int table);

typedef struct {
    int64_t run_elements, tile_elements; /* at most */
    bool strided_values, strided_table;  /* whether a run's elements may lie apart there */
} sd_tile_limits;

/* Puts first a long axis of the table's own, if the values and the indices lie along it too. Its
 * elements are all distinct, so writes to any one element keep their order. */
void sd_window_turn(sd_window *window);

/* Cuts the tiles. In order of their numbers, they cover each run's start in row-major order. */
void sd_window_cut(sd_window *window, sd_tile_limits limits);

/* Where a whole tile's runs start in one operand, before any index has its say. */
void sd_window_lay_out(int64_t offsets[BATCH_ROOM], const sd_window *window, int operand);

typedef void (*sd_batch_visitor)(const sd_batch *batch, void *context);

/* Visits tiles [begin, end). It stops with SD_BAD_VALUE at one with an index out of range. */
int sd_window_walk(const sd_window *window, char *const *data, int64_t begin, int64_t end,
                   sd_batch_visitor visit, void *context);

/* Only checks the indices, on all threads. */
int sd_window_check(const sd_window *window, char *const *data);
