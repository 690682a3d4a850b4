/* A batch: runs of elements in a table, each paired with a run of values. Once indices have become
 * batches, gathering and scattering are plain loops. */
#pragma once

#include "runtime/base.h"

#define sd_pick SD_ISA(sd_pick)
#define sd_put SD_ISA(sd_put)
#define sd_adder SD_ISA(sd_adder)

enum {
    BATCH_RUNS = 512,
    /* Prefetches run this many bytes, or runs, ahead. Hardware follows up on a long run's start. */
    AHEAD_BYTES = 2048,
    AHEAD_RUNS = 32,
    RUN_START_BYTES = 512,
};

typedef struct {
    char *table, *values;
    const int64_t *table_at, *values_at; /* where each run starts, in bytes from the two above */
    int64_t count;
    int64_t length;     /* of a run, in elements; they are adjacent in the table */
    int64_t value_step; /* in bytes, within a run */
    int item;
    bool far; /* the table is too big for the nearer caches */
} sd_batch;

typedef void (*sd_batch_function)(const sd_batch *batch);

/* Copies the table's runs to `values`, one after another. */
void sd_pick(const sd_batch *batch);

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

/* Calls `visit` on each run of `bytes` bytes, prefetching. With `packed`, the values lie one after
 * another. `variant` is a constant for `visit` to specialise on. */
SD_INLINE void sd_each_run(const sd_batch *batch, int64_t bytes, bool packed, int variant,
                           void visit(char *run, char *values, int64_t bytes, int64_t value_step,
                                      int variant)) {
    const sd_batch b = *batch; /* which the stores cannot alias */
    int64_t i = 0;
    if (b.far) {
        const int64_t ahead =
            sd_clamp(AHEAD_BYTES / bytes, AHEAD_BYTES / RUN_START_BYTES, AHEAD_RUNS);
        for (int64_t k = 0; k < sd_min(ahead, b.count); k++)
            sd_prefetch_run(b.table + b.table_at[k], bytes);
        for (; i + ahead < b.count; i++) {
            sd_prefetch_run(b.table + b.table_at[i + ahead], bytes);
            visit(b.table + b.table_at[i], b.values + (packed ? i * bytes : b.values_at[i]), bytes,
                  b.value_step, variant);
        }
    }
    if (__builtin_constant_p(bytes))
        for (; i + 4 <= b.count; i += 4)
#pragma GCC unroll 4
            for (int64_t k = i; k - i < 4; k++)
                visit(b.table + b.table_at[k], b.values + (packed ? k * bytes : b.values_at[k]),
                      bytes, b.value_step, variant);
    for (; i < b.count; i++)
        visit(b.table + b.table_at[i], b.values + (packed ? i * bytes : b.values_at[i]), bytes,
              b.value_step, variant);
}
