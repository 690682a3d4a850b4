/* The matmul kernel: batches of products, cut into pieces for the threads. A fourth operand is a
 * bias, which is broadcast to the result and added before that is rounded. */
#include "kernels/gemm/boolean.h"
#include "kernels/gemm/pairs.h"
#include "kernels/gemm/thin.h"
#include "kernels/gemm/tuning.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum { C, A, B, BIAS };

typedef struct {
    sd_product product; /* its addresses are unset */
    sd_matrix bias;
    bool has_bias;
    bool swapped; /* the product was transposed, so its A is the second operand */
    sd_method method;
    sd_blocking blocking;
    bool is_boolean, is_small, is_thin, is_interleaved;
    sd_axes batch;
    int64_t batch_size;
    /* A long k is cut into parts. Their products are dense matrices, which are then added. */
    int64_t parts, part_depth, partial_bytes;
    double cycles; /* of one part of one product, roughly */
} matmul_plan;

typedef struct {
    const matmul_plan *plan;
    sd_product product;
    sd_matrix bias;
    int64_t piece_rows, piece_cols, row_pieces, col_pieces;
} matmul_job;

/* Moves the job's product to the cursor, and narrows it to one part of k. */
static sd_product part_at(const matmul_job *job, const sd_cursor *cursor, int64_t product,
                          int64_t part) {
    const matmul_plan *plan = job->plan;
    const int64_t k = part * plan->part_depth, partial = product * plan->parts + part;
    sd_product p = job->product;
    p.k = sd_min(plan->part_depth, p.k - k);
    p.a.at.data += cursor->offset[A] + k * p.a.at.col_stride;
    p.b.at.data += cursor->offset[B] + k * p.b.at.row_stride;
    p.c.at.data += plan->parts > 1 ? partial * plan->partial_bytes : cursor->offset[C];
    return p;
}

/* The bias at the cursor, in `room`. Only the first part of k has one. */
static sd_matrix *bias_at(const matmul_job *job, const sd_cursor *cursor, int64_t part,
                          sd_matrix *room) {
    if (!job->plan->has_bias || part) return NULL;
    *room = job->bias;
    room->at.data += cursor->offset[BIAS];
    return room;
}

/* Items are numbered by part, then product. Those along the batch's fastest axis go together. */
static int multiply_small(void *context, int64_t begin, int64_t end) {
    const matmul_job *job = context;
    const matmul_plan *plan = job->plan;
    const sd_axis *run = &plan->batch.axis[0];
    const int64_t c_next = plan->parts > 1 ? plan->parts * plan->partial_bytes : run->stride[C];
    const sd_spacing next = {run->stride[A], run->stride[B], c_next, run->stride[BIAS]};
    int status = SD_OK;
    for (int64_t count; begin < end && status == SD_OK; begin += count) {
        const int64_t product = begin % plan->batch_size, part = begin / plan->batch_size;
        sd_cursor cursor;
        sd_cursor_seek(&cursor, &plan->batch, product);
        count = sd_min(end - begin, run->size - cursor.index[0]);
        const sd_product first = part_at(job, &cursor, product, part);
        sd_matrix room;
        status = sd_multiply_small(&plan->method, &first, bias_at(job, &cursor, part, &room), count,
                                   next);
    }
    return status;
}

