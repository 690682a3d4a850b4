/* Batch norm and group norm.
 *
 * `channel_norm` normalises, and `channel_norm_backward` gives the gradients. Their operands are
 * the result, the cotangent (backward only), the input, and then whichever of the mean, variance,
 * weight and bias there are. Their parameters are those of `enum parameter`.
 * `channel_moments` writes the means and then the variances that batch norm would measure.
 *
 * The backward kernel must read the input anyway, so it measures the statistics again. Its result
 * is the gradients that are wanted, one after the other in memory. */
#include <math.h>

#include "kernels/block.h"
#include "kernels/channels/statistics.h"
#include "kernels/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum vector { MEAN, VARIANCE, WEIGHT, BIAS, VECTOR_COUNT };

enum parameter {
    GROUPS,      /* 0 for batch norm */
    PRESENT,     /* a bit for each vector, and then one if the given moments are the input's own */
    EPS,         /* the bits of a float64 */
    WANTS_INPUT, /* from here on, backward only */
    WANTS_WEIGHT,
    WANTS_BIAS,
    INPUT_STRIDES, /* of its gradient, which is dense: one for each axis */
};

enum {
    FOLDED_SIZE = 1 << 12,
    FOLDED_CHANNELS = 256,      /* the most in a set of several examples */
    MOST_RUNS = 32,             /* of sets, each with gradients of its own for the weights */
    SHARED_SLAB_SIZE = 1 << 15, /* the elements of a slab that threads can work on together */
};

typedef struct job job;

typedef struct {
    tiling tiles, group_tiles; /* the second, with groups for channels, if it `sums_groups` */
    int (*do_slab)(const job *, const slab_statistics *, int64_t run, int64_t channel);
    int input, result_dtype;
    struct {
        int operand, dtype; /* operand 0 if there is none */
        int64_t stride;
    } vectors[VECTOR_COUNT];
    /* Small examples are taken `fold` at a time, as one set with that many times the channels. */
    int64_t channels, fold, all_channels;
    int64_t group_size, slabs, runs, gradients_offset;
    double eps;
    bool sums_groups, has_own_moments, wants_input, wants[2]; /* of the weight and the bias */
} norm_plan;

struct job {
    const norm_plan *plan;
    char *const *data;
    double *vectors[VECTOR_COUNT];
    double *gradients; /* for each run, a row for the weight and one for the bias */
};

static bool measures(const norm_plan *plan) { return !plan->vectors[MEAN].operand; }
static bool wants_vectors(const norm_plan *plan) { return plan->wants[0] || plan->wants[1]; }

static int64_t width_of(const norm_plan *plan) { return plan->fold * plan->channels; }

/* A variance beyond float64's range cannot be handed over. */
static bool must_measure_again(const job *work, int64_t first, int64_t count) {
    bool overflows = false;
    for (int64_t c = first; c < first + count && work->plan->has_own_moments; c++)
        overflows |= work->vectors[VARIANCE][c] == INFINITY;
    return overflows;
}

static int find_statistics(const job *work, slab_statistics *s, int64_t channel) {
    s->slab.shrink = s->summed.shrink = NULL;
    if (measures(work->plan) || must_measure_again(work, channel, s->slab.channels))
        return sd_measure_slab(s);
    sd_assume_statistics(s, work->vectors[MEAN] + channel, work->vectors[VARIANCE] + channel);
    if (!wants_vectors(work->plan)) return SD_OK;
    return sd_sum_slab(&s->slab, s->pivot, s->sums);
}

static int write_moments(const job *work, const slab_statistics *s, int64_t run, int64_t channel) {
    (void)run;
    sd_float64 *mean = (sd_float64 *)work->data[0] + channel,
               *variance = mean + work->plan->channels;
    for (int64_t c = 0; c < s->slab.channels; c++) {
        mean[c] = s->pivot[c] + s->excess[c];
        variance[c] = s->variance[c];
    }
    const double *shrink = s->slab.shrink;
    for (int64_t c = 0; shrink && c < s->slab.channels; c++)
        mean[c] /= shrink[c], variance[c] = variance[c] / shrink[c] / shrink[c];
    return SD_OK;
}

