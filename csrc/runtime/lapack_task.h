/* One matrix on its way through a factorization, for any of the four dtypes. The drivers in this
 * folder leave the arithmetic to LAPACK, so they are built once. kernels/linalg/ walks the batch,
 * and has faster methods of its own for real matrices. */
#pragma once

#include "kernels/block.h"
#include "runtime/lapack.h"

/* strida/linalg/_lapack.py has the same numbers. Results are dense, and their parts lie in a line.
 * Matrices among such parts are column-major, and real values take a whole element each. */
enum sd_factorization {
    SD_SOLVE,       /* x, row-major */
    SD_SOLVE_LOWER, /* the same for a triangular matrix */
    SD_SOLVE_UPPER,
    SD_INVERSE,  /* row-major */
    SD_CHOLESKY, /* the lower factor, column-major */
    SD_DET,
    SD_SLOGDET, /* sign, logarithm */
    SD_QR,      /* r, q */
    SD_QR_RAW,  /* reflectors, their factors */
    SD_EIGH,    /* values, vectors */
    SD_EIG,     /* values, vectors; complex for any dtype */
    SD_SVD,     /* s, u, vh */
    SD_FACTORIZATIONS,
};

/* How much of the orthogonal factors or eigenvectors a result has. */
enum sd_vectors { SD_NO_VECTORS, SD_THIN_VECTORS, SD_ALL_VECTORS };

enum { SD_TASK_BLOCKS = 24, SD_TASK_LOCAL_BYTES = 16384 };

typedef struct sd_matrix_task sd_matrix_task;

typedef struct {
    char *data;
    int lead; /* the elements from one column to the next */
} sd_columns;

/* A singular value decomposition within a task, whose result starts with the values. */
typedef struct {
    int rows, cols;
    sd_columns a, u, vh;
} sd_svd_arrays;

/* An own method gives an sd_status, or this to leave the matrix to LAPACK. */
enum { SD_DECLINED = -1 };

typedef struct {
    int (*whole[SD_FACTORIZATIONS])(sd_matrix_task *task); /* or NULL */
    int (*decompose)(sd_matrix_task *task, const sd_svd_arrays *arrays);
} sd_own_methods;

struct sd_matrix_task {
    int dtype, item;
    bool is_complex, is_threaded; /* by OpenBLAS */
    int threads;                  /* of the pool, that this one matrix may use */
    const sd_own_methods *own;    /* NULL for complex dtypes */
    enum sd_factorization method;
    enum sd_vectors vectors;
    int rows, cols, sides; /* `sides` counts the columns of b */
    sd_block a, b;
    char *out;
    void (*copy)(sd_block to, sd_block from, int64_t rows, int64_t cols, int item);
    /* The rest starts as zeros, and serves one matrix after another. */
    int work_length; /* that the routine has asked for */
    int taken, held;
    bool is_out_of_memory;
    size_t local_used, sizes[SD_TASK_BLOCKS];
    char *blocks[SD_TASK_BLOCKS];
    char *local; /* SD_TASK_LOCAL_BYTES, aligned, which spare small matrices the buffer pool */
};

/* Gives an sd_status. For SD_BAD_VALUE the result is undefined. */
int sd_run_matrix_task(sd_matrix_task *task);
void sd_end_matrix_tasks(sd_matrix_task *task);

/* What follows is for the methods. */

int sd_solve(sd_matrix_task *task);
int sd_solve_triangular(sd_matrix_task *task);
int sd_cholesky(sd_matrix_task *task);
int sd_determinant(sd_matrix_task *task);
int sd_qr(sd_matrix_task *task);
int sd_eigh(sd_matrix_task *task);
int sd_eig(sd_matrix_task *task);
int sd_svd(sd_matrix_task *task);

#define SD_LAPACK(task, routine, ...) \
    sd_call_lapack(SD_##routine, (task)->dtype, (const void *[SD_LAPACK_ARGUMENTS]){__VA_ARGS__})

/* Fills the result from the diagonal of an LU factorization, and its pivots counted from 1. */
void sd_store_determinant(const sd_matrix_task *task, sd_columns factors, const int *pivots);

/* Whether a pivot is not zero, but subnormal, or within so many `roundings` of the largest. */
bool sd_has_small_pivot(const sd_matrix_task *task, sd_columns factors, int roundings);

/* Working memory. Each matrix of a task must ask for the same sizes in the same order, so an own
 * method takes all that it needs before the values can make it decline. */
void *sd_take(sd_matrix_task *task, int64_t count, int item);
sd_columns sd_take_columns(sd_matrix_task *task, int rows, int cols);

/* The work array of a routine, whose `answer` to a query for its length counts the first time. */
void *sd_take_work(sd_matrix_task *task, const void *answer);

void sd_load_columns(const sd_matrix_task *task, sd_columns to, sd_block from, int rows, int cols);
void sd_set_identity(const sd_matrix_task *task, sd_columns to, int rows, int cols);
void sd_clear_below_diagonal(const sd_matrix_task *task, sd_columns matrix, int rows, int cols);

/* QR in matrix products throughout, whereas geqrf and orgqr do each panel by vectors. It pays from
 * this many elements on. */
enum { SD_BLOCKED_ELEMENTS = 2048 };

typedef struct {
    sd_columns vectors, triangles;
    int rows, count, block;
    char *work;
} sd_reflectors;

/* Leaves r in the upper triangle of `a`, and gives q, for up to `widest` columns. */
sd_reflectors sd_reflect(sd_matrix_task *task, sd_columns a, int rows, int cols, int widest);

/* Multiplies x by q, which is less work if x `is_identity`. */
void sd_apply_reflectors(const sd_matrix_task *task, const sd_reflectors *q, sd_columns x,
                         int width, bool is_identity);

/* Whether all of a matrix is finite, or only its `lower` triangle. */
bool sd_is_finite(const sd_matrix_task *task, sd_columns matrix, int rows, int cols, bool lower);

SD_INLINE sd_block sd_block_of(const sd_matrix_task *task, sd_columns matrix) {
    return (sd_block){matrix.data, task->item, (int64_t)matrix.lead * task->item};
}

SD_INLINE char *sd_element(const sd_matrix_task *task, sd_columns matrix, int row, int col) {
    return sd_block_at(sd_block_of(task, matrix), row, col).data;
}

/* The bytes of a real number in the task's precision, and access to an array of those. */
SD_INLINE int sd_real_size(const sd_matrix_task *task) { return task->item >> task->is_complex; }

SD_INLINE double sd_get_real(const sd_matrix_task *task, const void *reals, int64_t i) {
    return sd_real_size(task) == 4 ? ((const float *)reals)[i] : ((const double *)reals)[i];
}

SD_INLINE void sd_set_real(const sd_matrix_task *task, void *reals, int64_t i, double value) {
    if (sd_real_size(task) == 4) ((float *)reals)[i] = (float)value;
    else ((double *)reals)[i] = value;
}

/* Sets element `i`. A real dtype has no use for `imag`. */
SD_INLINE void sd_set_element(const sd_matrix_task *task, void *elements, int64_t i, double real,
                              double imag) {
    sd_set_real(task, elements, i << task->is_complex, real);
    if (task->is_complex) sd_set_real(task, elements, 2 * i + 1, imag);
}
