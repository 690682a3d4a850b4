/* The reduction engine.
 *
 * Operands: the output and the input. Parameters: an sd_reduction, the dtype to work in, a bit for
 * each reduced axis of the input, and for variances the bits of the double to take off the count.
 * The output has the other axes; it may keep the reduced ones with size 1.
 *
 * Outputs are cut into strips, and a strip's inputs into leaves: two-dimensional blocks that a
 * reducer takes in one call. Leaves merge pairwise, which keeps long sums accurate along every
 * axis. To give threads work when strips are few, a strip's leaves are split into parts. Layouts
 * alone decide all of these cuts. */
#include <stdatomic.h>

#include "kernels/reduce/plan.h"
#include "kernels/unzip.h"
#include "runtime/buffers.h"
#include "runtime/convert.h"
#include "runtime/threads.h"

typedef struct {
    const reduce_plan *plan;
    char *out, *in;
    char *part_results;      /* strips * parts partials, if parts > 1 */
    atomic_bool decided;     /* for `any` and `all` of everything: a leaf has settled the answer */
    const sd_source *source; /* if there is one, `in` only serves to count offsets from */
} reduce_job;

/* One strip, on its way through its leaves. */
typedef struct {
    const reduce_plan *plan;
    char *in, *buffer, *spare; /* a leaf and a partial */
    int64_t width;
    const reduce_job *job;
    char *produced; /* the source's scratch, and after it a leaf */
    sd_cursor leaf;
} strip_walk;

static sd_partial partial_at(const reduce_plan *plan, char *memory) {
    char *second = memory + plan->values_bytes;
    return (sd_partial){
        memory, {(int64_t *)second}, second + plan->values_bytes * plan->has_moments, 0};
}

/* A part's result keeps its count in its last bytes. */
static int64_t *count_at(const reduce_plan *plan, char *memory) {
    return (int64_t *)(memory + plan->partial_bytes) - 1;
}

static void merge(const reduce_plan *plan, sd_partial *into, const sd_partial *other,
                  int64_t width) {
    plan->reducer->merge(into, other, width);
    into->count += other->count;
}

static void map_indices(int64_t *indices, int64_t width, int64_t step, int64_t first) {
    if (step != 1)
        for (int64_t i = 0; i < width; i++) indices[i] *= step;
    if (first != 0)
        for (int64_t i = 0; i < width; i++) indices[i] += first;
}

/* `down` for dense rows that would not fill the vectors: `fold` of them count as one, and then the
 * halves of the wide result merge. */
static void reduce_folded(const strip_walk *walk, sd_partial *to, const char *from, int64_t rows) {
    const reduce_plan *plan = walk->plan;
    const int64_t width = walk->width, fold = plan->fold, stride = width * plan->item;
    to->count = rows / fold;
    plan->reducer->down(to, from, fold * stride, to->count, fold * width);
    if (plan->finds_index)
        for (int64_t i = 0; i < fold * width; i++)
            to->indices[i] = (to->indices[i] << __builtin_ctzll((uint64_t)fold)) + plan->row_of[i];
    for (int64_t half = fold * width / 2; half >= width; half /= 2) {
        sd_partial upper = *to;
        upper.values += half * plan->item, upper.offsets += half * plan->item;
        upper.pivots += half * (plan->finds_index ? 8 : plan->item);
        merge(plan, to, &upper, half);
    }
    if (to->count == rows) return;
    sd_partial rest = partial_at(plan, walk->spare);
    rest.count = rows - to->count;
    plan->reducer->down(&rest, from + to->count * stride, stride, rest.count, width);
    if (plan->finds_index) map_indices(rest.indices, width, 1, to->count);
    merge(plan, to, &rest, width);
}

/* Computes the block that would lie at `from`. */
SD_NOINLINE sd_block produce_leaf(const strip_walk *walk, sd_block from, int64_t rows,
                                  int64_t cols) {
    const sd_source *source = walk->job->source;
    const int item = sd_item_size(walk->plan->in_dtype);
    if (from.col_stride != item)
        return sd_block_transposed(produce_leaf(walk, sd_block_transposed(from), cols, rows));
    const sd_block to = sd_dense_block(walk->produced + source->scratch_bytes, cols, item);
    if (sd_block_is_dense(from, rows, cols, item)) cols *= rows, rows = 1;
    for (int64_t r = 0; r < rows; r++)
        source->produce(source->context, walk->produced, sd_block_at(to, r, 0).data,
                        (sd_block_at(from, r, 0).data - walk->job->in) / item, cols);
    return to;
}

