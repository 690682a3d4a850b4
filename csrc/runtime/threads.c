/* One job at a time, shared between the caller and workers that start on first use.
 *
 * Each participant owns a contiguous share of the items, so that a run of operations on the same
 * data finds it in the same core's cache, and takes from the other shares when its own is done.
 * The caller never waits for a worker that has not joined, so a sleeping or descheduled worker
 * costs nothing. */
#include "runtime/threads.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    SPIN_NANOSECONDS = 200 * 1000, /* covers the Python between two operations */
    SPINS_PER_YIELD = 512,
    CHUNKS_PER_SHARE = 8,
    CACHED_GRAINS = 16, /* so many grains of memory traffic fit in L2 */
};

enum { IDLE, INVITED, WORKING };

typedef struct {
    sd_task task;
    void *context;
    int64_t chunk;
    int16_t participants;
    bool is_backwards;
    uint32_t float_mode; /* the caller's */
} job;

/* All that a worker needs to start is on the cache line that it spins on: each line that passes
 * between cores costs as much as a thousand additions. */
typedef struct {
    _Alignas(2 * SD_CACHE_LINE) atomic_int state;
    atomic_bool asleep;
    char status;
    job job;
    _Atomic int64_t next; /* its share of the items */
    int64_t begin, end;
    _Alignas(SD_CACHE_LINE) pthread_mutex_t lock;
    pthread_cond_t wake;
} worker;

static worker workers[SD_MAX_THREADS]; /* number 0 stands for the caller */
static int started = 1;
static bool swept_backwards; /* the last time */
static atomic_flag busy = ATOMIC_FLAG_INIT;
static atomic_int thread_count = 1;

void sd_set_threads(int count) { thread_count = (int)sd_clamp(count, 1, SD_MAX_THREADS); }
int sd_get_threads(void) { return thread_count; }

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* One step of a busy wait. It yields now and then, in case the awaited thread needs this core. */
static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The direction of rounding, and whether subnormals count as zero. Each thread has its own, and
 * other libraries change the caller's: torch.set_flush_denormal does, for one. */
static uint32_t get_float_mode(void) {
#if defined(__x86_64__)
    return __builtin_ia32_stmxcsr() & ~UINT32_C(0x3f); /* less the record of exceptions */
#elif defined(__aarch64__)
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (uint32_t)mode;
#else
    return (uint32_t)fegetround();
#endif
}

static void set_float_mode(uint32_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
#else
    fesetround((int)mode);
#endif
}

static int take_part(int self, job work) {
    int status = SD_OK;
    for (int k = 0; k < work.participants; k++) {
        worker *owner = &workers[(self + k) % work.participants];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            int64_t begin =
                atomic_fetch_add_explicit(&owner->next, work.chunk, memory_order_relaxed);
            if (begin >= owner->end) break;
            const int64_t count = sd_min(work.chunk, owner->end - begin);
            if (work.is_backwards) begin = owner->begin + owner->end - begin - count;
            int outcome = work.task(work.context, begin, begin + count);
            if (outcome != SD_OK) status = outcome;
        }
    }
    return status;
}

static bool change_state(worker *self, int from, int to) {
    return self->state == from && atomic_compare_exchange_strong(&self->state, &from, to);
}

static void await_invitation(worker *self) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; !change_state(self, INVITED, WORKING); spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD != 0 || nanoseconds() < deadline) continue;
        pthread_mutex_lock(&self->lock);
        self->asleep = true;
        while (self->asleep && self->state != INVITED) pthread_cond_wait(&self->wake, &self->lock);
        self->asleep = false;
        pthread_mutex_unlock(&self->lock);
        deadline = nanoseconds() + SPIN_NANOSECONDS; /* if that job is over, more may follow */
    }
}

static void invite(worker *guest) {
    guest->state = INVITED;
    if (!guest->asleep) return;
    pthread_mutex_lock(&guest->lock);
    guest->asleep = false; /* one signal is enough, however long the worker takes to wake */
    pthread_mutex_unlock(&guest->lock);
    pthread_cond_signal(&guest->wake);
}

/* Withdraws the invitation, or else waits for the worker and returns its status. */
static int see_off(worker *guest) {
    if (change_state(guest, INVITED, IDLE)) return SD_OK;
    for (unsigned spins = 1; guest->state != IDLE; spins++) relax(spins);
    return guest->status;
}

static void *work(void *argument) {
    worker *self = argument;
    for (;;) {
        await_invitation(self);
        if (get_float_mode() != self->job.float_mode) set_float_mode(self->job.float_mode);
        self->status = (char)take_part((int)(self - workers), self->job);
        atomic_store_explicit(&self->state, IDLE, memory_order_release);
    }
    return NULL;
}

/* Only the forking thread exists in the child. */
static void forget_workers(void) {
    started = 1;
    atomic_flag_clear(&busy);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

/* Returns how many of the wanted participants exist: the system may refuse more threads. */
static int start_workers(int wanted) {
    if (started >= wanted) return wanted;
    sigset_t all, previous; /* signals belong to Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (; started < wanted; started++) {
        worker *fresh = &workers[started];
        fresh->state = IDLE;
        fresh->asleep = false;
        pthread_mutex_init(&fresh->lock, NULL);
        pthread_cond_init(&fresh->wake, NULL);
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, fresh) != 0) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

SD_INLINE int share_out(int64_t count, int64_t grain, sd_task task, void *context, bool is_sweep) {
    if (count <= 0) return SD_OK;
    grain = sd_max(grain, 1);
    if (count / 2 < grain) return task(context, 0, count);
    int wanted = (int)sd_min(thread_count, count / grain);
    if (wanted < 2 || atomic_flag_test_and_set(&busy)) return task(context, 0, count);

    int participants = start_workers(wanted);
    int64_t each = count / participants, spare = count % participants, begin = 0;
    int64_t chunk = sd_ceil_div(each + (spare > 0), sd_clamp(each / grain, 1, CHUNKS_PER_SHARE));
    const bool is_backwards = is_sweep && (swept_backwards = !swept_backwards);
    const job work = {task, context, chunk, (int16_t)participants, is_backwards, get_float_mode()};
    for (int i = 0; i < participants; i++) {
        workers[i].job = work;
        atomic_store_explicit(&workers[i].next, begin, memory_order_relaxed);
        workers[i].begin = begin;
        workers[i].end = begin += each + (i < spare);
    }
    for (int i = 1; i < participants; i++) invite(&workers[i]);

    int status = take_part(0, work);
    for (int i = 1; i < participants; i++) {
        int outcome = see_off(&workers[i]);
        if (outcome != SD_OK) status = outcome;
    }
    atomic_flag_clear(&busy);
    return status;
}

int sd_parallel_for(int64_t count, int64_t grain, sd_task task, void *context) {
    return share_out(count, grain, task, context, false);
}

int sd_parallel_sweep(int64_t count, int64_t grain, sd_task task, void *context) {
    return share_out(count, grain, task, context, true);
}

int64_t sd_grain_for_moves(int64_t count, int64_t grain) {
    if (count / 2 < grain) return grain;
    const int64_t share = count / sd_min(thread_count, count / grain);
    return share / CACHED_GRAINS < grain ? share : grain;
}