/* Items are pieces of C, numbered by product, then part of k, then columns, then rows. */
static int multiply_pieces(void *context, int64_t begin, int64_t end) {
    const matmul_job *job = context;
    const matmul_plan *plan = job->plan;
    char *scratch = sd_scratch((size_t)plan->blocking.scratch_bytes);
    if (!scratch) return SD_NO_MEMORY;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item % job->row_pieces * job->piece_rows, rest = item / job->row_pieces;
        int64_t col = rest % job->col_pieces * job->piece_cols, number = rest / job->col_pieces;
        sd_cursor cursor;
        sd_cursor_seek(&cursor, &plan->batch, number / plan->parts);
        sd_product piece = part_at(job, &cursor, number / plan->parts, number % plan->parts);
        piece.m = sd_min(job->piece_rows, piece.m - row);
        piece.n = sd_min(job->piece_cols, piece.n - col);
        piece.a = sd_matrix_at(piece.a, row, 0), piece.b = sd_matrix_at(piece.b, 0, col);
        piece.c = sd_matrix_at(piece.c, row, col);
        sd_matrix room, *bias = bias_at(job, &cursor, number % plan->parts, &room);
        if (bias) *bias = sd_matrix_at(*bias, row, col);
        (plan->is_thin ? sd_multiply_thin : sd_multiply_biased)(&plan->method, &plan->blocking,
                                                                &piece, bias, scratch);
    }
    return SD_OK;
}

/* Roughly how long the threads take if each product is cut so. A piece has its multiply-adds,
 * brings in its own rows of A and columns of B, and fights its neighbour for C's cache lines. */
static double cycles_if_cut(const matmul_job *job, int64_t products, int64_t down, int64_t across,
                            int64_t threads) {
    const matmul_plan *plan = job->plan;
    const sd_product *p = &job->product;
    const double item = plan->method.item, rows = (double)sd_ceil_div(p->m, down);
    const int64_t cols = sd_ceil_div(p->n, across);
    const double lines = (double)sd_ceil_div(cols * plan->method.item, SD_CACHE_LINE);
    double step = rows * lines * SD_CACHE_LINE / VEC_BYTES / 2;
    step += rows * item / SD_CACHE_LINE * (plan->blocking.packs_a ? PACK_CYCLES : READ_CYCLES);
    step += lines * (plan->blocking.packs_b ? PACK_CYCLES : READ_CYCLES);
    const bool c_in_rows = sd_abs(p->c.at.col_stride) <= sd_abs(p->c.at.row_stride);
    const double seams = c_in_rows ? rows * (across > 1) : (double)cols * (down > 1);
    const double rounds = (double)sd_ceil_div(products * down * across, threads);
    return rounds * (step * (double)plan->part_depth + seams * SEAM_CYCLES);
}

/* Cuts each product as little as the caches demand, and then until the threads have even shares. */
static void cut_into_pieces(matmul_job *job, int64_t products, int64_t threads) {
    const matmul_plan *plan = job->plan;
    const int64_t m = job->product.m, n = job->product.n, band = FETCH_BYTES / plan->method.item;
    int64_t down = sd_ceil_div(m, plan->blocking.max_rows);
    int64_t across = sd_ceil_div(n, plan->blocking.max_cols);
    for (int64_t count; (count = products * down * across) % threads && count < 8 * threads;) {
        const bool can_cut_rows = !plan->is_thin && down * MAX_TILE_ROWS < m,
                   can_cut_cols = across * band < n;
        if (!can_cut_rows && !can_cut_cols) break;
        const double by_rows = cycles_if_cut(job, products, down + 1, across, threads);
        const double by_cols = cycles_if_cut(job, products, down, across + 1, threads);
        if (can_cut_cols && (!can_cut_rows || by_cols < by_rows)) across++;
        else down++;
    }
    if (threads > 1 && plan->method.by_dots && sd_min(m, n) <= FEWEST_ROWS) {
        const int64_t bytes = sd_max(m, n) * plan->part_depth * plan->method.item;
        *(m > n ? &down : &across) *=
            sd_clamp(bytes / (down * across) / SWEPT_BYTES, 1, MAX_SWEPT_PIECES);
    }
    const int64_t cols = sd_ceil_div(n, across);
    job->piece_cols = sd_min(plan->blocking.max_cols, sd_round_up(cols, band / 4));
    job->piece_rows = sd_min(plan->blocking.max_rows, sd_round_up(sd_ceil_div(m, down), 4));
    job->row_pieces = sd_ceil_div(m, job->piece_rows);
    job->col_pieces = sd_ceil_div(n, job->piece_cols);
}

