/* Choosing what to pack, and the sizes of blocks. Nothing here changes a result. */
#include <unistd.h>

#include "kernels/gemm/pairs.h"
#include "kernels/gemm/tuning.h"

static int64_t slab_budget(void) {
    static _Atomic int64_t cache_bytes; /* asking can cost a trip to the hypervisor */
    if (!cache_bytes) {
        long found = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
        found = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
        cache_bytes = found > 0 ? found : MAX_SLAB_BYTES;
    }
    return sd_clamp(cache_bytes / 2, MIN_SLAB_BYTES, MAX_SLAB_BYTES);
}

static bool must_pack_a(const sd_method *method, const sd_product *p, int64_t depth) {
    if (sd_has_dense_rows(method, p->a, p->k)) return false;
    if (p->a.dtype != method->dtype || method->by_dots || method->parts == 2) return true;
    return !method->streams && sd_abs(p->a.at.col_stride) > NEAR_BYTES / depth;
}

static bool must_pack_b(const sd_method *method, const sd_product *p, int64_t depth) {
    if (method->parts == 2) return true;
    if (method->by_dots) return !sd_has_dense_rows(method, sd_matrix_transposed(p->b), p->k);
    if (!sd_has_dense_rows(method, p->b, p->n)) return true;
    if (p->m <= FEW_ROWS) return false;
    /* Packing also aligns vectors, and fills up the last one. */
    const int64_t stride = sd_abs(p->b.at.row_stride);
    if (stride <= FETCH_BYTES && p->m <= 2 * FEW_ROWS) return false;
    return stride % VEC_BYTES || stride > sd_max(NEAR_BYTES / depth, FETCH_BYTES);
}

static bool must_buffer_c(const sd_method *method, const sd_product *p) {
    if (method->by_dots && method->parts == 1) return p->c.dtype != method->dtype;
    /* Threads that keep adding to neighbouring columns would prefetch each other's lines. */
    return !sd_has_dense_rows(method, p->c, p->n) || (method->streams && p->k > 2 * method->chain);
}

static bool is_far(sd_matrix matrix, int64_t rows, int64_t cols) {
    return rows * cols * sd_item_size(matrix.dtype) > FAR_BYTES;
}

static int64_t strip_rows(const sd_method *method, const sd_blocking *blocking, int64_t rows,
                          int64_t depth_bytes, int64_t row_bytes) {
    if (method->by_dots && depth_bytes * STRIP_ROWS > MAX_DOT_STRIP_BYTES)
        return sd_max(1, MAX_DOT_STRIP_BYTES / depth_bytes / 4) * 4;
    /* If all of A fits the cache, each band of B is used up at once, and needs no room to stay. */
    if (blocking->packs_b && !blocking->buffers_c && rows <= slab_budget() / 2 / depth_bytes)
        return rows;
    return STRIP_ROWS * sd_max(1, MIN_STRIP_BYTES / STRIP_ROWS / (depth_bytes + row_bytes));
}

sd_blocking sd_choose_blocking(const sd_method *method, const sd_product *p) {
    const int item = method->item, parts = method->parts;
    const int64_t depth = sd_packed_depth(method, sd_min(p->k, method->chain));
    const int64_t depth_bytes = sd_packed_stride(depth * item);
    const bool is_deep = !method->by_dots && depth >= SHALLOW_DEPTH;
    sd_blocking blocking = {
        .packs_a = must_pack_a(method, p, depth),
        .packs_b = must_pack_b(method, p, depth),
        .buffers_c = must_buffer_c(method, p),
        .streams_a = p->m * p->k * item > STREAMED_BYTES,
        .max_rows = p->m,
        .max_cols = p->n,
    };
    /* Where memory is the limit, the hardware's own prefetching does better. */
    if (!method->by_dots && p->m > FEW_ROWS) {
        blocking.fetches_a = is_far(p->a, p->m, p->k) && depth * p->n * item > FETCH_BYTES;
        blocking.fetches_b = is_far(p->b, p->k, p->n);
        blocking.fetches_c = is_far(p->c, p->m, p->n) && !blocking.buffers_c &&
                             (is_deep || p->n * item > FETCH_BYTES);
    }

    const int64_t band = FETCH_BYTES / item;
    if (!method->by_dots && (blocking.packs_b || blocking.buffers_c || p->m > FEW_ROWS)) {
        int64_t bytes =
            sd_min(slab_budget() / (depth * parts), BUFFER_BYTES / sd_min(p->m, STRIP_ROWS));
        if (p->n > bytes / item)
            blocking.max_cols = sd_min(p->n, sd_max(1, bytes / FETCH_BYTES) * band);
    }
    blocking.band = blocking.packs_b && !method->by_dots && (is_deep || method->streams)
                        ? band
                        : blocking.max_cols;

    const int64_t row_bytes = sd_packed_stride(blocking.max_cols * item);
    blocking.strip = sd_min(p->m, strip_rows(method, &blocking, p->m, depth_bytes, row_bytes));
    const int64_t tallest_strip = sd_min(p->m, blocking.strip + STRIP_SLACK);
    int64_t buffer_rows = tallest_strip;
    if (blocking.buffers_c && method->chain < p->k) {
        int64_t strips = sd_max(1, BUFFER_BYTES / row_bytes / STRIP_ROWS);
        buffer_rows = blocking.max_rows = sd_min(p->m, strips * STRIP_ROWS);
    }

    if (blocking.packs_b)
        blocking.a_offset = parts * (method->by_dots ? p->n * depth_bytes : depth * row_bytes);
    blocking.c_offset = blocking.a_offset + (blocking.packs_a ? tallest_strip * depth_bytes : 0);
    blocking.bias_offset = blocking.c_offset + (blocking.buffers_c ? buffer_rows * row_bytes : 0);
    blocking.scratch_bytes =
        blocking.bias_offset + (blocking.max_cols <= MAX_BIAS_BYTES / item ? row_bytes : 0);
    return blocking;
}
