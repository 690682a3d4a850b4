/* The buffer pool. Fresh pages cost more than most kernels do, so released blocks are kept by size
 * class for the next result; beyond CACHE_LIMIT the longest unused go back to the system. Large
 * ones are split and joined instead, or a network would keep a set of blocks for each size of
 * layer. */
#include "runtime/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/heap.h"

#if defined(__SANITIZE_ADDRESS__) || defined(SD_NO_BUFFER_POOL)
#define POOLING false /* a sanitizer must see each block's true size and lifetime */
#else
#define POOLING true
#endif

#define CACHE_LIMIT ((size_t)1 << 30)
#define HUGE_PAGE ((size_t)2 << 20)
#define LARGEST_BLOCK ((size_t)1 << 62)

enum { STEP_BITS = 3, CLASS_COUNT = 64 << STEP_BITS }; /* eight classes per doubling */

typedef struct ring {
    struct ring *previous, *next;
} ring;

/* Written over the start of a cached block. */
typedef struct {
    ring by_size, by_age;
    size_t capacity;
    bool is_mapped; /* which what is left of a mapped block stays, however small */
} idle_block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ring classes[CLASS_COUNT], mapped, ages;
static sd_memory_stats stats;
static pthread_key_t scratch_key;
static sd_cache *other_caches;

static void lock_pool(void) { pthread_mutex_lock(&lock); }
static void unlock_pool(void) { pthread_mutex_unlock(&lock); }

static void ring_push(ring *head, ring *link) {
    *link = (ring){head, head->next};
    head->next->previous = link;
    head->next = link;
}