static int multiply_all(matmul_job *job) {
    const matmul_plan *plan = job->plan;
    const int64_t products = plan->batch_size * plan->parts;
    if (plan->is_small) {
        const int64_t grain = (int64_t)(GRAIN_CYCLES / plan->cycles);
        return sd_parallel_sweep(products, sd_max(grain, plan->is_interleaved * MIN_GROUP),
                                 multiply_small, job);
    }
    const double shares = plan->cycles * (double)products / GRAIN_CYCLES;
    const int threads = shares < sd_get_threads() ? (int)shares : sd_get_threads();
    cut_into_pieces(job, products, sd_max(threads, 1));
    const int64_t pieces = products * job->row_pieces * job->col_pieces;
    if (threads < 2) return multiply_pieces(job, 0, pieces);
    return sd_parallel_sweep(pieces, (int64_t)((double)pieces / shares), multiply_pieces, job);
}

/* `bytes` are whole vectors. */
static void add_into(char *to, const char *from, int64_t bytes, int dtype) {
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        vbits x = load_bits(to + at), y = load_bits(from + at);
        if (dtype == SD_uint64) x += y;
        else if (dtype == SD_uint32) x = (vbits)((vuint32)x + (vuint32)y);
        else if (dtype == SD_float32 || dtype == SD_complex64)
            x = (vbits)((vfloat32)x + (vfloat32)y);
        else x = (vbits)((vfloat64)x + (vfloat64)y);
        store_bits(to + at, x);
    }
}

static sd_matrix partial_at(const matmul_plan *plan, char *address) {
    const sd_method *method = &plan->method;
    return (sd_matrix){sd_dense_block(address, plan->product.n, method->item), method->dtype};
}

/* Adds the parts of each product pairwise. */
static void add_parts(const matmul_plan *plan, sd_matrix c, char *partials) {
    const int64_t bytes = plan->partial_bytes;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->batch, 0);
    for (int64_t i = 0; i < plan->batch_size; i++, partials += plan->parts * bytes) {
        for (int64_t gap = 1; gap < plan->parts; gap *= 2)
            for (int64_t part = 0; part + gap < plan->parts; part += 2 * gap)
                add_into(partials + part * bytes, partials + (part + gap) * bytes, bytes,
                         plan->method.dtype);
        sd_matrix to = c;
        to.at.data += cursor.offset[C];
        sd_move_matrix(to, partial_at(plan, partials), plan->product.m, plan->product.n);
        sd_cursor_next(&cursor, &plan->batch);
    }
}

static int multiply_in_parts(matmul_job *job) {
    const matmul_plan *plan = job->plan;
    const size_t bytes = (size_t)(plan->batch_size * plan->parts * plan->partial_bytes);
    char *partials = sd_allocate(bytes);
    if (!partials) return SD_NO_MEMORY;
    const sd_matrix c = job->product.c;
    job->product.c = partial_at(plan, partials);
    const int status = multiply_all(job);
    if (status == SD_OK) add_parts(plan, c, partials);
    sd_release(partials, bytes);
    return status;
}

static int run_matmul(const sd_plan *launch, char *const *data) {
    const matmul_plan *plan = (const matmul_plan *)launch->state;
    matmul_job job = {.plan = plan, .product = plan->product, .bias = plan->bias};
    if (plan->has_bias) job.bias.at.data = data[BIAS];
    job.product.c.at.data = data[C];
    job.product.a.at.data = data[plan->swapped ? B : A];
    job.product.b.at.data = data[plan->swapped ? A : B];
    if (plan->is_boolean) return sd_multiply_boolean(&job.product, &plan->batch);
    return plan->parts > 1 ? multiply_in_parts(&job) : multiply_all(&job);
}

