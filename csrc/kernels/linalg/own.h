/* The factorizations of real matrices that do not go through LAPACK's drivers. OpenBLAS's lose
 * small matrices to the cost of their calls, and large ones to steps that use one thread. */
#pragma once

#include "runtime/lapack_task.h"

#define SD_DECLARE_OWN(type) \
    int SD_ISA(sd_own_solve_##type)(sd_matrix_task *); \
    int SD_ISA(sd_own_solve_triangular_##type)(sd_matrix_task *); \
    int SD_ISA(sd_own_cholesky_##type)(sd_matrix_task *); \
    int SD_ISA(sd_own_determinant_##type)(sd_matrix_task *); \
    int SD_ISA(sd_own_qr_##type)(sd_matrix_task *); \
    int SD_ISA(sd_own_eigh_##type)(sd_matrix_task *); \
    int SD_ISA(sd_own_decompose_##type)(sd_matrix_task *, const sd_svd_arrays *);
SD_DECLARE_OWN(float32)
SD_DECLARE_OWN(float64)

#define SD_OWN_METHODS(type) \
    {{[SD_SOLVE] = SD_ISA(sd_own_solve_##type), \
      [SD_SOLVE_LOWER] = SD_ISA(sd_own_solve_triangular_##type), \
      [SD_SOLVE_UPPER] = SD_ISA(sd_own_solve_triangular_##type), \
      [SD_INVERSE] = SD_ISA(sd_own_solve_##type), \
      [SD_CHOLESKY] = SD_ISA(sd_own_cholesky_##type), \
      [SD_DET] = SD_ISA(sd_own_determinant_##type), \
      [SD_SLOGDET] = SD_ISA(sd_own_determinant_##type), \
      [SD_QR] = SD_ISA(sd_own_qr_##type), \
      [SD_EIGH] = SD_ISA(sd_own_eigh_##type)}, \
     SD_ISA(sd_own_decompose_##type)}

/* The least work that is worth another thread, in multiply-adds of whole vectors. */
enum { SD_SHARE_STEPS = 24 * 1000 };

/* How many threads should share so many multiply-adds of single elements. */
SD_INLINE int64_t sd_sharers(const sd_matrix_task *task, int64_t elements) {
    return sd_clamp(elements * task->item / (VEC_BYTES * SD_SHARE_STEPS), 1, task->threads);
}