static int normalize(const job *work, const slab_statistics *s, int64_t run, int64_t channel) {
    (void)work, (void)run, (void)channel;
    sd_find_scales(s);
    return sd_normalize_slab(s);
}

static int pull_back(const job *work, const slab_statistics *s, int64_t run, int64_t channel) {
    const norm_plan *plan = work->plan;
    sd_find_scales(s);
    if (measures(plan) || wants_vectors(plan)) sd_find_weight_gradients(s);
    for (int k = 0; k < 2; k++) {
        double *restrict total = work->gradients + (2 * run + k) * width_of(plan) + channel;
        const double *more = (double *)s->sums.data + (k ? SUM_G : SUM_GD) * s->sums.pitch;
        if (plan->wants[k])
            for (int64_t c = 0; c < s->slab.channels; c++) total[c] += more[c];
    }
    if (!plan->wants_input) return SD_OK;
    return measures(plan) ? sd_pull_back_slab(s) : sd_scale_cotangent(s);
}

static int do_slab(const job *work, slab_statistics *s, int64_t run, int64_t set, int64_t channel) {
    const norm_plan *plan = work->plan;
    const tiling *tiles = &plan->tiles;
    char *const starts[TILED_COUNT] = {[INPUT] = work->data[plan->input],
                                       [COTANGENT] = plan->input > 1 ? work->data[1] : NULL,
                                       [OUTPUT] = work->data[0]};
    for (int i = 0; i < TILED_COUNT; i++)
        if (starts[i])
            s->slab.data[i] =
                starts[i] + set * tiles->sets.stride[i] + channel * tiles->channels.stride[i];
    const int64_t width = sd_min(width_of(plan), plan->all_channels - set * width_of(plan));
    if (channel >= width) return SD_OK;
    s->slab.channels = sd_min(tiles->slab, width - channel);
    s->groups = s->slab.channels / plan->group_size;
    s->summed.channels = plan->sums_groups ? s->groups : s->slab.channels;
    memcpy(s->summed.data, s->slab.data, sizeof s->slab.data);
    s->weight = work->vectors[WEIGHT] + channel, s->bias = work->vectors[BIAS] + channel;
    const int status = find_statistics(work, s, channel);
    return status ? status : plan->do_slab(work, s, run, channel);
}

/* An item is the same slab in each set of a run. */
static int do_items(void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const norm_plan *plan = work->plan;
    const tiling *tiles = &plan->tiles;
    slab_statistics s = {.slab.tiles = tiles,
                         .summed.tiles = plan->sums_groups ? &plan->group_tiles : tiles,
                         .group_size = plan->group_size,
                         .eps = plan->eps};
    const size_t bytes = 8 * (size_t)sd_statistics_size(&s);
    double *memory = sd_allocate(bytes);
    if (!memory) return SD_NO_MEMORY;
    sd_place_statistics(&s, memory);
    const int64_t each = tiles->sets.size / plan->runs, spare = tiles->sets.size % plan->runs;
    int status = SD_OK;
    for (int64_t item = begin; item < end; item++) {
        const int64_t run = item / plan->slabs, first = run * each + sd_min(run, spare);
        for (int64_t set = first; set < first + each + (run < spare) && !status; set++)
            status = do_slab(work, &s, run, set, item % plan->slabs * tiles->slab);
    }
    sd_release(memory, bytes);
    return status;
}

/* Threads take slabs of their own, or else work together on each if there are few large ones. */
static int do_all_slabs(job *work) {
    const norm_plan *plan = work->plan;
    const int64_t items = plan->runs * plan->slabs;
    const int64_t size = plan->tiles.slab * plan->tiles.positions;
    if (items < 4 * sd_get_threads() && size >= SHARED_SLAB_SIZE) return do_items(work, 0, items);
    const int64_t item_size = size * (plan->tiles.sets.size / plan->runs);
    return sd_parallel_sweep(items, GRAIN_BYTES / 16 / item_size + 1, do_items, work);
}

