#include "kernels/gemm/thin.h"

#include "kernels/gemm/tuning.h"

static bool fits_float32(int dtype) {
    return dtype == SD_float32 || dtype == SD_float16 || dtype == SD_bfloat16;
}

static bool has_dense_columns(sd_matrix b) { return b.at.row_stride == sd_item_size(b.dtype); }

static bool is_thin(const sd_product *p) {
    if (!fits_float32(p->b.dtype) || !fits_float32(p->c.dtype)) return false;
    const bool is_narrow = p->b.dtype != SD_float32 && p->m <= FEWEST_ROWS;
    if (sd_min(p->n, p->k) < (is_narrow ? NARROW_SIDE : THIN_SIDE)) return false;
    if (p->n < (is_narrow ? NARROW_ELEMENTS : THIN_ELEMENTS) / p->k) return false;
    if (has_dense_columns(p->b)) return p->m <= THIN_DOT_ROWS;
    return p->b.at.col_stride == sd_item_size(p->b.dtype) && p->m <= THIN_OUTER_ROWS;
}

bool sd_choose_thin(sd_method *method, sd_product *p, bool *transposed) {
    const sd_product turned = sd_product_transposed(p);
    *transposed = p->n < p->m;
    if (!is_thin(*transposed ? &turned : p)) return false;
    if (*transposed) *p = turned;
    const bool by_dots = has_dense_columns(p->b);
    *method = (sd_method){
        .by_dots = by_dots, .streams = !by_dots, .dtype = SD_float32, .item = 4, .parts = 1};
    method->chain = THIN_A_BYTES / 4 / sd_round_up(p->m, 16) / THIN_STEP * THIN_STEP;
    return true;
}

static int64_t stride_of_sums(int64_t cols) {
    return sd_packed_stride(sd_round_up(cols, THIN_PANEL) * 4);
}

sd_blocking sd_choose_thin_blocking(const sd_method *method, const sd_product *p) {
    int64_t cols = THIN_C_BYTES / 4 / p->m;
    if (method->by_dots) {
        const int64_t repays_packing = THIN_PANEL * p->m;
        cols = sd_clamp(THIN_B_BYTES / sd_item_size(p->b.dtype) / p->k, repays_packing, cols);
    }
    sd_blocking blocking = {.max_rows = p->m,
                            .max_cols = sd_min(p->n, sd_round_up(cols, THIN_PANEL))};
    const int64_t depth = sd_round_up(sd_min(p->k, method->chain), THIN_STEP);
    blocking.c_offset = sd_round_up(p->m, 4) * depth * 4;
    blocking.scratch_bytes = blocking.c_offset + p->m * stride_of_sums(blocking.max_cols);
    return blocking;
}

void sd_multiply_thin(const sd_method *method, const sd_blocking *blocking, const sd_product *p,
                      const sd_matrix *bias, char *scratch) {
    sd_product slab = *p;
    slab.c = (sd_matrix){{scratch + blocking->c_offset, stride_of_sums(p->n), 4}, SD_float32};
    memset(slab.c.at.data, 0, (size_t)(p->m * slab.c.at.row_stride));
    if (bias) sd_move_matrix(slab.c, *bias, p->m, p->n);
    for (int64_t k = 0; k < p->k; k += slab.k) {
        slab.k = sd_min(method->chain, p->k - k);
        slab.a = sd_matrix_at(p->a, 0, k), slab.b = sd_matrix_at(p->b, k, 0);
        (method->by_dots ? sd_add_down_columns : sd_add_along_rows)(&slab, scratch);
    }
    sd_move_matrix(p->c, slab.c, p->m, p->n);
}
