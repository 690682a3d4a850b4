/* Memory for bookkeeping and tables: the C library's, but asked for again once the caches have
 * been emptied. Nothing calls malloc itself, so tests can make any allocation fail. */
#pragma once

#include "runtime/base.h"

void *sd_malloc(size_t bytes);
void *sd_calloc(size_t count, size_t item);
void *sd_realloc(void *block, size_t bytes);
void *sd_malloc_aligned(size_t bytes); /* to a cache line */
void sd_free(void *block);

/* A cache of such blocks, which sd_empty_cache empties too. Constructors register them. */
typedef struct sd_cache {
    void (*empty)(void);
    _Atomic size_t bytes; /* which count as `cached`, and towards the pool's limit */
    struct sd_cache *next;
} sd_cache;

void sd_register_cache(sd_cache *cache);

/* For tests: lets `granted` allocations of any kind pass, on any thread, and refuses the `refused`
 * that follow. Gives how many the call before has had refused. */
int64_t sd_refuse_allocations(int64_t granted, int64_t refused);
bool sd_is_refused(void); /* counts one allocation */
int64_t sd_count_heap_blocks(void);
