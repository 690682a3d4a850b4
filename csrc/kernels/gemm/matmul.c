/* The matmul kernel: batches of products, cut into pieces for the threads. */
#include "kernels/gemm/product.h"
#include "kernels/gemm/tuning.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum { C, A, B };

typedef struct {
    sd_product product; /* its addresses are unset */
    sd_method method;
    sd_axes batch;
    int64_t batch_size;
    bool swapped;              /* the product was transposed, so its A is the second operand */
    int64_t parts, part_depth; /* k is cut into parts, whose products are then added */
} matmul_plan;

/* One launch. Its items are pieces: by batch, then part of k, then columns, then rows. */
typedef struct {
    const matmul_plan *plan;
    sd_product product;
    sd_blocking blocking;
    int64_t piece_rows, piece_cols, row_pieces, col_pieces;
    int64_t partial_bytes; /* of one product of one part */
} matmul_job;

static int multiply_pieces(void *context, int64_t begin, int64_t end) {
    const matmul_job *job = context;
    const matmul_plan *plan = job->plan;
    char *scratch = NULL;
    if (job->blocking.scratch_bytes && !(scratch = sd_scratch((size_t)job->blocking.scratch_bytes)))
        return SD_NO_MEMORY;
    sd_cursor cursor;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item % job->row_pieces * job->piece_rows, rest = item / job->row_pieces;
        int64_t col = rest % job->col_pieces * job->piece_cols, number = rest / job->col_pieces;
        int64_t k = number % plan->parts * plan->part_depth;
        sd_cursor_seek(&cursor, &plan->batch, number / plan->parts);
        const sd_product *whole = &job->product;
        sd_product piece = {
            sd_min(job->piece_rows, whole->m - row), sd_min(job->piece_cols, whole->n - col),
            sd_min(plan->part_depth, whole->k - k),  sd_matrix_at(whole->a, row, k),
            sd_matrix_at(whole->b, k, col),          sd_matrix_at(whole->c, row, col),
        };
        piece.a.at.data += cursor.offset[A];
        piece.b.at.data += cursor.offset[B];
        piece.c.at.data += plan->parts > 1 ? number * job->partial_bytes : cursor.offset[C];
        sd_multiply(&plan->method, &job->blocking, &piece, scratch);
    }
    return SD_OK;
}

/* Roughly, from the multiply-adds and the memory traffic. */
static double cycles_of(const sd_method *method, double m, double n, double k) {
    return method->item *
               (m * n * k * method->parts / (2 * VEC_BYTES) + (m * k + k * n + m * n) / 24) +
           50;
}

/* Cuts `size` into about `pieces` that are multiples of `unit`, and returns their length. */
static int64_t piece_length(int64_t size, int64_t pieces, int64_t unit) {
    return sd_min(size, sd_round_up(sd_ceil_div(size, pieces), unit));
}

/* Cuts each product as little as the caches demand, and then until the threads have even shares.
 * Every piece reads its rows of A and packs its columns of B, so pieces are kept square. */
static int64_t cut_into_pieces(matmul_job *job, int64_t products) {
    const sd_method *method = &job->plan->method;
    const sd_product *p = &job->product;
    const int64_t col_unit =
        sd_max(1, method->family->unit * method->family->widest / method->parts);
    int64_t down = sd_ceil_div(p->m, job->blocking.max_rows);
    int64_t across = sd_ceil_div(p->n, job->blocking.max_cols);
    double each = cycles_of(method, (double)p->m, (double)p->n, (double)job->plan->part_depth);
    double worth = each * (double)products / GRAIN_CYCLES;
    int64_t threads = worth < sd_get_threads() ? sd_max(1, (int64_t)worth) : sd_get_threads();
    const int64_t most_down = sd_ceil_div(p->m, MAX_TILE_ROWS),
                  most_across = method->by_dots ? 1 : sd_ceil_div(p->n, col_unit);
    for (;;) {
        int64_t count = products * down * across;
        if (count % threads == 0 || count >= 8 * threads) break;
        bool can_cut_rows = down < most_down, can_cut_cols = across < most_across;
        if (can_cut_cols && (!can_cut_rows || p->n / across > p->m / down)) across++;
        else if (can_cut_rows) down++;
        else break;
    }
    job->piece_rows = sd_min(job->blocking.max_rows, piece_length(p->m, down, 4));
    job->piece_cols =
        sd_min(job->blocking.max_cols,
               piece_length(p->n, across, sd_max(1, method->family->unit / method->parts)));
    if (job->piece_cols > 4 * col_unit)
        job->piece_cols = sd_min(job->blocking.max_cols, piece_length(p->n, across, col_unit));
    job->row_pieces = sd_ceil_div(p->m, job->piece_rows);
    job->col_pieces = sd_ceil_div(p->n, job->piece_cols);
    return threads == 1 ? INT64_MAX
                        : sd_max(1, (int64_t)(GRAIN_CYCLES / 2 *
                                              (double)(job->row_pieces * job->col_pieces) / each));
}