static void read_vector(const job *work, int k) {
    const norm_plan *plan = work->plan;
    double *values = work->vectors[k];
    if (plan->vectors[k].operand) {
        const sd_block given = {work->data[plan->vectors[k].operand], 0, plan->vectors[k].stride};
        sd_convert_block(sd_dense_block(values, plan->channels, 8), SD_float64, given,
                         plan->vectors[k].dtype, 1, plan->channels);
    } else if (k >= WEIGHT) {
        for (int64_t c = 0; c < plan->channels; c++) values[c] = k == WEIGHT;
    }
    if (k >= WEIGHT)
        for (int64_t c = plan->channels; c < width_of(plan); c++)
            values[c] = values[c - plan->channels];
}

static void write_gradients(const job *work) {
    const norm_plan *plan = work->plan;
    const int64_t channels = plan->channels, width = width_of(plan);
    const int item = sd_item_size(plan->result_dtype);
    char *to = work->data[0] + plan->gradients_offset;
    for (int k = 0; k < 2; k++) {
        if (!plan->wants[k]) continue;
        double *total = work->gradients + k * width;
        for (int64_t run = 1; run < plan->runs; run++)
            for (int64_t c = 0; c < width; c++) total[c] += total[2 * run * width + c];
        for (int64_t c = width - 1; c >= channels; c--) total[c - channels] += total[c];
        sd_convert_block(sd_dense_block(to, channels, item), plan->result_dtype,
                         sd_dense_block(total, channels, 8), SD_float64, 1, channels);
        to += channels * item;
    }
}

static int run_norm(const sd_plan *base, char *const *data) {
    const norm_plan *plan = (const norm_plan *)base->state;
    const int64_t pitch = width_of(plan) + SPILL;
    const size_t gradient_bytes =
        wants_vectors(plan) ? 16 * (size_t)(plan->runs * width_of(plan)) : 0;
    const size_t bytes = 8 * VECTOR_COUNT * (size_t)pitch + gradient_bytes;
    double *memory = sd_allocate(bytes);
    if (!memory) return SD_NO_MEMORY;
    job work = {plan, data, {0}, memory + VECTOR_COUNT * pitch};
    for (int k = 0; k < VECTOR_COUNT; k++) {
        work.vectors[k] = memory + k * pitch;
        read_vector(&work, k);
    }
    memset(work.gradients, 0, gradient_bytes);
    const int status = plan->slabs ? do_all_slabs(&work) : SD_OK;
    if (!status) write_gradients(&work);
    sd_release(memory, bytes);
    return status;
}

/* Examples can be folded if their channels continue each other's in every tensor. */
static int64_t fold_of(const sd_layout *tensors) {
    const int64_t examples = tensors->shape[0], channels = tensors->shape[1];
    for (int i = 0; i < TILED_COUNT; i++)
        if (channels == 1 || tensors[i].strides[0] != channels * tensors[i].strides[1]) return 1;
    const int64_t size = sd_layout_size(tensors) / examples;
    return sd_clamp(sd_min(FOLDED_SIZE / size, FOLDED_CHANNELS / channels), 1, examples);
}

static void plan_groups(norm_plan *plan, const sd_layout *tensors, int work, int64_t groups) {
    const int ndim = tensors->ndim;
    int64_t shape[SD_MAX_AXES + 1], strides[TILED_COUNT][SD_MAX_AXES + 1];
    sd_layout folded[TILED_COUNT];
    plan->group_size = plan->channels / groups, plan->fold = fold_of(tensors);
    plan->all_channels = tensors->shape[0] * plan->channels;
    memcpy(shape, tensors->shape, 8 * (size_t)ndim);
    shape[0] = sd_ceil_div(shape[0], plan->fold), shape[1] = width_of(plan);
    for (int i = 0; i < TILED_COUNT; i++) {
        memcpy(strides[i], tensors[i].strides, 8 * (size_t)ndim);
        strides[i][0] *= plan->fold;
        folded[i] = (sd_layout){tensors[i].dtype, ndim, shape, strides[i]};
    }
    sd_plan_tiles(&plan->tiles, folded, work, true, plan->group_size, true);

    /* The forward pass needs no sums by channel, and a group is a longer row than a channel. */
    const bool is_planar = !plan->tiles.is_interleaved || plan->tiles.positions == 1;
    plan->sums_groups = plan->input == 1 && plan->group_size > 1 && is_planar;
    if (!plan->sums_groups) return;
    shape[1] /= plan->group_size, shape[ndim] = plan->group_size;
    for (int i = 0; i < TILED_COUNT; i++) {
        strides[i][ndim] = strides[i][1], strides[i][1] *= plan->group_size;
        folded[i].ndim++;
    }
    sd_plan_tiles(&plan->group_tiles, folded, work, true, 1, false);
}

