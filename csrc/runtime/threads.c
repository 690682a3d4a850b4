/* One job at a time, shared between the caller and workers that start on first use.
 *
 * Each participant owns a contiguous share of the items, so that a run of operations on the same
 * data finds it in the same core's cache, and takes from the other shares when its own is done.
 * The caller never waits for a worker that has not joined, so a sleeping or descheduled worker
 * costs nothing. */
#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    SPIN_NANOSECONDS = 200 * 1000, /* covers the Python between two operations */
    SPINS_PER_YIELD = 128,
    CHUNKS_PER_SHARE = 8,
};

typedef struct {
    _Alignas(SD_CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} share;

typedef struct {
    _Alignas(SD_CACHE_LINE) atomic_bool invited;
    atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} worker;

static struct {
    _Alignas(SD_CACHE_LINE) atomic_bool open;
    atomic_int inside; /* workers that may be reading the job */
    atomic_int status;
    int participants;
    int64_t chunk;
    sd_task task;
    void *context;
    share shares[SD_MAX_THREADS];
} job;

static worker workers[SD_MAX_THREADS]; /* number 0 stands for the caller */
static int started = 1;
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

static void take_part(int self) {
    for (int k = 0; k < job.participants; k++) {
        share *from = &job.shares[(self + k) % job.participants];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            int64_t begin = atomic_fetch_add_explicit(&from->next, job.chunk, memory_order_relaxed);
            if (begin >= from->end) break;
            int status = job.task(job.context, begin, sd_min(begin + job.chunk, from->end));
            if (status != SD_OK) job.status = status;
        }
    }
}

static void await_invitation(worker *self) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; !self->invited; spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD != 0 || nanoseconds() < deadline) continue;
        pthread_mutex_lock(&self->lock);
        self->asleep = true;
        while (!self->invited) pthread_cond_wait(&self->wake, &self->lock);
        self->asleep = false;
        pthread_mutex_unlock(&self->lock);
    }
    self->invited = false;
}

static void invite(worker *guest) {
    guest->invited = true;
    if (!guest->asleep) return;
    pthread_mutex_lock(&guest->lock);
    guest->asleep = false; /* one signal is enough, however long the worker takes to wake */
    pthread_mutex_unlock(&guest->lock);
    pthread_cond_signal(&guest->wake);
}

static void *work(void *argument) {
    worker *self = argument;
    int number = (int)(self - workers);
    for (;;) {
        await_invitation(self);
        job.inside++;
        if (job.open && number < job.participants) take_part(number);
        job.inside--;
    }
    return NULL;
}

/* Only the forking thread exists in the child. */
static void forget_workers(void) {
    started = 1;
    job.open = false;
    job.inside = 0;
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
        fresh->invited = fresh->asleep = false;
        pthread_mutex_init(&fresh->lock, NULL);
        pthread_cond_init(&fresh->wake, NULL);
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, fresh) != 0) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

int sd_parallel_for(int64_t count, int64_t grain, sd_task task, void *context) {
    if (count <= 0) return SD_OK;
    grain = sd_max(grain, 1);
    if (count / 2 < grain) return task(context, 0, count);
    int wanted = (int)sd_min(thread_count, count / grain);
    if (wanted < 2 || atomic_flag_test_and_set(&busy)) return task(context, 0, count);

    int participants = start_workers(wanted);
    int64_t each = count / participants, spare = count % participants, begin = 0;
    for (int i = 0; i < participants; i++) {
        atomic_store_explicit(&job.shares[i].next, begin, memory_order_relaxed);
        job.shares[i].end = begin += each + (i < spare);
    }
    job.chunk = sd_ceil_div(each + (spare > 0), sd_clamp(each / grain, 1, CHUNKS_PER_SHARE));
    job.participants = participants;
    job.task = task;
    job.context = context;
    atomic_store_explicit(&job.status, SD_OK, memory_order_relaxed);
    job.open = true;
    for (int i = 1; i < participants; i++) invite(&workers[i]);

    take_part(0);
    job.open = false;
    for (unsigned spins = 1; job.inside > 0; spins++) relax(spins);
    int status = job.status;
    atomic_flag_clear(&busy);
    return status;
}