static void ring_remove(ring *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

static int top_bit(size_t value) { return 63 - __builtin_clzll(value); }

static size_t capacity_for(size_t bytes) {
    if (!POOLING) return bytes + (bytes == 0);
    if (bytes <= SD_CACHE_LINE) return SD_CACHE_LINE;
    size_t step = (size_t)sd_max(SD_CACHE_LINE, INT64_C(1) << (top_bit(bytes) - STEP_BITS));
    return (bytes + step - 1) & ~(step - 1);
}

static ring *class_of(size_t capacity) {
    int top = top_bit(capacity);
    return &classes[((top - 1) << STEP_BITS) + (capacity >> (top - STEP_BITS))];
}

static bool is_mapped(size_t capacity) { return POOLING && capacity >= HUGE_PAGE; }

static void *system_allocate(size_t capacity) {
    if (!is_mapped(capacity)) {
        void *block;
        return posix_memalign(&block, SD_CACHE_LINE, capacity) == 0 ? block : NULL;
    }
    /* Huge pages need their own alignment: map one too many and trim both ends. */
    char *mapping = mmap(NULL, capacity + HUGE_PAGE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return NULL;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead) munmap(mapping, lead);
    munmap(mapping + lead + capacity, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(mapping + lead, capacity, MADV_HUGEPAGE);
#endif
    return mapping + lead;
}

static void system_release(void *block, size_t capacity, bool was_mapped) {
    if (was_mapped) munmap(block, capacity);
    else free(block);
}

static void withdraw(idle_block *block) {
    ring_remove(&block->by_size);
    ring_remove(&block->by_age);
    stats.cached -= block->capacity;
}

static void deposit(void *block, size_t capacity, bool was_mapped) {
    idle_block *idle = block;
    idle->capacity = capacity, idle->is_mapped = was_mapped;
    ring_push(was_mapped ? &mapped : class_of(capacity), &idle->by_size);
    ring_push(&ages, &idle->by_age);
    stats.cached += capacity;
}

/* The start of the smallest mapped block that is large enough, or NULL. */
static void *carve(size_t capacity) {
    idle_block *best = NULL;
    for (ring *link = mapped.next; link != &mapped; link = link->next) {
        idle_block *block = (idle_block *)link;
        if (block->capacity >= capacity && (!best || block->capacity < best->capacity))
            best = block;
    }
    if (!best) return NULL;
    withdraw(best);
    if (best->capacity > capacity)
        deposit((char *)best + capacity, best->capacity - capacity, true);
    return best;
}

static void deposit_with_neighbours(char *start, size_t capacity) {
    for (ring *link = mapped.next; link != &mapped; link = link->next) {
        idle_block *block = (idle_block *)link;
        if ((char *)block != start + capacity && (char *)block + block->capacity != start) continue;
        withdraw(block);
        if ((char *)block < start) start = (char *)block;
        capacity += block->capacity;
    }
    deposit(start, capacity, true);
}

static size_t cached_elsewhere(void) {
    size_t bytes = 0;
    for (const sd_cache *cache = other_caches; cache; cache = cache->next) bytes += cache->bytes;
    return bytes;
}

static void shrink_cache(size_t limit) {
    while (stats.cached && stats.cached + cached_elsewhere() > limit) {
        idle_block *oldest = (idle_block *)((char *)ages.previous - offsetof(idle_block, by_age));
        withdraw(oldest);
        system_release(oldest, oldest->capacity, oldest->is_mapped);
    }
}

static void *obtain(size_t capacity) {
    if (is_mapped(capacity)) {
        void *block = carve(capacity);
        if (block) return block;
    } else if (POOLING) {
        ring *class = class_of(capacity);
        if (class->next != class) {
            idle_block *block = (idle_block *)class->next;
            withdraw(block);
            return block;
        }
    }
    void *block = system_allocate(capacity);
    if (block) return block;
    unlock_pool(); /* the other caches have locks of their own */
    sd_empty_cache();
    lock_pool();
    return system_allocate(capacity);
}

void *sd_allocate(size_t bytes) {
    if (bytes > LARGEST_BLOCK || sd_is_refused()) return NULL;
    lock_pool();
    void *block = obtain(capacity_for(bytes));
    if (block && (stats.in_use += bytes) > stats.peak) stats.peak = stats.in_use;
    unlock_pool();
    return block;
}

void sd_release(void *block, size_t bytes) {
    size_t capacity = capacity_for(bytes);
    lock_pool();
    stats.in_use -= bytes;
    if (POOLING && capacity <= CACHE_LIMIT) {
        shrink_cache(CACHE_LIMIT - capacity);
        if (is_mapped(capacity)) deposit_with_neighbours(block, capacity);
        else deposit(block, capacity, false);
    } else {
        system_release(block, capacity, is_mapped(capacity));
    }
    unlock_pool();
}

/* A work area starts with one cache line that holds its capacity. */
static void release_scratch(void *area) {
    system_release(area, *(size_t *)area, is_mapped(*(size_t *)area));
}

void *sd_scratch(size_t bytes) {
    if (sd_is_refused()) return NULL;
    char *area = pthread_getspecific(scratch_key);
    if (POOLING && area && bytes + SD_CACHE_LINE <= *(size_t *)area) return area + SD_CACHE_LINE;
    size_t capacity = capacity_for(bytes + SD_CACHE_LINE);
    lock_pool();
    char *larger = obtain(capacity);
    unlock_pool();
    if (!larger) return NULL;
    *(size_t *)larger = capacity;
    if (pthread_setspecific(scratch_key, larger) != 0) {
        release_scratch(larger);
        return NULL;
    }
    if (area) release_scratch(area);
    return larger + SD_CACHE_LINE;
}

sd_memory_stats sd_get_memory_stats(void) {
    lock_pool();
    sd_memory_stats copy = stats;
    unlock_pool();
    copy.cached += cached_elsewhere();
    return copy;
}

void sd_reset_peak_memory(void) {
    lock_pool();
    stats.peak = stats.in_use;
    unlock_pool();
}

void sd_register_cache(sd_cache *cache) { cache->next = other_caches, other_caches = cache; }

void sd_empty_cache(void) {
    for (sd_cache *cache = other_caches; cache; cache = cache->next) cache->empty();
    lock_pool();
    shrink_cache(0);
    unlock_pool();
}

__attribute__((constructor)) static void start_pool(void) {
    ages = (ring){&ages, &ages}, mapped = (ring){&mapped, &mapped};
    for (int i = 0; i < CLASS_COUNT; i++) classes[i] = (ring){&classes[i], &classes[i]};
    pthread_key_create(&scratch_key, release_scratch);
    pthread_atfork(lock_pool, unlock_pool, unlock_pool);
}
