/* Uses the thread pool and the buffer pool in every way at once, for ThreadSanitizer to watch.
 * All data is plain memory, so an ordering that the pools lack shows as a race. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/buffers.h"
#include "runtime/threads.h"

enum { CALLERS = 3, ROUNDS = 1500, MOST_ITEMS = 300, MOST_THREADS = 6, INNER_ITEMS = 8 };
enum { SLEEP_MICROSECONDS = 1500 }; /* far longer than a worker spins */

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), abort()

typedef struct {
    int64_t *items, failing;
    bool nests, yields;
    pthread_t caller;
} job;

static atomic_long calls_on_workers; /* relaxed, so that counting orders nothing */

static int increment(void *context, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) ((int64_t *)context)[i]++;
    return SD_OK;
}

static int visit(void *context, int64_t begin, int64_t end) {
    const job *self = context;
    if (!pthread_equal(self->caller, pthread_self()))
        atomic_fetch_add_explicit(&calls_on_workers, 1, memory_order_relaxed);
    if (self->yields) usleep(1); /* workers join in even on one busy core */
    if (self->nests) {
        int64_t *inner = sd_scratch((size_t)(INNER_ITEMS + end) * sizeof *inner);
        CHECK(inner);
        memset(inner, 0, INNER_ITEMS * sizeof *inner);
        CHECK(sd_parallel_for(INNER_ITEMS, 1, increment, inner) == SD_OK);
        for (int i = 0; i < INNER_ITEMS; i++) CHECK(inner[i] == 1);
    }
    increment(self->items, begin, end);
    return begin <= self->failing && self->failing < end ? SD_BAD_VALUE : SD_OK;
}

/* Every item is visited once, and a failure on any thread reaches the caller. */
static void run_job(unsigned *seed) {
    int64_t count = 1 + rand_r(seed) % MOST_ITEMS, grain = 1 + rand_r(seed) % 20;
    size_t bytes = (size_t)count * sizeof(int64_t) + (rand_r(seed) % 64 ? 0 : 3 << 20);
    job work = {.items = sd_allocate(bytes), .caller = pthread_self()};
    work.failing = rand_r(seed) % (4 * count);
    work.nests = rand_r(seed) % 4 == 0;
    work.yields = rand_r(seed) % 4 == 0;
    CHECK(work.items);
    for (int64_t i = 0; i < count; i++) work.items[i] = i;
    int status = (count % 2 ? sd_parallel_for : sd_parallel_sweep)(count, grain, visit, &work);
    CHECK(status == (work.failing < count ? SD_BAD_VALUE : SD_OK));
    for (int64_t i = 0; i < count; i++) CHECK(work.items[i] == i + 1);
    sd_release(work.items, bytes);
}

static void *call_repeatedly(void *first_seed) {
    unsigned seed = (unsigned)(uintptr_t)first_seed;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 16 == 0) sd_set_threads(1 + rand_r(&seed) % MOST_THREADS);
        /* Of every length, so that some invitations meet a worker as it falls asleep. */
        if (round % 8 == 0) usleep((unsigned)rand_r(&seed) % SLEEP_MICROSECONDS);
        if (round % 100 == 0) sd_empty_cache();
        run_job(&seed);
    }
    return NULL;
}

/* The child finds the pools as the other callers left them, and none of their threads. It stays on
 * one thread, since ThreadSanitizer cannot follow new ones there. */
static void fork_and_work(unsigned seed) {
    pid_t child = fork();
    if (child == 0) {
        sd_set_threads(1);
        run_job(&seed);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
    call_repeatedly(NULL);
    pthread_t callers[CALLERS];
    for (uintptr_t i = 0; i < CALLERS; i++)
        CHECK(pthread_create(&callers[i], NULL, call_repeatedly, (void *)(i + 1)) == 0);
    for (unsigned seed = 0; seed < 5; seed++) fork_and_work(seed);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    CHECK(sd_get_memory_stats().in_use == 0);
    printf("%ld\n", calls_on_workers);
    return 0;
}
