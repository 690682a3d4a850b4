/* Batch norm and group norm.
 *
 * `channel_norm` normalises, and `channel_norm_backward` gives the gradients. Their operands are
 * the result, the cotangent (backward only), the input, and then whichever of the mean, variance,
 * weight and bias there are. Their parameters are those of `enum parameter`.
 * `channel_moments` writes the means and then the variances that batch norm would measure.
 *
 * The backward kernel must read the input anyway, so it measures the statistics again. Its result
 * is the gradients that are wanted, one after the other in memory. */
#include "kernels/block.h"
#include "kernels/channels/statistics.h"
#include "kernels/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum vector { MEAN, VARIANCE, WEIGHT, BIAS, VECTOR_COUNT };

enum parameter {
    GROUPS,      /* 0 for batch norm */
    PRESENT,     /* a bit for each vector */
    EPS,         /* the bits of a float64 */
    WANTS_INPUT, /* from here on, backward only */
    WANTS_WEIGHT,
    WANTS_BIAS,
    INPUT_STRIDES, /* of its gradient, which is dense: one for each axis */
};

enum {
    MOST_RUNS = 32,             /* of sets, each with gradients of its own for the weights */
    SHARED_SLAB_SIZE = 1 << 15, /* the elements of a slab that threads can work on together */
};

typedef struct job job;

typedef struct {
    tiling tiles;
    int (*do_slab)(const job *, const slab_statistics *, int64_t run, int64_t channel);
    int input, result_dtype;
    struct {
        int operand, dtype; /* operand 0 if there is none */
        int64_t stride;
    } vectors[VECTOR_COUNT];
    int64_t channels, group_size, slabs, runs, gradients_offset;
    double eps;
    bool wants_input, wants[2]; /* of the weight and the bias */
} norm_plan;

struct job {
    const norm_plan *plan;
    char *const *data;
    double *vectors[VECTOR_COUNT];
    double *gradients; /* for each run, a row for the weight and one for the bias */
};

static bool measures(const norm_plan *plan) { return !plan->vectors[MEAN].operand; }
static bool wants_vectors(const norm_plan *plan) { return plan->wants[0] || plan->wants[1]; }

static int find_statistics(const job *work, const slab_statistics *s, int64_t channel) {
    if (measures(work->plan)) return sd_measure_slab(s);
    sd_assume_statistics(s, work->vectors[MEAN] + channel, work->vectors[VARIANCE] + channel);
    if (!wants_vectors(work->plan)) return SD_OK;
    return sd_sum_slab(&s->slab, s->pivot, (channel_table){s->sums, s->pitch});
}

static int write_moments(const job *work, const slab_statistics *s, int64_t run, int64_t channel) {
    (void)run;
    sd_float64 *mean = (sd_float64 *)work->data[0] + channel;
    for (int64_t c = 0; c < s->slab.channels; c++) {
        mean[c] = s->pivot[c] + s->excess[c];
        mean[work->plan->channels + c] = s->variance[c];
    }
    return SD_OK;
}

static int normalize(const job *work, const slab_statistics *s, int64_t run, int64_t channel) {
    (void)work, (void)run, (void)channel;
    return sd_normalize_slab(s);
}

static int pull_back(const job *work, const slab_statistics *s, int64_t run, int64_t channel) {
    const norm_plan *plan = work->plan;
    if (measures(plan) || wants_vectors(plan)) sd_find_weight_gradients(s);
    for (int k = 0; k < 2; k++) {
        double *restrict total = work->gradients + (2 * run + k) * plan->channels + channel;
        const double *more = s->sums + (k ? SUM_G : SUM_GD) * s->pitch;
        if (plan->wants[k])
            for (int64_t c = 0; c < s->slab.channels; c++) total[c] += more[c];
    }
    return plan->wants_input ? sd_pull_back_slab(s, measures(plan)) : SD_OK;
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
    s->slab.channels = sd_min(tiles->slab, plan->channels - channel);
    s->weight = work->vectors[WEIGHT] + channel, s->bias = work->vectors[BIAS] + channel;
    const int status = find_statistics(work, s, channel);
    return status ? status : plan->do_slab(work, s, run, channel);
}

/* An item is the same slab in each set of a run. */
static int do_items(void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const norm_plan *plan = work->plan;
    const tiling *tiles = &plan->tiles;
    const size_t bytes = 8 * (size_t)sd_statistics_size(tiles);
    double *memory = sd_allocate(bytes);
    if (!memory) return SD_NO_MEMORY;
    slab_statistics s = {.slab.tiles = tiles, .group_size = plan->group_size, .eps = plan->eps};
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
    return sd_parallel_for(items, GRAIN_BYTES / 16 / item_size + 1, do_items, work);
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
}

static void write_gradients(const job *work) {
    const norm_plan *plan = work->plan;
    const int64_t channels = plan->channels;
    const int item = sd_item_size(plan->result_dtype);
    char *to = work->data[0] + plan->gradients_offset;
    for (int k = 0; k < 2; k++) {
        if (!plan->wants[k]) continue;
        double *restrict total = work->gradients + k * channels;
        for (int64_t run = 1; run < plan->runs; run++)
            for (int64_t c = 0; c < channels; c++) total[c] += total[2 * run * channels + c];
        sd_convert_block(sd_dense_block(to, channels, item), plan->result_dtype,
                         sd_dense_block(total, channels, 8), SD_float64, 1, channels);
        to += channels * item;
    }
}

static int run_norm(const sd_plan *base, char *const *data) {
    const norm_plan *plan = (const norm_plan *)base->state;
    const size_t row = 8 * (size_t)plan->channels;
    const size_t gradient_bytes = wants_vectors(plan) ? 2 * (size_t)plan->runs * row : 0;
    double *memory = sd_allocate(VECTOR_COUNT * row + gradient_bytes);
    if (!memory) return SD_NO_MEMORY;
    job work = {plan, data, {0}, memory + VECTOR_COUNT * plan->channels};
    for (int k = 0; k < VECTOR_COUNT; k++) {
        work.vectors[k] = memory + k * plan->channels;
        read_vector(&work, k);
    }
    memset(work.gradients, 0, gradient_bytes);
    const int status = plan->slabs ? do_all_slabs(&work) : SD_OK;
    if (!status) write_gradients(&work);
    sd_release(memory, VECTOR_COUNT * row + gradient_bytes);
    return status;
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
    memcpy(&plan->eps, &request->params[EPS], sizeof plan->eps);
    plan->result_dtype = request->operand[0].dtype;
    plan->channels = x->shape[1], plan->runs = 1;
    base->run = sd_layout_size(&request->operand[0]) ? run_norm : sd_run_nothing;
    if (!sd_layout_size(x)) return SD_OK;

    const sd_layout tensors[TILED_COUNT] = {*x, request->operand[1], *output};
    const bool passes_twice = output != x && (measures(plan) || wants_vectors(plan));
    plan->group_size = groups ? plan->channels / groups : 1;
    sd_plan_tiles(&plan->tiles, tensors, work == SD_float64 ? work : SD_float32, groups > 0,
                  plan->group_size, passes_twice);
    plan->slabs = sd_ceil_div(plan->channels, plan->tiles.slab);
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