/* `plan->input` and the wants are set. Tensors that a kernel lacks are given as the input. */
static int prepare(sd_plan *base, const sd_request *request, const sd_layout *output, int work) {
    norm_plan *plan = (norm_plan *)base->state;
    const sd_layout *x = &request->operand[plan->input];
    const int64_t groups = request->params[GROUPS];
    for (int k = 0, operand = plan->input + 1; k < VECTOR_COUNT; k++) {
        if (!(request->params[PRESENT] >> k & 1)) continue;
        plan->vectors[k].dtype = request->operand[operand].dtype;
        plan->vectors[k].stride = request->operand[operand].strides[0];
        plan->vectors[k].operand = operand++;
    }
    plan->has_own_moments = request->params[PRESENT] >> VECTOR_COUNT & 1;
    memcpy(&plan->eps, &request->params[EPS], sizeof plan->eps);
    plan->result_dtype = request->operand[0].dtype;
    plan->channels = x->shape[1], plan->runs = plan->fold = 1;
    base->run = sd_layout_size(&request->operand[0]) ? run_norm : sd_run_nothing;
    if (!sd_layout_size(x)) return SD_OK;

    const sd_layout tensors[TILED_COUNT] = {*x, request->operand[1], *output};
    work = work == SD_float64 ? work : SD_float32;
    plan->group_size = 1, plan->all_channels = plan->channels;
    if (groups) plan_groups(plan, tensors, work, groups);
    else
        sd_plan_tiles(&plan->tiles, tensors, work, false, 1,
                      output != x && (measures(plan) || wants_vectors(plan)));
    plan->slabs = sd_ceil_div(width_of(plan), plan->tiles.slab);
    plan->runs = plan->tiles.sets.size;
    if (wants_vectors(plan)) plan->runs = sd_min(plan->runs, MOST_RUNS);
    return SD_OK;
}

static int prepare_moments(sd_plan *base, const sd_request *request) {
    norm_plan *plan = (norm_plan *)base->state;
    const int dtype = request->operand[1].dtype;
    const bool fits_float32 = dtype == SD_float32 || sd_item_size(dtype) <= 2;
    plan->input = 1, plan->do_slab = write_moments;
    return prepare(base, request, &request->operand[1], fits_float32 ? SD_float32 : SD_float64);
}

static int prepare_forward(sd_plan *base, const sd_request *request) {
    norm_plan *plan = (norm_plan *)base->state;
    plan->input = 1, plan->do_slab = normalize;
    return prepare(base, request, &request->operand[0], request->operand[0].dtype);
}

static int prepare_backward(sd_plan *base, const sd_request *request) {
    norm_plan *plan = (norm_plan *)base->state;
    const sd_layout *result = &request->operand[0], *x = &request->operand[2];
    plan->input = 2, plan->do_slab = pull_back;
    plan->wants_input = request->params[WANTS_INPUT];
    plan->wants[0] = request->params[WANTS_WEIGHT], plan->wants[1] = request->params[WANTS_BIAS];
    const sd_layout output = {result->dtype, x->ndim, x->shape, request->params + INPUT_STRIDES};
    if (plan->wants_input) plan->gradients_offset = sd_layout_size(x) * sd_item_size(result->dtype);
    return prepare(base, request, plan->wants_input ? &output : x, result->dtype);
}

const sd_kernel SD_ISA(sd_channel_moments_kernel) = {prepare_moments, sizeof(norm_plan)};
const sd_kernel SD_ISA(sd_channel_norm_kernel) = {prepare_forward, sizeof(norm_plan)};
const sd_kernel SD_ISA(sd_channel_norm_backward_kernel) = {prepare_backward, sizeof(norm_plan)};
