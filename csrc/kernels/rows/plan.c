/* Plans the kernels on rows. The first parameter of each has a bit for every axis of a row. */
#include "kernels/rows/plan.h"

#include "kernels/tuning.h"

enum {
    SHORT_ROW = 24,             /* a shorter one is turned to lie across the lanes */
    ENOUGH_LANES = 8,           /* rows that make it worth giving each a lane */
    ROW_TILE_BYTES = 12 << 10,  /* of one operand, so that a tile stays in L1 */
    RESIDENT_BYTES = 256 << 10, /* a tile up to this size is staged once for all its sweeps */
    SPAN_BYTES = 32 << 10,      /* and a larger one in parts of this size, for each sweep */
    TERMS_ALONG = 128,          /* that a lane adds before its rounding error is carried */
    TERMS_ACROSS = 32,          /* the same; each of these is also a stream to read */
    SUM_BYTES = VEC_BYTES < 32 ? VEC_BYTES : SD_CACHE_LINE, /* of lanes; see TEAM in visit.h */
    PART_UNIT = 32, /* spans and pieces are multiples of it, so that they share no vector */
    PIECE_ELEMENTS = 8 << 10,   /* the least work for a thread within one sweep */
    FEW_TILES = 8,              /* fewer tiles do not keep threads busy by themselves */
    MAX_GROUPS = 64,            /* bounds the memory of totals, */
    MAX_GROUPED_ROW = 32 << 10, /*   as does this */
};

typedef struct {
    rows_plan *plan;
    const sd_request *request;
    sd_axes axes; /* all of them, in the order of the shape */
    int work;     /* the dtype */
} draft;

static bool is_row_axis(const draft *d, int axis) { return d->request->params[0] >> axis & 1; }

static bool has_axis(const draft *d, int slot, int axis) {
    if (slot == LABEL || slot == PER_ROW) return !is_row_axis(d, axis);
    return slot < WHOLE_SLOTS || is_row_axis(d, axis);
}

/* The operand has the axes of its slot, or else none. */
SD_NOINLINE void bind(draft *d, int slot, int operand) {
    const sd_layout *layout = &d->request->operand[operand];
    d->plan->slot[slot] = (rows_slot){.operand = operand, .dtype = layout->dtype};
    for (int axis = 0, own = 0; own < layout->ndim; axis++)
        if (has_axis(d, slot, axis)) d->axes.axis[axis].stride[slot] = layout->strides[own++];
}

/* Makes the slot a C-contiguous part of the result, and returns its bytes. */
SD_NOINLINE int64_t bind_packed(draft *d, int slot) {
    int dtype = d->request->operand[0].dtype;
    int64_t bytes = sd_item_size(dtype);
    d->plan->slot[slot] = (rows_slot){.operand = 0, .dtype = dtype};
    for (int axis = d->axes.count - 1; axis >= 0; axis--)
        if (has_axis(d, slot, axis)) {
            d->axes.axis[axis].stride[slot] = bytes;
            bytes *= d->axes.axis[axis].size;
        }
    return bytes;
}

SD_NOINLINE void begin(draft *d, sd_plan *base, const sd_request *request, int x) {
    d->plan = (rows_plan *)base->state;
    d->request = request;
    d->work = request->operand[0].dtype == SD_float64 ? SD_float64 : SD_float32;
    d->axes.count = request->operand[x].ndim;
    for (int axis = 0; axis < d->axes.count; axis++)
        d->axes.axis[axis] = (sd_axis){.size = request->operand[x].shape[axis]};
    for (int slot = 0; slot < SLOTS; slot++)
        d->plan->slot[slot] = (rows_slot){.operand = -1, .dtype = d->work};
    bind(d, X, x);
}

SD_NOINLINE void gather_axes(sd_axes *to, const draft *d, bool of_row) {
    to->operands = SLOTS;
    for (int axis = d->axes.count - 1; axis >= 0; axis--)
        if (is_row_axis(d, axis) == of_row) to->axis[to->count++] = d->axes.axis[axis];
    sd_axes_sort(to, X);
    sd_axes_merge(to, 1);
}

