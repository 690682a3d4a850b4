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

#include "kernels/reduce/reducer.h"
#include "kernels/tuning.h"
#include "kernels/unzip.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/convert.h"
#include "runtime/threads.h"

enum {
    LEAF_BYTES = SD_MAX_ACROSS_BYTES,
    REREAD_LEAF_BYTES = 16 << 10,
    STRIP_BYTES = 8 << 10,
    MAX_STRIP = 2048,
    MIN_DOWN_ROWS = 8,
    TASK_BYTES = 2 * GRAIN_BYTES, /* bytes that are only read go twice as fast */
    TARGET_TASKS = 128,
    FOLD_BYTES = 512, /* dense rows under half of this are read several as one */
};

/* The two strides of an axis. Along reduced axes the output stands still, so its place holds the
 * step of the flat index that argmax reports. */
enum { OUT = 0, INDEX = 0, IN = 1 };

typedef struct {
    const sd_reducer *reducer;
    int reduction, in_dtype, work_dtype, out_dtype, item;
    bool across, direct, finds_index, has_moments, in_order;
    double divisor; /* of a mean or a variance */
    int64_t origin[2], strips, leaves, parts, grain, reduced_size;
    int64_t fold; /* the rows to read as one, a power of two */
    int64_t values_bytes, partial_bytes, buffer_bytes, scratch_bytes;
    sd_cut strip, leaf;
    sd_axes kept, reduced;
    uint16_t row_of[2 * FOLD_BYTES]; /* for each element of a folded row */
} reduce_plan;

typedef struct {
    const reduce_plan *plan;
    char *out, *in;
    char *part_results;  /* strips * parts partials, if parts > 1 */
    atomic_bool decided; /* for `any` and `all` of everything: a leaf has settled the answer */
} reduce_job;