/* An empty sum is zero, which has no set bits in any dtype. */
static int run_empty_sums(const sd_plan *launch, char *const *data) {
    const matmul_plan *plan = (const matmul_plan *)launch->state;
    const sd_product *p = &plan->product;
    char zero[SD_MAX_ITEM] = {0};
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->batch, 0);
    for (int64_t i = 0; i < plan->batch_size; i++, sd_cursor_next(&cursor, &plan->batch)) {
        sd_matrix to = p->c, from = {{zero, 0, 0}, to.dtype};
        to.at.data = data[C] + cursor.offset[C];
        if (plan->has_bias) from = plan->bias, from.at.data = data[BIAS] + cursor.offset[BIAS];
        sd_move_matrix(to, from, p->m, p->n);
    }
    return SD_OK;
}

/* Takes the last axis off a layout. */
static void take_axis(sd_layout *layout, int64_t *size, int64_t *stride) {
    layout->ndim--;
    *size = layout->shape[layout->ndim], *stride = layout->strides[layout->ndim];
}

/* The same for a layout that is broadcast, of which only the stride matters. */
static int64_t take_stride(sd_layout *layout) {
    int64_t size = 1, stride;
    if (layout->ndim) take_axis(layout, &size, &stride);
    return size == 1 ? 0 : stride;
}

/* Splits the operands into one product and the batch. A vector is a row of A or a column of B. */
static void read_operands(matmul_plan *plan, const sd_request *request) {
    sd_layout of[4] = {request->operand[C], request->operand[A], request->operand[B]};
    plan->has_bias = request->count > BIAS;
    if (plan->has_bias) of[BIAS] = request->operand[BIAS];
    plan->bias = (sd_matrix){.dtype = of[BIAS].dtype};
    sd_product *p = &plan->product;
    *p = (sd_product){
        1, 1, 1, {.dtype = of[A].dtype}, {.dtype = of[B].dtype}, {.dtype = of[C].dtype}};
    if (of[B].ndim > 1) {
        take_axis(&of[B], &p->n, &p->b.at.col_stride);
        take_axis(&of[C], &p->n, &p->c.at.col_stride);
        plan->bias.at.col_stride = take_stride(&of[BIAS]);
    }
    take_axis(&of[B], &p->k, &p->b.at.row_stride);
    take_axis(&of[A], &p->k, &p->a.at.col_stride);
    if (of[A].ndim > 0) {
        take_axis(&of[A], &p->m, &p->a.at.row_stride);
        take_axis(&of[C], &p->m, &p->c.at.row_stride);
        plan->bias.at.row_stride = take_stride(&of[BIAS]);
    }
    sd_axes_broadcast(&plan->batch, of, request->count);
    sd_axes_merge(&plan->batch, 0);
}

/* Makes more rows of a batch axis along which B stays the same, if the strides allow it. */
static bool join_rows(sd_product *p, int64_t *bias_stride, const sd_axis *axis, int a, int b) {
    if (axis->stride[b] != 0) return false;
    if (p->m == 1) {
        p->a.at.row_stride = axis->stride[a], p->c.at.row_stride = axis->stride[C];
        *bias_stride = axis->stride[BIAS];
    } else if (axis->stride[a] != p->m * p->a.at.row_stride ||
               axis->stride[C] != p->m * p->c.at.row_stride ||
               axis->stride[BIAS] != p->m * *bias_stride) {
        return false;
    }
    p->m *= axis->size;
    return true;
}

static void fold_batch(matmul_plan *plan) {
    sd_axes *batch = &plan->batch;
    for (int d = 0; d < batch->count; d++) {
        sd_product turned = sd_product_transposed(&plan->product);
        if (!join_rows(&plan->product, &plan->bias.at.row_stride, &batch->axis[d], A, B)) {
            if (!join_rows(&turned, &plan->bias.at.col_stride, &batch->axis[d], B, A)) continue;
            plan->product = sd_product_transposed(&turned);
        }
        batch->axis[d].size = 1;
    }
    sd_axes_merge(batch, 1);
    plan->batch_size = sd_axes_size(batch);
}

static bool is_nearer(int64_t stride, int64_t other) {
    return stride && sd_abs(stride) < sd_abs(other);
}

/* Dot products of columns share their cache lines. With short chains they count as small, and so
 * are taken in groups. */