static void reduce_leaf(strip_walk *walk, sd_partial *to) {
    const reduce_plan *plan = walk->plan;
    int64_t length = sd_piece_at(&plan->leaf, &walk->leaf);
    int64_t rows = plan->across ? walk->width : length, cols = plan->across ? length : walk->width;
    sd_block from = {walk->in + walk->leaf.offset[IN], plan->strip.whole.stride[IN],
                     plan->leaf.whole.stride[IN]};
    if (!plan->across) from = sd_block_transposed(from);
    if (walk->produced) from = produce_leaf(walk, from, rows, cols);
    if (!plan->direct)
        from = sd_stage_block(walk->buffer, plan->work_dtype, from, plan->in_dtype, rows, cols);
    if (plan->fold > 1 && length >= plan->fold) {
        reduce_folded(walk, to, from.data, rows);
    } else {
        (plan->across ? plan->reducer->across : plan->reducer->down)(to, from.data, from.row_stride,
                                                                     rows, cols);
        to->count += length;
    }
    if (plan->finds_index)
        map_indices(to->indices, walk->width, plan->leaf.whole.stride[INDEX],
                    walk->leaf.offset[INDEX]);
    sd_cursor_next(&walk->leaf, &plan->reduced);
}

/* Reduces the next `count` leaves into the empty partial `to`, using the memory after it. */
static void reduce_leaves(strip_walk *walk, int64_t count, sd_partial *to) {
    const reduce_plan *plan = walk->plan;
    if (count == 1 || plan->in_order) {
        while (count--) reduce_leaf(walk, to);
        return;
    }
    sd_partial other = partial_at(plan, to->values + plan->partial_bytes);
    reduce_leaves(walk, count - count / 2, to);
    reduce_leaves(walk, count / 2, &other);
    merge(plan, to, &other, walk->width);
}

static void divide(const reduce_plan *plan, char *values, int64_t width) {
    const int64_t count = width * (sd_is_complex(plan->work_dtype) ? 2 : 1);
    const double divisor = plan->divisor;
    const bool root = plan->reduction == SD_STD;
    if (plan->work_dtype == SD_float32 || plan->work_dtype == SD_complex64) {
        sd_float32 *singles = (sd_float32 *)values;
        if ((float)divisor == divisor) /* the same quotient, sooner */
            for (int64_t i = 0; i < count; i++) singles[i] /= (float)divisor;
        else
            for (int64_t i = 0; i < count; i++) singles[i] = (float)(singles[i] / divisor);
        for (int64_t i = 0; root && i < count; i++) singles[i] = __builtin_sqrtf(singles[i]);
    } else {
        sd_float64 *doubles = (sd_float64 *)values;
        for (int64_t i = 0; i < count; i++) doubles[i] /= divisor;
        for (int64_t i = 0; root && i < count; i++) doubles[i] = __builtin_sqrt(doubles[i]);
    }
}

static void finish_strip(const reduce_job *job, const sd_cursor *strip, char *memory) {
    const reduce_plan *plan = job->plan;
    int64_t width = sd_piece_at(&plan->strip, strip);
    sd_partial result = partial_at(plan, memory);
    if (plan->reduction == SD_MEAN || plan->has_moments) divide(plan, result.values, width);
    int dtype = plan->finds_index ? SD_int64 : plan->work_dtype;
    void *from = plan->finds_index ? (void *)result.indices : result.values;
    sd_block to = {job->out + strip->offset[OUT], 0, plan->strip.whole.stride[OUT]};
    sd_convert_block(to, plan->out_dtype, sd_dense_block(from, width, sd_item_size(dtype)), dtype,
                     1, width);
}

static int64_t first_leaf(const reduce_plan *plan, int64_t part) {
    return plan->leaves / plan->parts * part + sd_min(part, plan->leaves % plan->parts);
}

