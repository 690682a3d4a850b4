/* Choosing the arithmetic of a product, and which way round to compute it. */
#include "kernels/gemm/product.h"
#include "kernels/gemm/tuning.h"
#include "runtime/convert.h"

/* Booleans that boolean.h leaves count in float32, where a sum never wraps back to zero. */
static int work_dtype(int dtype) {
    if (sd_is_integer(dtype)) return sd_item_size(dtype) == 8 ? SD_uint64 : SD_uint32;
    return sd_item_size(dtype) < 4 ? SD_float32 : dtype;
}

static const sd_tile_family *find_family(int dtype, int kind) {
#define X(type) if (dtype == SD_##type) return &SD_ISA(sd_tiles_##type)[kind];
    SD_TILE_TYPES(X)
#undef X
    return NULL;
}

/* Signed integers are read and written as the unsigned ones of their size. */
static void drop_sign(sd_matrix *matrix, int work) {
    if (sd_is_integer(work) && sd_is_integer(matrix->dtype) &&
        sd_item_size(matrix->dtype) == sd_item_size(work))
        matrix->dtype = work;
}

/* Gives axes of size 1, whose strides mean nothing, those of dense rows. */
static void settle_strides(sd_product *p) {
    if (p->k == 1) p->a.at.col_stride = sd_item_size(p->a.dtype);
    if (p->n == 1) p->b.at.col_stride = sd_item_size(p->b.dtype);
    if (p->n == 1) p->c.at.col_stride = sd_item_size(p->c.dtype);
}

/* Whether the matrix is better read along its rows than down its columns. */
static bool lies_in_rows(sd_matrix matrix, int64_t rows, int64_t cols) {
    return cols > 1 && (rows == 1 || sd_abs(matrix.at.col_stride) <= sd_abs(matrix.at.row_stride));
}

/* Dot tiles suit few columns, which would leave the vectors of outer tiles partly empty. */
static bool suits_dots(const sd_product *p, int item) {
    if (p->n > p->m || p->n > DOT_COLUMN_BYTES / item) return false;
    if (!lies_in_rows(p->a, p->m, p->k)) return false;
    /* Adding up lanes must be repaid, and the more columns, the less each step saves. */
    const int64_t steps = p->k / (DOT_BYTES / item);
    if (p->n == 1 ? p->k < MIN_DOT_DEPTH : steps < (p->n <= 4 ? p->n : 4 * p->n)) return false;
    /* So must transposing B. */
    return p->m / 4 >= p->n || lies_in_rows(sd_matrix_transposed(p->b), p->n, p->k);
}

/* Few rows against long rows of B are bound by memory, which is fastest when read in order. */
static bool streams_b(const sd_product *p, int item) {
    return p->m <= FEW_ROWS && p->n >= LONG_ROW_BYTES / item && lies_in_rows(p->b, p->k, p->n);
}

/* Whether a large B with long rows is used so little that packing it takes much of the time. */
static bool packs_from_afar(const sd_product *p, int item) {
    return p->m <= FAR_CHAIN_ROWS && p->k > 2 * p->m && p->n >= LONG_ROW_BYTES / item &&
           p->n > FAR_CHAIN_ELEMENTS / p->k && lies_in_rows(p->b, p->k, p->n);
}

/* Roughly the cycles that transposing takes. Thin blocks go element by element. */
static double turn_cost(int64_t rows, int64_t cols, int item) {
    return (double)rows * (double)cols * (sd_min(rows, cols) < 8 ? 1.5 : item / 8.0);
}

/* Roughly the cycles that outer tiles take, to compare a product with its transpose. Transposing
 * changes the order within a complex multiplication, so that choice ignores the vector width. */
