#include "runtime/heap.h"

#include <stdatomic.h>
#include <stdlib.h>

static _Atomic int64_t blocks, attempts, first_refusal, refusals;

int64_t sd_refuse_allocations(int64_t granted, int64_t refused) {
    const int64_t so_far = sd_clamp(attempts - first_refusal, 0, atomic_exchange(&refusals, 0));
    attempts = 0;
    first_refusal = granted;
    refusals = refused;
    return so_far;
}

bool sd_is_refused(void) {
    if (!SD_UNLIKELY(refusals)) return false;
    const int64_t place = attempts++ - first_refusal;
    return place >= 0 && place < refusals;
}

int64_t sd_count_heap_blocks(void) { return blocks; }

void *sd_realloc(void *block, size_t bytes) {
    if (sd_is_refused()) return NULL;
    const bool is_new = !block;
    bytes += !bytes;
    void *found = realloc(block, bytes);
    if (!found) {
        sd_empty_cache();
        found = realloc(block, bytes);
    }
    if (found && is_new) blocks++;
    return found;
}

void *sd_malloc(size_t bytes) { return sd_realloc(NULL, bytes); }

void *sd_calloc(size_t count, size_t item) {
    void *block = sd_malloc(count * item);
    return block ? memset(block, 0, count * item) : NULL;
}

void *sd_malloc_aligned(size_t bytes) {
    if (sd_is_refused()) return NULL;
    void *block;
    if (posix_memalign(&block, SD_CACHE_LINE, bytes) != 0) {
        sd_empty_cache();
        if (posix_memalign(&block, SD_CACHE_LINE, bytes) != 0) return NULL;
    }
    blocks++;
    return block;
}

void sd_free(void *block) {
    if (block) blocks--;
    free(block);
}