/* One strip, on its way through its leaves. */
typedef struct {
    const reduce_plan *plan;
    char *in, *buffer, *spare; /* a leaf and a partial */
    int64_t width;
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

static void reduce_leaf(strip_walk *walk, sd_partial *to) {
    const reduce_plan *plan = walk->plan;
    int64_t length = sd_piece_at(&plan->leaf, &walk->leaf);
    int64_t rows = plan->across ? walk->width : length, cols = plan->across ? length : walk->width;
    sd_block from = {walk->in + walk->leaf.offset[IN], plan->strip.whole.stride[IN],
                     plan->leaf.whole.stride[IN]};
    if (!plan->across) from = sd_block_transposed(from);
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
    char *scratch = sd_scratch((size_t)plan->scratch_bytes);
    if (!scratch) return SD_NO_MEMORY;
    char *spare = scratch + plan->buffer_bytes, *stack = spare + plan->partial_bytes;
    sd_cursor strip;
    sd_cursor_seek(&strip, &plan->kept, begin % plan->strips);
    for (int64_t task = begin; task < end; task++, sd_cursor_next(&strip, &plan->kept)) {
        int64_t part = task / plan->strips, first = first_leaf(plan, part);
        strip_walk walk;
        walk.plan = plan, walk.in = job->in + strip.offset[IN], walk.buffer = scratch;
        walk.spare = spare;
        walk.width = sd_piece_at(&plan->strip, &strip);
        sd_partial result = partial_at(plan, stack);
        if (plan->leaves == 0) { /* a block of no rows gives the identity */
            plan->reducer->down(&result, walk.in, 0, 0, walk.width);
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

static int run_reduce(const sd_plan *base, char *const *data) {
    const reduce_plan *plan = (const reduce_plan *)base->state;
    reduce_job job = {plan, data[OUT] + plan->origin[OUT], data[IN] + plan->origin[IN], NULL,
                      false};
    int64_t tasks = plan->strips * plan->parts;
    if (plan->parts == 1) return sd_parallel_for(tasks, plan->grain, reduce_tasks, &job);
    size_t bytes = (size_t)(tasks * plan->partial_bytes);
    if (!(job.part_results = sd_allocate(bytes))) return SD_NO_MEMORY;
    int status = sd_parallel_for(tasks, plan->grain, reduce_tasks, &job);
    if (status == SD_OK) merge_parts(&job);
    sd_release(job.part_results, bytes);
    return status;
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

/* A single truth value, which the first leaf often settles. */
static int run_decision(const sd_plan *base, char *const *data) {
    const reduce_plan *plan = (const reduce_plan *)base->state;
    reduce_job job = {plan, data[OUT], data[IN] + plan->origin[IN], NULL, false};
    int status = decide_by_leaves(&job, 0, 1);
    if (status == SD_OK && !job.decided)
        status = sd_parallel_for(plan->leaves, plan->leaves / plan->parts, decide_by_leaves, &job);
    if (status == SD_OK) *job.out = job.decided == (plan->reduction == SD_MAX);
    return status;
}

#define REDUCED_DTYPES(X) X(int8) X(int16) X(int32) X(int64) X(uint8) X(uint16) X(uint32) X(uint64) X(float32) X(float64) X(complex64) X(complex128)

#define X(name) extern const sd_reducer SD_ISA(sd_reducers_##name)[];
REDUCED_DTYPES(X)
#undef X
extern const sd_reducer SD_ISA(sd_moments_float32), SD_ISA(sd_moments_float64);

static const sd_reducer *find_reducer(int reduction, int dtype) {
    if (reduction >= SD_VAR)
        return dtype == SD_float32   ? &SD_ISA(sd_moments_float32)
               : dtype == SD_float64 ? &SD_ISA(sd_moments_float64)
                                     : NULL;
#define X(name) [SD_##name] = SD_ISA(sd_reducers_##name),
    static const sd_reducer *const tables[SD_DTYPE_COUNT] = {
        [SD_boolean] = SD_ISA(sd_reducers_uint8), REDUCED_DTYPES(X)};
#undef X
    return tables[dtype] && tables[dtype][reduction].down ? &tables[dtype][reduction] : NULL;
}

static void split_axes(reduce_plan *plan, const sd_layout *out, const sd_layout *in,
                       int64_t reduced_bits) {
    plan->kept.operands = plan->reduced.operands = 2;
    plan->reduced_size = 1;
    for (int d = in->ndim - 1, own = out->ndim - 1; d >= 0; d--) {
        bool reduced = reduced_bits >> d & 1;
        sd_axis axis = {.size = in->shape[d], .stride[IN] = in->strides[d]};
        axis.stride[OUT] = reduced ? plan->finds_index * plan->reduced_size : out->strides[own];
        if (!reduced || out->ndim == in->ndim) own--;
        if (reduced) plan->reduced_size *= axis.size;
        /* Read forwards, unless the order matters. */
        if (axis.stride[IN] < 0 && !(reduced && (plan->finds_index || plan->in_order)))
            for (int i = 0; i < 2; i++) {
                plan->origin[i] += (axis.size - 1) * axis.stride[i];
                axis.stride[i] = -axis.stride[i];
            }
        sd_axes *group = reduced ? &plan->reduced : &plan->kept;
        group->axis[group->count++] = axis;
    }
}

/* Sorts and merges the axes, and picks the one to cut: the fastest, unless it is short. */
static int main_axis(sd_axes *axes) {
    sd_axes_sort(axes, IN);
    sd_axes_merge(axes, 1);
    return axes->axis[0].size >= SHORT_AXIS ? 0 : sd_axes_longest(axes, 0);
}

/* Sets `fold`, if the leaves are dense blocks of short rows and long enough to gain by it. */
static void choose_fold(reduce_plan *plan, const sd_axis *kept, const sd_axis *reduced) {
    const int64_t row_bytes = kept->size * plan->item;
    plan->fold = 1;
    if (plan->in_order || kept->size < 2 || row_bytes >= FOLD_BYTES / 2 || kept->stride[IN] == 0 ||
        reduced->stride[IN] != kept->size * kept->stride[IN] ||
        reduced->size * row_bytes < 8 * FOLD_BYTES)
        return;
    while (plan->fold * row_bytes < FOLD_BYTES) plan->fold *= 2;
    for (int i = 0; plan->finds_index && i < plan->fold * kept->size; i++)
        plan->row_of[i] = (uint16_t)(i / (int)kept->size);
}

static void cut_leaves(reduce_plan *plan) {
    int kept_axis = main_axis(&plan->kept), reduced_axis = main_axis(&plan->reduced);
    if (plan->in_order) reduced_axis = 0;
    choose_fold(plan, &plan->kept.axis[0], &plan->reduced.axis[reduced_axis]);
    if (plan->fold > 1) kept_axis = 0;
    const sd_axis *kept = &plan->kept.axis[kept_axis], *reduced = &plan->reduced.axis[reduced_axis];
    const int64_t enough = sd_max(SHORT_AXIS, 32 / plan->item);
    bool reduced_is_faster =
        (uint64_t)sd_abs(reduced->stride[IN]) - 1 < (uint64_t)kept->stride[IN] - 1;
    plan->across = sd_min(kept->size, reduced->size) < enough ? reduced->size >= kept->size
                                                              : reduced_is_faster;
    plan->across &= plan->fold == 1;
    plan->direct = plan->in_dtype == plan->work_dtype &&
                   (plan->across ? reduced : kept)->stride[IN] == plan->item;

    bool read_once = plan->direct && !plan->has_moments;
    int64_t elements = (read_once ? LEAF_BYTES : REREAD_LEAF_BYTES) / plan->item;
    int64_t widest = sd_min(kept->size, sd_min(MAX_STRIP, STRIP_BYTES / plan->item)), width, length;
    if (plan->fold > 1) {
        width = kept->size;
        length = plan->fold * (plan->direct ? SD_MAX_DOWN_ROWS : SD_MAX_DOWN_ROWS / 2);
    } else if (plan->across) {
        /* Outputs that interleave in memory are read together. */
        length = sd_clamp(reduced->size, 1,
                          reduced_is_faster ? elements : elements / sd_min(kept->size, enough));
        width = sd_min(widest, elements / length);
    } else {
        /* The dearer a merge, the more rows it takes to pay for it. */
        int64_t fewest = MIN_DOWN_ROWS * (plan->finds_index ? 4 : plan->has_moments ? 2 : 1);
        length = sd_clamp(elements / widest, fewest, SD_MAX_DOWN_ROWS);
        length = sd_clamp(reduced->size, 1, reduced_is_faster ? SD_MAX_DOWN_ROWS : length);
        width = plan->direct ? widest : sd_min(widest, elements / length / SHORT_AXIS * SHORT_AXIS);
    }
    plan->strip = sd_axes_cut(&plan->kept, kept_axis, width);
    plan->leaf = sd_axes_cut(&plan->reduced, reduced_axis, length);
    plan->strips = sd_axes_size(&plan->kept);
    plan->leaves = sd_axes_size(&plan->reduced);
}

static void size_work(reduce_plan *plan) {
    int64_t width = plan->strip.piece;
    int64_t padded = sd_round_up(width * plan->fold, SD_CACHE_LINE / plan->item);
    plan->values_bytes = padded * plan->item;
    plan->partial_bytes = plan->values_bytes * (plan->has_moments ? 3 : 1) +
                          plan->finds_index * sd_round_up(padded * 8, SD_CACHE_LINE) +
                          SD_CACHE_LINE;
    plan->buffer_bytes =
        plan->direct ? 0 : sd_round_up(width * plan->leaf.piece * plan->item, SD_CACHE_LINE);
    int depth = 66 - __builtin_clzll((uint64_t)plan->leaves | 1);
    plan->scratch_bytes = plan->buffer_bytes + depth * plan->partial_bytes;

    /* A part must outweigh the cost of passing its result between cores. */
    int passes = 1 + !plan->direct + plan->has_moments;
    double strip_work = (double)width * (double)plan->reduced_size * plan->item * passes;
    double worthwhile = strip_work / (double)(TASK_BYTES + 16 * plan->partial_bytes);
    int64_t most = plan->in_order ? 1 : sd_min(plan->leaves, TARGET_TASKS / plan->strips);
    for (plan->parts = 1; 2 * plan->parts <= most && 2 * plan->parts <= worthwhile;)
        plan->parts *= 2;
    plan->grain = 1 + (int64_t)(TASK_BYTES /
                                (strip_work / (double)plan->parts + (double)plan->partial_bytes));
}

static int prepare_reduce(sd_plan *base, const sd_request *request) {
    reduce_plan *plan = (reduce_plan *)base->state;
    const sd_layout *out = &request->operand[OUT], *in = &request->operand[IN];
    plan->reduction = (int)request->params[0];
    plan->work_dtype = (int)request->params[1];
    plan->in_dtype = in->dtype;
    plan->out_dtype = out->dtype;
    plan->item = sd_item_size(plan->work_dtype);
    plan->finds_index = plan->reduction == SD_ARGMAX || plan->reduction == SD_ARGMIN;
    if (!(plan->reducer = find_reducer(plan->reduction, plan->work_dtype))) return SD_UNSUPPORTED;
    plan->has_moments = plan->reduction >= SD_VAR;
    plan->in_order = !plan->reducer->merge;
    base->run = sd_run_nothing;
    if (sd_layout_size(out) == 0) return SD_OK;

    split_axes(plan, out, in, request->params[2]);
    if (plan->finds_index && plan->reduced_size == 0) return SD_UNSUPPORTED;
    double correction = plan->has_moments ? ((const sd_float64 *)request->params)[3] : 0;
    plan->divisor = (double)plan->reduced_size - correction;
    if (plan->divisor < 0 || plan->reduced_size == 0) plan->divisor = 0;
    cut_leaves(plan);
    size_work(plan);
    bool is_decision = plan->work_dtype == SD_boolean && plan->out_dtype == SD_boolean &&
                       sd_layout_size(out) == 1 && plan->leaves > 2;
    base->run = is_decision ? run_decision : run_reduce;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_reduce_kernel) = {prepare_reduce, sizeof(reduce_plan)};