/* Chooses the axis of a tile's rows and how vectors lie. */
static void cut_tiles(rows_plan *plan, int item) {
    const sd_axis *first = &plan->tiles.axis[0], *run = &plan->positions.axis[0];
    bool is_inner = first->stride[X] && sd_abs(first->stride[X]) < sd_abs(run->stride[X]);
    bool is_short = plan->length < SHORT_ROW;
    bool will_do = first->size >= ENOUGH_LANES || (is_inner && !is_short);
    int axis = will_do ? 0 : sd_axes_longest(&plan->tiles, 0);
    int64_t size = plan->tiles.axis[axis].size;
    plan->across = (is_inner || is_short) && size >= ENOUGH_LANES;

    int64_t rows = ROW_TILE_BYTES / item / sd_max(plan->length, 1);
    if (is_inner) rows = MAX_ROWS;
    else if (plan->slot[TOTALS].operand >= 0) rows = sd_max(rows, 4);
    rows = sd_clamp(rows, 1, MAX_ROWS);
    if (rows > 16) rows -= rows % 16; /* sums along rows are folded many at a time */
    if (plan->across) {               /* tiles of about one size, in whole cache lines */
        int64_t even = sd_ceil_div(size, sd_ceil_div(size, rows));
        rows = sd_round_up(even, SD_CACHE_LINE / item);
    }
    plan->cut = sd_axes_cut(&plan->tiles, axis, rows);
    plan->tile_count = sd_axes_size(&plan->tiles);
}

static void cut_rows(rows_plan *plan, int item) {
    int64_t rows = plan->cut.piece, length = plan->length;
    plan->block = plan->across ? TERMS_ACROSS : TERMS_ALONG * SUM_BYTES / item;
    int64_t pieces = sd_min(rows * length / PIECE_ELEMENTS, MAX_PIECES);
    bool is_too_long = plan->slot[TOTALS].operand >= 0 && length > MAX_GROUPED_ROW;
    bool is_shared = pieces >= 4 && (plan->tile_count < FEW_TILES || is_too_long);
    plan->piece = length;
    if (is_shared)
        plan->piece = sd_min(length, sd_round_up(sd_ceil_div(length, pieces), PART_UNIT));
    plan->span = length;
    if (plan->piece < length || rows * length > RESIDENT_BYTES / item)
        plan->span = sd_round_up(SPAN_BYTES / item / rows, PART_UNIT);

    /* Merging a group costs as much as a few rows do. */
    int64_t groups = 1, all_rows = plan->tile_count * rows;
    while (groups < MAX_GROUPS && 16 * groups * groups <= all_rows) groups *= 2;
    if (plan->slot[TOTALS].operand < 0) groups = 4 * MAX_GROUPS;
    plan->groups = plan->piece < length ? 1 : sd_clamp(plan->tile_count, 1, groups);
}

static bool is_flat(const sd_axes *positions, int slot) {
    for (int d = 1; d < positions->count; d++) {
        const sd_axis *fast = &positions->axis[d - 1];
        if (positions->axis[d].stride[slot] != fast->stride[slot] * fast->size) return false;
    }
    return true;
}

static void place_stages(rows_plan *plan, int work) {
    int item = sd_item_size(work);
    int64_t traffic = plan->tile_count * plan->cut.piece * plan->length *
                      (plan->slot[PAIRED].operand < 0 ? 2 : 3);
    for (int slot = 0; slot < SLOTS; slot++) {
        rows_slot *s = &plan->slot[slot];
        const sd_axis *lanes =
            plan->across && slot < WHOLE_SLOTS ? &plan->cut.whole : &plan->positions.axis[0];
        s->is_flat = is_flat(&plan->positions, slot);
        s->is_direct = s->is_flat && s->dtype == work && lanes->stride[slot] == item;
        s->is_fetched = s->is_flat && lanes->stride[slot] == sd_item_size(s->dtype) &&
                        plan->span == plan->length;
        if (slot == OUT && s->is_direct && !plan->across && plan->span == plan->length &&
            traffic > STREAM_BYTES / item)
            plan->streams = true, s->is_direct = s->is_fetched = false;
        if (s->is_direct || slot >= SWEPT_SLOTS) continue;
        s->stage = plan->scratch_bytes;
        int64_t elements = plan->span * (slot < WHOLE_SLOTS ? plan->cut.piece : 1);
        plan->scratch_bytes += sd_round_up(elements * item, SD_CACHE_LINE);
    }
}

