/* Indices drawn with given probabilities, with or without replacement.
 *
 * A uniform number walks down a binary tree of sums to its leaf. Without replacement the leaf then
 * becomes zero and the sums above it are made anew, so no error builds up.
 *
 * Operands: a dense int64 output, a key, and the probabilities along one axis, which is not empty.
 * The last two may both have rows, and each row then fills an equal part of the output.
 * Parameters: whether to replace, and the bits of the float64 by which their sum may miss 1.
 *
 * Built once for each of: float64 */
#include "kernels/block.h"
#include "kernels/random/portable_math.h"
#include "kernels/random/threefry.h"
#include "runtime/buffers.h"
#include "runtime/plan.h"
#include "runtime/threads.h"

enum { MAX_LEVELS = 64, GRAIN_BATCHES = 2, GRAIN_ELEMENTS = 4096, MAX_LEAF_BITS = 56 };

/* Level 0 holds the leaves, and level `depth` the total. Each is padded to an even length. */
typedef struct {
    int64_t size, leaves, stride, nodes, start[MAX_LEVELS];
    sd_rows keys, probabilities;
    int dtype, depth;
    bool replace;
    double tolerance;
} choice_plan;

typedef struct {
    const choice_plan *plan;
    double *tree;
    uint64_t key;
    sd_int64 *out;
} choice_job;

typedef struct {
    const choice_plan *plan;
    char *const *data;
} rows_job;

SD_INLINE double total_of(const choice_job *job) {
    return job->tree[job->plan->start[job->plan->depth]];
}

/* Returns whether the probabilities allow the draw. */
static bool build_tree(const choice_job *job, char *probabilities) {
    const choice_plan *plan = job->plan;
    sd_convert_block(sd_dense_block(job->tree, plan->leaves, 8), SD_float64,
                     (sd_block){probabilities, 0, plan->stride}, plan->dtype, 1, plan->leaves);
    int64_t negative = 0, positive = 0, length = plan->leaves;
    for (int64_t i = 0; i < length; i++) negative += job->tree[i] < 0, positive += job->tree[i] > 0;
    for (int level = 0; level < plan->depth; level++) {
        double *restrict below = job->tree + plan->start[level];
        double *restrict above = job->tree + plan->start[level + 1];
        if (length % 2) below[length++] = 0;
        length /= 2;
        for (int64_t i = 0; i < length; i++) above[i] = below[2 * i] + below[2 * i + 1];
    }
    return !negative && __builtin_fabs(total_of(job) - 1) <= plan->tolerance &&
           (plan->replace || positive >= plan->size);
}

/* The child of `node` that holds `*mass`. Rounding never leads into an empty one. */
SD_INLINE int64_t descend(const double *level, int64_t node, double *mass) {
    double left = level[2 * node];
    int64_t goes_right = (*mass >= left) & (bits_of(level[2 * node + 1]) << 1 != 0);
    *mass -= real_of(bits_of(left) & -(word)goes_right);
    return 2 * node + goes_right;
}

/* A whole batch goes down one level at a time, so that its cache misses overlap. */
static int choose_with_replacement(void *context, int64_t begin, int64_t end) {
    const choice_job *job = context;
    SD_ALIGNED uint64_t blocks[BATCH];
    SD_ALIGNED double mass[BATCH];
    SD_ALIGNED int64_t nodes[BATCH];
    for (int64_t first = begin * BATCH; first < end * BATCH; first += BATCH) {
        int count = (int)sd_min(BATCH, job->plan->size - first);
        sd_blocks_from(job->key, (uint64_t)first, count, blocks);
        for (int i = 0; i < count; i++)
            mass[i] = unit_interval(blocks[i]) * total_of(job), nodes[i] = 0;
        for (int level = job->plan->depth - 1; level >= 0; level--) {
            const double *sums = job->tree + job->plan->start[level];
            for (int i = 0; i < count; i++) nodes[i] = descend(sums, nodes[i], &mass[i]);
        }
        memcpy(job->out + first, nodes, (size_t)count * sizeof nodes[0]);
    }
    return SD_OK;
}

