/* The thread pool. */
#pragma once

#include "runtime/base.h"

/* Does items [begin, end) and returns an sd_status. */
typedef int (*sd_task)(void *context, int64_t begin, int64_t end);

/* Covers items [0, count) with calls of `task`, each on at least `grain` items where there are so
 * many, and returns SD_OK or the status of a call that failed.
 *
 * How items are grouped into calls depends on the thread count and on timing. To keep results the
 * same, what an item computes must depend on its number alone. If the pool is busy, as it is in a
 * nested call, the caller does all the work. */
int sd_parallel_for(int64_t count, int64_t grain, sd_task task, void *context);

/* The same, for items of like cost that lie in order in memory. Each thread goes through its share
 * in the other direction from the last sweep, and so starts with what is still in its cache. */
int sd_parallel_sweep(int64_t count, int64_t grain, sd_task task, void *context);

/* The grain for a sweep that does little but move memory. If a thread's share fits its cache, it is
 * one piece: helping out with it would move more between cores than it saves. */
int64_t sd_grain_for_moves(int64_t count, int64_t grain);