static int multiply_all(matmul_job *job) {
    const matmul_plan *plan = job->plan;
    sd_product part = job->product;
    part.k = plan->part_depth;
    job->blocking = sd_choose_blocking(&plan->method, &part);
    int64_t products = plan->batch_size * plan->parts, grain = cut_into_pieces(job, products);
    return sd_parallel_for(products * job->row_pieces * job->col_pieces, grain, multiply_pieces,
                           job);
}

static void add_into(char *to, const char *from, int64_t bytes, int dtype) {
#define ADD(type) for (int64_t at = 0; at < bytes; at += sizeof(sd_##type)) *(sd_##type *)(to + at) += *(const sd_##type *)(from + at)
    if (dtype == SD_uint32) ADD(uint32);
    else if (dtype == SD_uint64) ADD(uint64);
    else if (dtype == SD_float32 || dtype == SD_complex64) ADD(float32);
    else ADD(float64);
}

static int multiply_in_parts(matmul_job *job) {
    const matmul_plan *plan = job->plan;
    const sd_method *method = &plan->method;
    const sd_product whole = job->product;
    const int64_t bytes = job->partial_bytes =
        sd_round_up(whole.m * whole.n * method->item, SD_CACHE_LINE);
    const size_t total = (size_t)(plan->batch_size * plan->parts * bytes);
    char *partials = sd_allocate(total);
    if (!partials) return SD_NO_MEMORY;
    job->product.c = (sd_matrix){sd_dense_block(partials, whole.n, method->item), method->dtype};
    int status = multiply_all(job);
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->batch, 0);
    for (int64_t i = 0; i < plan->batch_size && status == SD_OK; i++) {
        char *sums = partials + i * plan->parts * bytes;
        for (int64_t gap = 1; gap < plan->parts; gap *= 2)
            for (int64_t part = 0; part + gap < plan->parts; part += 2 * gap)
                add_into(sums + part * bytes, sums + (part + gap) * bytes,
                         whole.m * whole.n * method->item, method->dtype);
        sd_block to = whole.c.at;
        to.data += cursor.offset[C];
        sd_convert_block(to, whole.c.dtype, sd_dense_block(sums, whole.n, method->item),
                         method->dtype, whole.m, whole.n);
        sd_cursor_next(&cursor, &plan->batch);
    }
    sd_release(partials, total);
    return status;
}

static int run_matmul(const sd_plan *launch, char *const *data) {
    const matmul_plan *plan = (const matmul_plan *)launch->state;
    matmul_job job = {.plan = plan, .product = plan->product};
    job.product.c.at.data = data[C];
    job.product.a.at.data = data[plan->swapped ? B : A];
    job.product.b.at.data = data[plan->swapped ? A : B];
    return plan->parts > 1 ? multiply_in_parts(&job) : multiply_all(&job);
}

/* An empty sum is zero, which has no set bits in any dtype. */
static int run_zeros(const sd_plan *launch, char *const *data) {
    const matmul_plan *plan = (const matmul_plan *)launch->state;
    const sd_product *p = &plan->product;
    char zero[SD_MAX_ITEM] = {0};
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->batch, 0);
    for (int64_t i = 0; i < plan->batch_size; i++, sd_cursor_next(&cursor, &plan->batch)) {
        sd_block to = p->c.at;
        to.data = data[C] + cursor.offset[C];
        sd_copy_block(to, (sd_block){zero, 0, 0}, p->m, p->n, sd_item_size(p->c.dtype));
    }
    return SD_OK;
}

