/* A batch: runs of elements in a table, each paired with a run of values. Once indices have become
 * batches, gathering and scattering are plain loops. */
#pragma once

#include "runtime/base.h"

#define sd_pick SD_ISA(sd_pick)
#define sd_pick_streaming SD_ISA(sd_pick_streaming)
#define sd_put SD_ISA(sd_put)
#define sd_adder SD_ISA(sd_adder)

enum {
    BATCH_RUNS = 512,
    /* Prefetches run this many bytes, or runs, ahead. Hardware follows up on a long run's start. */
    AHEAD_BYTES = 2048,
    AHEAD_RUNS = 32,
    RUN_START_BYTES = 512,
    GROUP = SD_CACHE_LINE / sizeof(int64_t),
};

#define EACH_OF_GROUP _Pragma("GCC unroll 8") for (int k = 0; k < GROUP; k++)

typedef struct {
    char *table, *values;
    const int64_t *table_at, *values_at; /* where each run starts, in bytes from the two above */
    int64_t count;
    int64_t length;       /* of a run, in elements */
    int64_t table_gap;    /* the bytes between those in the table; only copies take any but 0 */
    int64_t value_step;   /* in bytes, within a run */
    const char *upcoming; /* the next batch's indices, to prefetch a line of for each group */
    int item;
    bool packed; /* `values_at` is known to step from one run of values to the next */
    bool far;    /* the table is too big for the nearer caches */
} sd_batch;

typedef void (*sd_batch_function)(const sd_batch *batch);

/* Copies the table's runs to `values`, one after another. */
void sd_pick(const sd_batch *batch);

/* The same past the caches. A fence must follow. */
void sd_pick_streaming(const sd_batch *batch);

/* Copies the values to the table, in order. */
void sd_put(const sd_batch *batch);

/* What adds the values to the table, in order; NULL if the dtype has no arithmetic of its own. */
sd_batch_function sd_adder(int dtype);

SD_INLINE void sd_prefetch_run(const char *run, int64_t bytes) {
    __builtin_prefetch(run);
    if (bytes <= SD_MAX_ITEM) return;
    bytes = sd_min(bytes, RUN_START_BYTES);
    for (int64_t at = SD_CACHE_LINE; at < bytes; at += SD_CACHE_LINE) __builtin_prefetch(run + at);
    __builtin_prefetch(run + bytes - 1);
}

typedef void sd_run_visitor(char *run, char *values, int64_t bytes, int64_t value_step,
                            int variant);

/* Visits whole groups of short runs, and returns how many runs that was. A group's offsets are
 * loaded first, since a load may have to wait until the addresses of earlier stores are known. */
SD_INLINE int64_t sd_each_group(sd_batch b, int64_t bytes, bool packed, int variant,
                                sd_run_visitor visit) {
    int64_t i = 0;
    for (; i + GROUP <= b.count; i += GROUP) {
        int64_t at[GROUP];
        __builtin_prefetch(b.upcoming + i * sizeof(int64_t), 0, 2);
        __builtin_prefetch(b.values + (packed ? i * bytes : b.values_at[i]) + AHEAD_BYTES);
        if (b.far && i + AHEAD_RUNS + GROUP <= b.count)
            EACH_OF_GROUP __builtin_prefetch(b.table + b.table_at[i + AHEAD_RUNS + k]);
        EACH_OF_GROUP at[k] = b.table_at[i + k];
        EACH_OF_GROUP visit(b.table + at[k],
                            b.values + (packed ? (i + k) * bytes : b.values_at[i + k]), bytes,
                            b.value_step, variant);
    }
    return i;
}

/* Calls `visit` on each run of `bytes` bytes, prefetching. With `packed`, the values lie one after
 * another. `variant` is a constant for `visit` to specialise on. */
SD_INLINE void sd_each_run(const sd_batch *batch, int64_t bytes, bool packed, int variant,
                           sd_run_visitor visit) {
    const sd_batch b = *batch; /* which the stores cannot alias */
    const int64_t ahead = sd_clamp(AHEAD_BYTES / bytes, AHEAD_BYTES / RUN_START_BYTES, AHEAD_RUNS);
    const int64_t prefetched = b.far ? b.count : 0;
    for (int64_t k = 0; k < sd_min(ahead, prefetched); k++)
        sd_prefetch_run(b.table + b.table_at[k], bytes);
    int64_t i = __builtin_constant_p(bytes) ? sd_each_group(b, bytes, packed, variant, visit) : 0;
    for (; i < b.count; i++) {
        if (i + ahead < prefetched) sd_prefetch_run(b.table + b.table_at[i + ahead], bytes);
        visit(b.table + b.table_at[i], b.values + (packed ? i * bytes : b.values_at[i]), bytes,
              b.value_step, variant);
    }
}