/* Task number = part * strips + strip, so that a thread's tasks are neighbours in memory. */
static int reduce_tasks(void *context, int64_t begin, int64_t end) {
    const reduce_job *job = context;
    const reduce_plan *plan = job->plan;
    const sd_source *source = job->source;
    const int64_t leaf_bytes = plan->strip.piece * plan->leaf.piece * sd_item_size(plan->in_dtype);
    const int64_t more = source ? source->scratch_bytes + leaf_bytes : 0;
    char *scratch = sd_scratch((size_t)(plan->scratch_bytes + more));
    if (!scratch) return SD_NO_MEMORY;
    char *produced = source ? scratch + plan->scratch_bytes : NULL;
    if (source) source->set_up(source->context, produced);
    char *spare = scratch + plan->buffer_bytes, *stack = spare + plan->partial_bytes;
    sd_cursor strip;
    sd_cursor_seek(&strip, &plan->kept, begin % plan->strips);
    for (int64_t task = begin; task < end; task++, sd_cursor_next(&strip, &plan->kept)) {
        int64_t part = task / plan->strips, first = first_leaf(plan, part);
        strip_walk walk;
        walk.plan = plan, walk.in = job->in + strip.offset[IN], walk.buffer = scratch;
        walk.spare = spare, walk.job = job, walk.produced = produced;
        walk.width = sd_piece_at(&plan->strip, &strip);
        sd_partial result = partial_at(plan, stack);
        if (plan->leaves == 0) { /* a block of no rows gives the identity */
            plan->reducer->down(&result, walk.in, 0, 0, walk.width);
            if (plan->work_dtype == SD_boolean) /* whose true is 1, not uint8's highest */
                memset(result.values, plan->reduction == SD_MIN, (size_t)walk.width);
        } else {
            sd_cursor_seek(&walk.leaf, &plan->reduced, first);
            reduce_leaves(&walk, first_leaf(plan, part + 1) - first, &result);
        }
        if (plan->parts == 1) {
            finish_strip(job, &strip, stack);
            continue;
        }
        *count_at(plan, stack) = result.count;
        memcpy(job->part_results + task * plan->partial_bytes, stack, (size_t)plan->partial_bytes);
    }
    return SD_OK;
}

static void merge_parts(const reduce_job *job) {
    const reduce_plan *plan = job->plan;
    const int64_t next_part = plan->strips * plan->partial_bytes;
    sd_cursor strip;
    sd_cursor_seek(&strip, &plan->kept, 0);
    for (int64_t s = 0; s < plan->strips; s++, sd_cursor_next(&strip, &plan->kept)) {
        char *first = job->part_results + s * plan->partial_bytes;
        for (int64_t gap = 1; gap < plan->parts; gap *= 2)
            for (int64_t part = 0; part + gap < plan->parts; part += 2 * gap) {
                char *held = first + part * next_part, *offered = held + gap * next_part;
                sd_partial into = partial_at(plan, held), other = partial_at(plan, offered);
                into.count = *count_at(plan, held), other.count = *count_at(plan, offered);
                merge(plan, &into, &other, sd_piece_at(&plan->strip, &strip));
                *count_at(plan, held) = into.count;
            }
        finish_strip(job, &strip, first);
    }
}

SD_INLINE int reduce(const sd_plan *base, char *out, char *in, const sd_source *source) {
    const reduce_plan *plan = (const reduce_plan *)base->state;
    reduce_job job = {plan, out + plan->origin[OUT], in + plan->origin[IN], NULL, false, source};
    int64_t tasks = plan->strips * plan->parts;
    if (plan->parts == 1) return sd_parallel_sweep(tasks, plan->grain, reduce_tasks, &job);
    size_t bytes = (size_t)(tasks * plan->partial_bytes);
    if (!(job.part_results = sd_allocate(bytes))) return SD_NO_MEMORY;
    int status = sd_parallel_sweep(tasks, plan->grain, reduce_tasks, &job);
    if (status == SD_OK) merge_parts(&job);
    sd_release(job.part_results, bytes);
    return status;
}

int sd_run_reduction(const sd_plan *base, char *const *data) {
    return reduce(base, data[OUT], data[IN], NULL);
}

int sd_reduce_from(const sd_plan *base, char *out, const sd_source *source) {
    return reduce(base, out, out, source);
}

static int decide_by_leaves(void *context, int64_t begin, int64_t end) {
    reduce_job *job = context;
    const reduce_plan *plan = job->plan;
    strip_walk walk = {.plan = plan, .in = job->in, .width = 1};
    if (!(walk.buffer = sd_scratch((size_t)plan->scratch_bytes))) return SD_NO_MEMORY;
    sd_cursor_seek(&walk.leaf, &plan->reduced, begin);
    for (int64_t leaf = begin; leaf < end && !job->decided; leaf++) {
        sd_partial result = partial_at(plan, walk.buffer + plan->buffer_bytes);
        reduce_leaf(&walk, &result);
        if ((result.values[0] != 0) == (plan->reduction == SD_MAX)) job->decided = true;
    }
    return SD_OK;
}

int sd_run_decision(const sd_plan *base, char *const *data) {
    const reduce_plan *plan = (const reduce_plan *)base->state;
    reduce_job job = {plan, data[OUT], data[IN] + plan->origin[IN], NULL, false, NULL};
    int status = decide_by_leaves(&job, 0, 1);
    if (status == SD_OK && !job.decided)
        status = sd_parallel_for(plan->leaves, plan->leaves / plan->parts, decide_by_leaves, &job);
    if (status == SD_OK) *job.out = job.decided == (plan->reduction == SD_MAX);
    return status;
}