static double outer_cost(const sd_product *p, const sd_method *method) {
    const int item = method->item;
    const int64_t vectors = sd_ceil_div(p->n, (method->parts == 2 ? DOT_BYTES : VEC_BYTES) / item);
    const double step = method->parts * (vectors == 1 ? 0.65 : 0.5 * (double)vectors);
    const bool turns_b = p->n > 1 && !lies_in_rows(p->b, p->k, p->n);
    const double pack_b = turns_b ? turn_cost(p->k, p->n, item) : (double)(p->k * p->n) * item / 32;
    double cost = (double)p->m * (double)p->k * step + pack_b;
    const int64_t slab_cols = sd_min(p->n, MAX_SLAB_BYTES / item / method->chain);
    const bool turns_a = p->k > 1 && !lies_in_rows(p->a, p->m, p->k) &&
                         sd_abs(p->a.at.col_stride) > NEAR_BYTES / p->k;
    if (turns_a) cost += turn_cost(p->m, p->k, item) * (double)sd_ceil_div(p->n, slab_cols);
    if (p->n > 1 && p->c.at.col_stride != sd_item_size(p->c.dtype)) {
        cost += turn_cost(p->m, p->n, item);
        /* A buffer that lasts from slab to slab holds few rows, so B is packed again and again. */
        const int64_t refills = (p->m - 1) / (BUFFER_BYTES / item / slab_cols);
        if (p->k > method->chain) cost += turn_cost(p->k, p->n, item) * (double)refills;
    }
    return cost;
}

static int64_t outer_chain(const sd_product *p, int item, bool is_far) {
    int64_t bytes = lies_in_rows(p->a, p->m, p->k) ? CHAIN_BYTES : TURNED_CHAIN_BYTES;
    if (is_far) bytes = FAR_CHAIN_BYTES;
    return sd_ceil_div(p->k, sd_ceil_div(p->k, bytes / item)); /* in even slabs */
}

sd_method sd_subtracting_method(const sd_product *p) {
    const int dtype = p->c.dtype, item = sd_item_size(dtype);
    return (sd_method){.family = find_family(dtype, SD_OUTER_TILES),
                       .dtype = dtype,
                       .item = item,
                       .parts = 1,
                       .chain = outer_chain(p, item, false),
                       .subtracts = true};
}

sd_method sd_choose_method(sd_product *p, bool *transposed) {
    const int dtype = work_dtype(p->c.dtype), item = sd_item_size(dtype);
    drop_sign(&p->a, dtype), drop_sign(&p->b, dtype), drop_sign(&p->c, dtype);
    sd_method method = {.dtype = dtype, .item = item, .parts = sd_is_complex(dtype) ? 2 : 1};
    const sd_product turned = sd_product_transposed(p);
    int kind = SD_OUTER_TILES;
    if (suits_dots(p, item) || suits_dots(&turned, item)) {
        kind = p->m * p->n == 1 ? SD_LONE_DOT : SD_DOT_TILES;
        method.by_dots = true;
        method.chain = (kind == SD_LONE_DOT ? 4 : 1) * DOT_CHAIN_BYTES / item;
        *transposed = !suits_dots(p, item);
    } else if (streams_b(p, item) || streams_b(&turned, item)) {
        method.streams = true;
        method.chain = STREAMS * sd_ceil_div(PAGE_BYTES / item, sd_max(p->m, p->n));
        *transposed = !streams_b(p, item);
    } else {
        const bool is_far = packs_from_afar(p, item) || packs_from_afar(&turned, item);
        method.chain = outer_chain(p, item, is_far);
        *transposed = outer_cost(&turned, &method) < outer_cost(p, &method);
    }
    if (*transposed) *p = turned;
    settle_strides(p);
    if (p->m <= COMPLEX_TILE_ROWS || sd_max(p->m, sd_max(p->n, p->k)) <= COMPLEX_TILE_SIDE)
        method.parts = 1;
    const int real = dtype == SD_complex64 ? SD_float32 : SD_float64;
    method.family = find_family(method.parts == 2 ? real : dtype, kind);
    return method;
}
