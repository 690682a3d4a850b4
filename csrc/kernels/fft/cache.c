#include "kernels/fft/cache.h"

#include <pthread.h>

#include "runtime/heap.h"

enum { MOST_BYTES = 128 << 20, MOST_TABLES = 128 };

/* It lies just before its table. Being in the cache counts as a use. */
typedef struct entry {
    _Alignas(SD_CACHE_LINE) struct entry *older;
    fft_builder build;
    int64_t n, bytes;
    int variant, users;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *newest;
static sd_cache cache;

static void lock_cache(void) { pthread_mutex_lock(&lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&lock); }

void *fft_new_table(int64_t bytes) {
    entry *fresh = sd_malloc_aligned(sizeof(entry) + (size_t)bytes);
    if (!fresh) return NULL;
    *fresh = (entry){.bytes = bytes, .users = 1};
    return fresh + 1;
}

static void drop_user(entry *table) {
    if (--table->users == 0) sd_free(table);
}

/* Moves the entry to the front, and counts one more user. */
static entry *look_up(fft_builder build, int64_t n, int variant) {
    for (entry **link = &newest, *found; (found = *link); link = &found->older) {
        if (found->build != build || found->n != n || found->variant != variant) continue;
        *link = found->older;
        found->older = newest;
        found->users++;
        return newest = found;
    }
    return NULL;
}

/* Keeps the most recently used entries that fit. */
static void trim(int most_tables) {
    int64_t bytes = 0, count = 0;
    for (entry **link = &newest, *table; (table = *link);) {
        if (count < most_tables && bytes + table->bytes <= MOST_BYTES) {
            count++, bytes += table->bytes;
            link = &table->older;
        } else {
            *link = table->older;
            drop_user(table);
        }
    }
    cache.bytes = (size_t)bytes;
}

static void empty(void) {
    lock_cache();
    trim(0);
    unlock_cache();
}

__attribute__((constructor)) static void start_cache(void) {
    cache.empty = empty;
    sd_register_cache(&cache);
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

const void *fft_find_table(fft_builder build, int64_t n, int variant) {
    lock_cache();
    entry *found = look_up(build, n, variant);
    unlock_cache();
    if (found) return found + 1;

    /* Not under the lock: building takes long, and may need other tables. */
    void *table = build(n, variant);
    if (!table) return NULL;
    entry *fresh = (entry *)table - 1;
    lock_cache();
    if ((found = look_up(build, n, variant))) { /* another thread was quicker */
        drop_user(fresh);
        table = found + 1;
    } else {
        *fresh = (entry){newest, build, n, fresh->bytes, variant, .users = 2};
        newest = fresh;
        trim(MOST_TABLES);
    }
    unlock_cache();
    return table;
}

void fft_release_table(const void *table) {
    if (!table) return;
    lock_cache();
    drop_user((entry *)table - 1);
    unlock_cache();
}