static void finish(const draft *d) {
    rows_plan *plan = d->plan;
    gather_axes(&plan->positions, d, true);
    gather_axes(&plan->tiles, d, false);
    plan->length = sd_axes_size(&plan->positions);
    cut_tiles(plan, sd_item_size(d->work));
    cut_rows(plan, sd_item_size(d->work));
    place_stages(plan, d->work);
}

#define RUN(d, name) \
    ((d).work == SD_float64 ? SD_ISA(sd_##name##_float64) : SD_ISA(sd_##name##_float32))

static double as_double(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Operands: x; or for the backward pass, the cotangent and the result. Parameter: whether to take
 * the logarithm. */
static int prepare_softmax(sd_plan *base, const sd_request *request) {
    bool is_backward = request->count == 3;
    draft d;
    begin(&d, base, request, request->count - 1);
    bind(&d, OUT, 0);
    if (is_backward) bind(&d, PAIRED, 1);
    finish(&d);
    ((softmax_plan *)base->state)->is_log = request->params[1];
    base->run = is_backward ? RUN(d, softmax_backward) : RUN(d, softmax);
    if (!sd_layout_size(&request->operand[0])) base->run = sd_run_nothing;
    return SD_OK;
}

/* Operands: for the backward pass, the cotangent; x; the weight and the bias, if there. Parameters:
 * whether to centre, eps, whether there is a weight and a bias, and for the backward pass a bit for
 * each of x, the weight and the bias whose gradient is wanted. */
static int prepare_norm(sd_plan *base, const sd_request *request) {
    norm_plan *plan = (norm_plan *)base->state;
    const sd_int64 *params = request->params;
    int64_t wanted = params[5], offset = 0;
    int operand = wanted ? 2 : 1;
    draft d;
    begin(&d, base, request, operand++);
    if (params[3]) bind(&d, WEIGHT, operand++);
    if (params[4]) bind(&d, BIAS, operand);
    if (wanted) bind(&d, PAIRED, 1);
    else bind(&d, OUT, 0);
    if (wanted & 1) offset = bind_packed(&d, OUT);
    for (int k = 0; k < 2; k++) {
        plan->total_offset[k] = wanted & 2 << k ? offset : -1;
        if (wanted & 2 << k) offset += bind_packed(&d, TOTALS);
    }
    finish(&d);
    plan->centres = params[1];
    plan->eps = as_double(params[2]);
    base->run = wanted ? RUN(d, norm_backward) : RUN(d, norm);
    if (!sd_layout_size(&request->operand[0])) base->run = sd_run_nothing;
    return SD_OK;
}

/* Operands: for the backward pass, the cotangent; x; labels or probabilities; the weight, if there.
 * Parameters: whether this is the backward pass, the reduction, whether a label is ignored and
 * which, and the smoothing. */
static int prepare_entropy(sd_plan *base, const sd_request *request) {
    entropy_plan *plan = (entropy_plan *)base->state;
    const sd_int64 *params = request->params;
    const int x = params[1] ? 2 : 1;
    draft d;
    begin(&d, base, request, x);
    bind(&d, request->operand[x + 1].ndim < request->operand[x].ndim ? LABEL : PAIRED, x + 1);
    if (x + 2 < request->count) bind(&d, WEIGHT, x + 2);
    bind(&d, PER_ROW, x - 1);
    if (params[1]) bind(&d, OUT, 0);
    finish(&d);
    plan->reduction = (int)params[2];
    plan->may_ignore = params[3];
    plan->ignored_label = params[4];
    plan->smoothing = as_double(params[5]);
    base->run = params[1] ? RUN(d, entropy_backward) : RUN(d, entropy);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_softmax_kernel) = {prepare_softmax, sizeof(softmax_plan)};
const sd_kernel SD_ISA(sd_row_norm_kernel) = {prepare_norm, sizeof(norm_plan)};
const sd_kernel SD_ISA(sd_cross_entropy_kernel) = {prepare_entropy, sizeof(entropy_plan)};
