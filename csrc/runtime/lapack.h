/* The private copy of OpenBLAS, of which only LAPACK is used. */
#pragma once

#include "runtime/base.h"

/* X(name for real dtypes, name for complex ones if any), less the letter of the dtype */
#define SD_LAPACK_ROUTINES(X) \
    X(bdsdc, ) \
    X(geev, geev) \
    X(geqrf, geqrf) \
    X(geqrt, geqrt) \
    X(gesdd, gesdd) \
    X(getrf, getrf) \
    X(getrf2, getrf2) \
    X(getrs, getrs) \
    X(larfb, larfb) \
    X(orgqr, ungqr) \
    X(potrf, potrf) \
    X(stedc, ) \
    X(syevd, heevd) \
    X(trsm, trsm)

#define X(real, complex) SD_##real,
enum sd_routine { SD_LAPACK_ROUTINES(X) SD_ROUTINE_COUNT };
#undef X

enum {
    SD_LAPACK_ARGUMENTS = 20,
    /* OpenBLAS has 128 buffers, one for each thread inside it, and 64 threads of its own. So at
     * most this many threads may call it from the pool, and as many again from outside. */
    SD_LAPACK_CALLERS = 32,
};

/* Gives an sd_status, and for SD_BAD_VALUE the reason. The caller holds the GIL. */
int sd_open_lapack(const char *path, const char **reason);

/* Calls lie between these two. They may use `threads` of OpenBLAS, or come from `sharers` of the
 * pool, and will allocate at most `workspace` bytes. OpenBLAS has one thread count for the process,
 * so `threads` counts only if no other caller is inside.
 *
 * Gives false if memory is too short for several threads: the caller must then work alone. */
bool sd_enter_lapack(int threads, int sharers, double workspace);
void sd_leave_lapack(int sharers);

/* Whether malloc could serve the small requests of a routine, which does not check them. */
bool sd_has_heap_for_lapack(void);

/* Fortran takes everything by address. The arguments end at the first NULL. */
void sd_call_lapack(enum sd_routine routine, int dtype, const void *arguments[SD_LAPACK_ARGUMENTS]);

/* The position in its batch of the matrix that this thread's last launch refused. */
extern _Thread_local int64_t sd_refused_matrix;