static void shorten_if_interleaved(matmul_plan *plan) {
    const sd_product *p = &plan->product;
    const int64_t *next = plan->batch.axis[0].stride;
    plan->is_interleaved = p->m * p->n == 1 && (is_nearer(next[A], p->a.at.col_stride) ||
                                                is_nearer(next[B], p->b.at.row_stride));
    if (plan->is_interleaved) plan->method.chain = INTERLEAVED_CHAIN;
}

/* A small result with a long k is cut along k, for the threads' sake and for accuracy. So is a
 * streamed B, of which each thread then reads one unbroken range. */
static void choose_parts(matmul_plan *plan) {
    const sd_product *p = &plan->product;
    const sd_method *method = &plan->method;
    plan->parts = 1, plan->part_depth = p->k;
    if (p->m * p->n > PARTIAL_BYTES / method->item) return;
    plan->partial_bytes = sd_round_up(p->m * p->n * method->item, SD_CACHE_LINE);
    int64_t depth =
        method->streams ? STREAMED_PART_DEPTH * p->m : sd_max(PART_DEPTH, 4 * sd_max(p->m, p->n));
    if (plan->is_thin) depth = sd_max(depth, THIN_PART_DEPTH);
    depth = sd_max(depth, PART_WORK / (p->m * p->n));
    const int64_t room = PARTIAL_BYTES / plan->partial_bytes / plan->batch_size;
    const int64_t most = sd_min(p->k / depth, sd_min(room, MAX_PARTS));
    while (2 * plan->parts <= most) plan->parts *= 2;
    if (plan->parts == 1) return;
    plan->part_depth = sd_round_up(sd_ceil_div(p->k, plan->parts), DOT_BYTES / method->item);
    plan->parts = sd_ceil_div(p->k, plan->part_depth);
}

/* From the multiply-adds and the memory traffic. */
static double cycles_of(const sd_method *method, const sd_product *p) {
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double vectors = m * n * k * method->parts * method->item / VEC_BYTES;
    return vectors / 2 + (m * k + k * n + m * n) * method->item / 24 + 10;
}

/* The method, and with it which way round the product is computed. */
static void choose_way(matmul_plan *plan) {
    sd_product *p = &plan->product;
    plan->is_boolean = !plan->has_bias && sd_choose_boolean(p, &plan->swapped);
    if (!plan->is_boolean) {
        plan->is_thin = sd_choose_thin(&plan->method, p, &plan->swapped);
        if (!plan->is_thin) plan->method = sd_choose_method(p, &plan->swapped);
    }
    if (!plan->swapped) return;
    plan->bias = sd_matrix_transposed(plan->bias);
    for (int d = 0; d < plan->batch.count; d++) {
        int64_t *stride = plan->batch.axis[d].stride, of_a = stride[A];
        stride[A] = stride[B], stride[B] = of_a;
    }
}

static int prepare_matmul(sd_plan *launch, const sd_request *request) {
    matmul_plan *plan = (matmul_plan *)launch->state;
    launch->run = sd_run_nothing;
    if (sd_layout_size(&request->operand[C]) == 0) return SD_OK;
    read_operands(plan, request);
    fold_batch(plan);
    launch->run = run_empty_sums;
    if (plan->product.k == 0) return SD_OK;

    launch->run = run_matmul;
    choose_way(plan);
    if (plan->is_boolean) return SD_OK;
    shorten_if_interleaved(plan);
    choose_parts(plan);
    sd_product part = plan->product;
    part.k = plan->part_depth;
    if (plan->parts > 1) part.c = partial_at(plan, NULL);
    plan->is_small = !plan->is_thin && sd_is_small(&plan->method, &part);
    if (!plan->is_small) sd_prefer_pairs(&plan->method, &part);
    plan->blocking =
        (plan->is_thin ? sd_choose_thin_blocking : sd_choose_blocking)(&plan->method, &part);
    plan->cycles = cycles_of(&plan->method, &part);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_matmul_kernel) = {prepare_matmul, sizeof(matmul_plan)};
