/* Cutting a reduction into strips, leaves and parts; reduce.c says what those are. */
#include "kernels/reduce/plan.h"
#include "kernels/tuning.h"

enum {
    LEAF_BYTES = 32 << 10,
    REREAD_LEAF_BYTES = 16 << 10,
    STRIP_BYTES = 8 << 10,
    MAX_STRIP = 2048,
    MIN_DOWN_ROWS = 8,
    TASK_BYTES = 2 * GRAIN_BYTES, /* bytes that are only read go twice as fast */
    TARGET_TASKS = 128,
};

#define REDUCED_DTYPES(X) X(int8) X(int16) X(int32) X(int64) X(uint8) X(uint16) X(uint32) X(uint64) X(float32) X(float64) X(complex64) X(complex128)

#define X(name) extern const sd_reducer SD_ISA(sd_reducers_##name)[];
REDUCED_DTYPES(X)
#undef X
extern const sd_reducer SD_ISA(sd_moments_float32), SD_ISA(sd_moments_float64);
extern const sd_reducer SD_ISA(sd_wrapping_uint8)[], SD_ISA(sd_wrapping_uint16)[],
    SD_ISA(sd_wrapping_uint32)[], SD_ISA(sd_wrapping_uint64)[], SD_ISA(sd_truths)[];

static const sd_reducer *find_reducer(int reduction, int dtype) {
    if (reduction >= SD_VAR)
        return dtype == SD_float32   ? &SD_ISA(sd_moments_float32)
               : dtype == SD_float64 ? &SD_ISA(sd_moments_float64)
                                     : NULL;
#define X(name) [SD_##name] = SD_ISA(sd_reducers_##name),
    static const sd_reducer *const tables[SD_DTYPE_COUNT] = {
        [SD_boolean] = SD_ISA(sd_reducers_uint8), REDUCED_DTYPES(X)};
#undef X
#define X(bits) [SD_int##bits] = SD_ISA(sd_wrapping_uint##bits), [SD_uint##bits] = SD_ISA(sd_wrapping_uint##bits),
    static const sd_reducer *const special[SD_DTYPE_COUNT] = {[SD_boolean] = SD_ISA(sd_truths),
                                                              X(8) X(16) X(32) X(64)};
#undef X
    if (special[dtype] && special[dtype][reduction].down) return &special[dtype][reduction];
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
        /* Every leaf ends in a search for its index. */
        if (read_once && plan->finds_index && reduced_is_faster && reduced->size > elements)
            elements = SD_MAX_ACROSS_BYTES / plan->item;
        /* Outputs that interleave in memory are read together. */
        length = sd_clamp(reduced->size, 1,
                          reduced_is_faster ? elements : elements / sd_min(kept->size, enough));
        width = elements / length;
        if (read_once && length < elements) width = sd_round_up(width, SD_ROWS_AT_ONCE);
        width = sd_min(widest, width);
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
    /* Beyond the tree's levels: the spare, and room for a merge of halves to read past its end. */
    int depth = 67 - __builtin_clzll((uint64_t)plan->leaves | 1);
    plan->scratch_bytes = plan->buffer_bytes + depth * plan->partial_bytes;

    /* A part must outweigh the cost of passing its result between cores. */
    bool searches_rows = plan->finds_index && plan->across && plan->leaves == 1;
    int passes = 1 + !plan->direct + plan->has_moments + searches_rows;
    double strip_work = (double)width * (double)plan->reduced_size * plan->item * passes;
    double worthwhile = strip_work / (double)(TASK_BYTES + 16 * plan->partial_bytes);
    int64_t most = plan->in_order ? 1 : sd_min(plan->leaves, TARGET_TASKS / plan->strips);
    for (plan->parts = 1; 2 * plan->parts <= most && 2 * plan->parts <= worthwhile;)
        plan->parts *= 2;
    plan->grain = 1 + (int64_t)(TASK_BYTES /
                                (strip_work / (double)plan->parts + (double)plan->partial_bytes));
}

bool sd_takes_source(const sd_plan *base) {
    const reduce_plan *plan = (const reduce_plan *)base->state;
    if (base->run != sd_run_reduction || plan->strips * plan->parts < 2 * plan->grain) return false;
    const int item = sd_item_size(plan->in_dtype);
    const bool along_leaf = plan->leaf.whole.stride[IN] == item;
    const sd_cut *inner = along_leaf ? &plan->leaf : &plan->strip;
    const sd_cut *outer = along_leaf ? &plan->strip : &plan->leaf;
    return inner->whole.stride[IN] == item &&
           (inner->piece >= FUSED_SHORT_ROW || outer->whole.stride[IN] == inner->piece * item);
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
    base->run = is_decision ? sd_run_decision : sd_run_reduction;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_reduce_kernel) = {prepare_reduce, sizeof(reduce_plan)};
