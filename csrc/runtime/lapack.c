/* OpenBLAS exits, crashes or hangs when it is refused memory, so it must never be. One thread at a
 * time is safe with the one buffer that is kept mapped; more may run only if the room for them has
 * just been seen. */
#include "runtime/lapack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/heap.h"

/* OpenBLAS maps a buffer of 32 MiB for each thread inside it, and never unmaps one. */
enum {
    OPENING_BYTES = 100 << 20, /* the library, a buffer that it takes as it loads, and ours */
    THREAD_BYTES = 192 << 20,  /* a buffer, and arenas of malloc for its thread and the pool's */
    HEAP_BYTES = 1 << 20,      /* thread-local variables, and copies of the edges of tiles */
};

/* Every routine is called with this many words. Callers clean up the stack on all our platforms,
 * so a routine never notices those beyond its own. */
typedef const void *word;
typedef void (*routine_type)(word, word, word, word, word, word, word, word, word, word, word, word,
                             word, word, word, word, word, word, word, word);

static routine_type routines[SD_ROUTINE_COUNT][4]; /* by dtype, from float32 on */
static void (*set_threads)(int);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int callers, forks, threads_set = 1, most_threads = 1;
static int sharers_inside;
static double workspace_inside; /* since there was last no caller */

_Thread_local int64_t sd_refused_matrix;

static bool can_map(double bytes) {
    const size_t length = (size_t)(bytes < 0x1p62 ? bytes : 0x1p62);
    void *trial = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, length) == 0;
}

static bool has_room_for(int threads, double workspace) {
    pthread_attr_t defaults;
    size_t stack;
    if (sd_is_refused() || pthread_attr_init(&defaults) != 0) return false;
    pthread_attr_getstacksize(&defaults, &stack);
    pthread_attr_destroy(&defaults);
    return can_map(threads * (THREAD_BYTES + 2 * (double)stack) + workspace);
}

bool sd_has_heap_for_lapack(void) {
    void *trial = sd_malloc(HEAP_BYTES);
    sd_free(trial);
    return trial;
}

/* Has OpenBLAS map a buffer, unless it has an idle one. */
static void keep_a_buffer(void) {
    const int one = 1;
    int info;
    float matrix = 1;
    sd_call_lapack(SD_potrf, SD_float32,
                   (word[SD_LAPACK_ARGUMENTS]){"L", &one, &matrix, &one, &info});
}

bool sd_enter_lapack(int threads, int sharers, double workspace) {
    pthread_mutex_lock(&lock);
    while (forks || callers == SD_LAPACK_CALLERS) pthread_cond_wait(&changed, &lock);
    /* After a fork, OpenBLAS starts as many threads again as it ever had. */
    const int own_threads = callers || threads > 1 ? (int)sd_max(threads, most_threads) : 0;
    const int at_most = own_threads + sharers_inside + sharers;
    const bool has_room = at_most == 1 || has_room_for(at_most, workspace_inside + workspace);
    if (!has_room) {
        while (forks || callers) pthread_cond_wait(&changed, &lock);
        threads = 1;
    }
    if (callers++ == 0 && threads != threads_set) set_threads(threads_set = threads);
    most_threads = (int)sd_max(most_threads, threads_set);
    sharers_inside += sharers, workspace_inside += workspace;
    pthread_mutex_unlock(&lock);
    return has_room;
}

void sd_leave_lapack(int sharers) {
    pthread_mutex_lock(&lock);
    sharers_inside -= sharers;
    if (--callers == 0) {
        workspace_inside = 0;
        if (threads_set > 1) keep_a_buffer(); /* its threads keep those that they took */
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

/* OpenBLAS stops its threads before a fork, which hangs if they are at work. Handlers run in the
 * reverse order of their registration, so this one gets to wait for that work first. */
static void before_fork(void) {
    pthread_mutex_lock(&lock);
    forks++;
    while (callers) pthread_cond_wait(&changed, &lock);
    if (threads_set > 1) set_threads(threads_set = 1); /* later, this would start them again */
}

static void after_fork_in_parent(void) {
    forks--;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    forks = 0;
    pthread_cond_init(&changed, NULL); /* its waiters are gone */
    pthread_mutex_unlock(&lock);
}

/* OpenBLAS takes these settings only from the environment, as it loads. It starts no threads until
 * they are needed, and idle ones spin for 2**20 cycles, about as long as the pool's do. */
static void *open_with_settings(const char *path) {
    static const char *const settings[][2] = {{"OPENBLAS_NUM_THREADS", "1"},
                                              {"OPENBLAS_THREAD_TIMEOUT", "20"}};
    char *before[SD_LENGTH(settings)];
    for (size_t i = 0; i < SD_LENGTH(settings); i++) {
        const char *value = getenv(settings[i][0]);
        before[i] = value ? strdup(value) : NULL;
        setenv(settings[i][0], settings[i][1], 1);
    }
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < SD_LENGTH(settings); i++) {
        if (before[i]) setenv(settings[i][0], before[i], 1);
        else unsetenv(settings[i][0]);
        free(before[i]);
    }
    return library;
}

/* The default handler of bad arguments prints. The routine's `info` tells of them too. */
static void stay_silent(const char *routine, const int *argument, size_t length) {
    (void)routine, (void)argument, (void)length;
}

static const char *load(const char *path) {
#define X(real, complex) {#real, #complex},
    static const char *const names[][2] = {SD_LAPACK_ROUTINES(X)};
#undef X
    void *library = open_with_settings(path);
    if (!library) return dlerror();
    for (int routine = 0; routine < SD_ROUTINE_COUNT; routine++)
        for (int type = 0; type < 4 && *names[routine][type / 2]; type++) {
            char symbol[32];
            snprintf(symbol, sizeof symbol, "scipy_%c%s_", "sdcz"[type], names[routine][type / 2]);
            if (!(routines[routine][type] = (routine_type)dlsym(library, symbol))) return dlerror();
        }
    void *(*set_handler)(void *) = dlsym(library, "scipy_openblas_set_xerbla");
    if (!set_handler || !(set_threads = dlsym(library, "scipy_openblas_set_num_threads")))
        return dlerror();
    set_handler(stay_silent);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    return NULL;
}

int sd_open_lapack(const char *path, const char **reason) {
    if (set_threads) return SD_OK;
    if (!can_map(OPENING_BYTES)) {
        sd_empty_cache();
        if (!can_map(OPENING_BYTES)) return SD_NO_MEMORY;
    }
    if ((*reason = load(path))) return SD_BAD_VALUE;
    keep_a_buffer();
    return SD_OK;
}

void sd_call_lapack(enum sd_routine routine, int dtype, word a[SD_LAPACK_ARGUMENTS]) {
    /* After the arguments come the lengths of the strings among them, which are all 1. */
    for (int i = SD_LAPACK_ARGUMENTS - 1; !a[i]; i--) a[i] = (word)1;
    routines[routine][dtype - SD_float32](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                                          a[9], a[10], a[11], a[12], a[13], a[14], a[15], a[16],
                                          a[17], a[18], a[19]);
}
