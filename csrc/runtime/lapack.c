#include "runtime/lapack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Every routine is called with this many words. Callers clean up the stack on all our platforms,
 * so a routine never notices those beyond its own. */
typedef const void *word;
typedef void (*routine_type)(word, word, word, word, word, word, word, word, word, word, word, word,
                             word, word, word, word, word, word, word, word);

static routine_type routines[SD_ROUTINE_COUNT][4]; /* by dtype, from float32 on */
static void (*set_threads)(int);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int callers, forks, threads_set = 1;

_Thread_local int64_t sd_refused_matrix;

void sd_enter_lapack(int threads) {
    pthread_mutex_lock(&lock);
    while (forks || callers == SD_LAPACK_CALLERS) pthread_cond_wait(&changed, &lock);
    if (callers++ == 0 && threads != threads_set) set_threads(threads_set = threads);
    pthread_mutex_unlock(&lock);
}

void sd_leave_lapack(void) {
    pthread_mutex_lock(&lock);
    callers--;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

/* OpenBLAS stops its threads before a fork, which hangs if they are at work. Handlers run in the
 * reverse order of their registration, so this one gets to wait for that work first. */
static void before_fork(void) {
    pthread_mutex_lock(&lock);
    forks++;
    while (callers) pthread_cond_wait(&changed, &lock);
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

const char *sd_open_lapack(const char *path) {
#define X(real, complex) {#real, #complex},
    static const char *const names[][2] = {SD_LAPACK_ROUTINES(X)};
#undef X
    if (set_threads) return NULL;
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

void sd_call_lapack(enum sd_routine routine, int dtype, word a[SD_LAPACK_ARGUMENTS]) {
    /* After the arguments come the lengths of the strings among them, which are all 1. */
    for (int i = SD_LAPACK_ARGUMENTS - 1; !a[i]; i--) a[i] = (word)1;
    routines[routine][dtype - SD_float32](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                                          a[9], a[10], a[11], a[12], a[13], a[14], a[15], a[16],
                                          a[17], a[18], a[19]);
}