static int64_t take_leaf(const choice_job *job, double fraction) {
    const choice_plan *plan = job->plan;
    double mass = fraction * total_of(job), sum = 0;
    int64_t leaf = 0;
    for (int level = plan->depth - 1; level >= 0; level--) {
        if (level >= 2) __builtin_prefetch(job->tree + plan->start[level - 2] + 8 * leaf);
        leaf = descend(job->tree + plan->start[level], leaf, &mass);
    }
    job->tree[leaf] = 0;
    for (int level = 0; level < plan->depth; level++) {
        sum += job->tree[plan->start[level] + (leaf >> level ^ 1)];
        job->tree[plan->start[level + 1] + (leaf >> (level + 1))] = sum;
    }
    return leaf;
}

static void choose_without_replacement(const choice_job *job) {
    SD_ALIGNED uint64_t blocks[BATCH];
    for (int64_t first = 0; first < job->plan->size; first += BATCH) {
        int count = (int)sd_min(BATCH, job->plan->size - first);
        sd_blocks_from(job->key, (uint64_t)first, count, blocks);
        for (int i = 0; i < count; i++)
            job->out[first + i] = take_leaf(job, unit_interval(blocks[i]));
    }
}

static bool choose(choice_job *job, char *probabilities) {
    if (!build_tree(job, probabilities)) return false;
    if (job->plan->replace)
        sd_parallel_for(sd_ceil_div(job->plan->size, BATCH), GRAIN_BATCHES, choose_with_replacement,
                        job);
    else choose_without_replacement(job);
    return true;
}

static int choose_rows(void *context, int64_t begin, int64_t end) {
    const choice_plan *plan = ((const rows_job *)context)->plan;
    char *const *data = ((const rows_job *)context)->data;
    size_t bytes = (size_t)plan->nodes * sizeof(double);
    double *tree = plan->leaves >> MAX_LEAF_BITS ? NULL : sd_allocate(bytes);
    if (!tree) return SD_NO_MEMORY;
    bool allowed = true;
    for (int64_t row = begin; row < end && allowed; row++) {
        choice_job job = {plan, tree, *(const sd_uint64 *)(data[1] + row * plan->keys.stride),
                          (sd_int64 *)data[0] + row * plan->size};
        allowed = choose(&job, data[2] + row * plan->probabilities.stride);
    }
    sd_release(tree, bytes);
    return allowed ? SD_OK : SD_BAD_VALUE;
}

static int run_choice(const sd_plan *base, char *const *data) {
    const choice_plan *plan = (const choice_plan *)base->state;
    rows_job job = {plan, data};
    int64_t grain = 1 + GRAIN_ELEMENTS / sd_max(plan->leaves, plan->size);
    return sd_parallel_for(plan->keys.count, grain, choose_rows, &job);
}

static int prepare_choice(sd_plan *base, const sd_request *request) {
    choice_plan *plan = (choice_plan *)base->state;
    const sd_layout *probabilities = &request->operand[2];
    sd_rows keys = sd_rows_of(&request->operand[1]);
    *plan = (choice_plan){.size = sd_layout_size(&request->operand[0]) / sd_max(keys.count, 1),
                          .leaves = probabilities->shape[probabilities->ndim - 1],
                          .stride = probabilities->strides[probabilities->ndim - 1],
                          .keys = keys,
                          .probabilities = sd_rows_of(probabilities),
                          .dtype = probabilities->dtype,
                          .replace = request->params[0],
                          .tolerance = real_of((word)request->params[1])};
    for (int64_t length = plan->leaves; length > 1; length = sd_ceil_div(length, 2))
        plan->start[++plan->depth] = plan->nodes += sd_round_up(length, SD_CACHE_LINE / 8);
    plan->nodes++;
    base->run = keys.count ? run_choice : sd_run_nothing;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_choice_kernel) = {prepare_choice, sizeof(choice_plan)};