/* Takes the last axis off a layout. */
static void take_axis(sd_layout *layout, int64_t *size, int64_t *stride) {
    layout->ndim--;
    *size = layout->shape[layout->ndim], *stride = layout->strides[layout->ndim];
}

/* Splits the operands into one product and the batch. A vector is a row of A or a column of B. */
static void read_operands(matmul_plan *plan, const sd_request *request) {
    sd_layout of[3] = {request->operand[C], request->operand[A], request->operand[B]};
    sd_product *p = &plan->product;
    *p = (sd_product){
        1, 1, 1, {.dtype = of[A].dtype}, {.dtype = of[B].dtype}, {.dtype = of[C].dtype}};
    if (of[B].ndim > 1) {
        take_axis(&of[B], &p->n, &p->b.at.col_stride);
        take_axis(&of[C], &p->n, &p->c.at.col_stride);
    }
    take_axis(&of[B], &p->k, &p->b.at.row_stride);
    take_axis(&of[A], &p->k, &p->a.at.col_stride);
    if (of[A].ndim > 0) {
        take_axis(&of[A], &p->m, &p->a.at.row_stride);
        take_axis(&of[C], &p->m, &p->c.at.row_stride);
    }
    sd_axes_broadcast(&plan->batch, of, 3);
    sd_axes_merge(&plan->batch, 0);
}

/* Makes more rows of a batch axis along which B stays the same, if the strides allow it. */
static bool join_rows(sd_product *p, const sd_axis *axis, int a, int b) {
    if (axis->stride[b] != 0) return false;
    if (p->m == 1) p->a.at.row_stride = axis->stride[a], p->c.at.row_stride = axis->stride[C];
    else if (axis->stride[a] != p->m * p->a.at.row_stride ||
             axis->stride[C] != p->m * p->c.at.row_stride)
        return false;
    p->m *= axis->size;
    return true;
}

static void fold_batch(matmul_plan *plan) {
    sd_axes *batch = &plan->batch;
    for (int d = 0; d < batch->count; d++) {
        sd_product turned = sd_product_transposed(&plan->product);
        if (!join_rows(&plan->product, &batch->axis[d], A, B)) {
            if (!join_rows(&turned, &batch->axis[d], B, A)) continue;
            plan->product = sd_product_transposed(&turned);
        }
        batch->axis[d].size = 1;
    }
    sd_axes_merge(batch, 1);
    plan->batch_size = sd_axes_size(batch);
}

/* A small result with a long k is cut along k, for the threads' sake and for accuracy. */
static void choose_parts(matmul_plan *plan) {
    const sd_product *p = &plan->product;
    const sd_method *method = &plan->method;
    const int64_t bytes =
        sd_round_up(sd_min(p->m * p->n, PARTIAL_BYTES) * method->item, SD_CACHE_LINE);
    int64_t depth =
        sd_max(sd_max(PART_DEPTH, method->chain), 4 * sd_min(sd_max(p->m, p->n), PARTIAL_BYTES));
    int64_t parts =
        sd_min(sd_min(p->k / depth, MAX_PARTS), PARTIAL_BYTES / bytes / plan->batch_size);
    plan->part_depth = parts < 2 ? p->k : sd_round_up(sd_ceil_div(p->k, parts), method->chain);
    plan->parts = sd_ceil_div(p->k, plan->part_depth);
}

static int prepare_matmul(sd_plan *launch, const sd_request *request) {
    matmul_plan *plan = (matmul_plan *)launch->state;
    launch->run = sd_run_nothing;
    if (sd_layout_size(&request->operand[C]) == 0) return SD_OK;
    read_operands(plan, request);
    fold_batch(plan);
    launch->run = run_zeros;
    if (plan->product.k == 0) return SD_OK;

    plan->method = sd_choose_method(&plan->product, &plan->swapped);
    for (int d = 0; plan->swapped && d < plan->batch.count; d++) {
        int64_t *stride = plan->batch.axis[d].stride, of_a = stride[A];
        stride[A] = stride[B], stride[B] = of_a;
    }
    choose_parts(plan);
    launch->run = run_matmul;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_matmul_kernel) = {prepare_matmul, sizeof(matmul_plan)};
