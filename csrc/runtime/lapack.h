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

/* Gives NULL, or the reason for failing. The caller holds the GIL. */
const char *sd_open_lapack(const char *path);

/* Calls lie between these two. OpenBLAS has one thread count for the process, so `threads` counts
 * only if no other caller is inside. */
void sd_enter_lapack(int threads);
void sd_leave_lapack(void);

/* Fortran takes everything by address. The arguments end at the first NULL. */
void sd_call_lapack(enum sd_routine routine, int dtype, const void *arguments[SD_LAPACK_ARGUMENTS]);

/* The position in its batch of the matrix that this thread's last launch refused. */
extern _Thread_local int64_t sd_refused_matrix;
