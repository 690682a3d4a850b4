/* Writes a window. Operands: the table, the values, the indices; see window.h. Further parameters:
 * the mode (SET, ADD, or the address of a binary sd_loop), whether the indices are promised to be
 * distinct, and whether a bad index must leave the table untouched.
 *
 * Each element gets its values in row-major order, on any number of threads. A lane is a sequence
 * of tiles that shares no element with another, so lanes run in parallel. If there are too few,
 * several threads walk each one, and every run of the table belongs to just one of them.
 * Many sums or extremes in a small table go by partial.h instead. */
#include "kernels/index/compress.h"
#include "kernels/index/partial.h"
#include "kernels/index/staged.h"
#include "kernels/tuning.h"
#include "runtime/serial.h"
#include "runtime/threads.h"

enum { SET, ADD };

enum {
    TILE_SIZE = 32 << 10,
    FEW_LANES = 16,
    WIDENED_RUN = 256,     /* elements; shorter runs make more lanes, whose sums take less memory */
    OWNED_RUN = 128,       /* bytes; from here on, finding the owner is little of a run's cost */
    OWNED_SHIFT = 12,      /* runs are owned by the page, so that threads share few lines */
    OWNED_TABLE = 4 << 20, /* bytes; single elements must miss the caches to be worth it */
    GRAINS_PER_OWNER = 4,
    OWNERS_OF_ITEMS = 4 /* each owner reads every index, which limits how many are of use */
};

typedef struct {
    sd_window window;
    sd_batch_function write; /* NULL for the kinds in staged.h */
    sd_application application;
    bool checks_first;
    sd_combination partial;
    int64_t lanes, depth; /* `depth` tiles make a lane */
    int64_t distinct;     /* runs in a lane, at most */
    int64_t most_owners;
    int64_t span; /* of the table, in bytes */
} scatter_plan;

typedef struct {
    const scatter_plan *plan;
    char *const *data;
    uint32_t owners, owner;
} scatter_job;

static void write_all(const sd_batch *batch, void *context) {
    ((const scatter_job *)context)->plan->write(batch);
}

static void write_own(const sd_batch *batch, void *context) {
    const scatter_job job = *(const scatter_job *)context;
    _Alignas(SD_CACHE_LINE) int64_t table_at[BATCH_RUNS], values_at[BATCH_RUNS];
    _Alignas(SD_CACHE_LINE) char is_own[BATCH_RUNS];
    sd_batch own = *batch;
    const int64_t start = own.table - job.data[0];
    for (int64_t i = 0; i < own.count; i++) {
        uint32_t mixed =
            (uint32_t)((uint64_t)(start + own.table_at[i]) >> OWNED_SHIFT) * 0x9e3779b9;
        is_own[i] = (mixed >> 16) * job.owners >> 16 == job.owner;
    }
    sd_compress(table_at, own.table_at, is_own, own.count, sizeof(int64_t));
    own.count = sd_compress(values_at, own.values_at, is_own, own.count, sizeof(int64_t));
    own.table_at = table_at, own.values_at = values_at, own.packed = false;
    job.plan->write(&own);
}

static int scatter_shares(void *context, int64_t begin, int64_t end) {
    scatter_job job = *(const scatter_job *)context;
    const int64_t depth = job.plan->depth;
    int status = SD_OK;
    for (int64_t share = begin; share < end && status == SD_OK; share++) {
        const int64_t first = share / job.owners * depth;
        job.owner = (uint32_t)(share % job.owners);
        status = sd_window_walk(&job.plan->window, job.data, first, first + depth, write_own, &job);
    }
    return status;
}

static int scatter_lanes(void *context, int64_t begin, int64_t end) {
    const scatter_job *job = context;
    const scatter_plan *plan = job->plan;
    const sd_window *window = &plan->window;
    begin *= plan->depth, end *= plan->depth;
    if (plan->write) return sd_window_walk(window, job->data, begin, end, write_all, context);
    if (plan->application.loop)
        return sd_apply_loop(window, job->data, begin, end, &plan->application);
    int status = SD_OK;
    for (; begin < end && status == SD_OK; begin += plan->depth)
        status = sd_add_widened(window, job->data, begin, begin + plan->depth,
                                plan->application.table_dtype, plan->distinct, plan->span);
    return status;
}

static int run_scatter(const sd_plan *base, char *const *data) {
    const scatter_plan *plan = (const scatter_plan *)base->state;
    const sd_window *window = &plan->window;
    if (window->empty) return sd_window_check(window, data);
    if (plan->partial.pieces > 1)
        return sd_combine_in_pieces(window, data, plan->partial, base->low[0], base->high[0]);
    int status = plan->checks_first ? sd_window_check(window, data) : SD_OK;
    if (status != SD_OK) return status;
    int64_t owners = sd_min(plan->most_owners, sd_get_threads() / plan->lanes);
    scatter_job job = {plan, data, (uint32_t)owners, 0};
    if (owners > 1) return sd_parallel_for(plan->lanes * owners, 1, scatter_shares, &job);
    return sd_parallel_for(plan->lanes, sd_ceil_div(window->grain, plan->depth), scatter_lanes,
                           &job);
}

/* Moves the axes along which tiles may meet to the front, in order. Returns a lane's tiles. */
static int64_t form_lanes(sd_window *window) {
    const sd_axes before = window->grid;
    sd_cut *const cuts[] = {&window->run, &window->cols, &window->rows};
    int64_t depth = 1;
    for (int apart = 0, next = 0; apart < 2; apart++)
        for (int d = 0; d < before.count; d++) {
            if ((before.axis[d].stride[0] != 0) != apart) continue;
            if (d < 3) cuts[d]->position = next;
            if (!apart) depth *= before.axis[d].size;
            window->grid.axis[next++] = before.axis[d];
        }
    return depth;
}

static bool aliases_itself(const sd_layout *table) {
    sd_axes axes;
    sd_axes_broadcast(&axes, table, 1);
    sd_axes_sort(&axes, 0);
    return sd_axes_self_overlap(&axes, 0, sd_item_size(table->dtype));
}

/* The elementwise loop needs a new batch at each duplicate index, but wins on long runs. */
static void prefer_serial(scatter_plan *plan) {
    const sd_application *how = &plan->application;
    const sd_serial *serial = sd_find_serial(how->loop->name, how->table_dtype);
    if (!serial || how->values_dtype != how->table_dtype ||
        how->loop->dtype[0] != how->table_dtype || plan->window.run.piece >= SHORT_AXIS)
        return;
    plan->write = serial->update;
    const bool smaller = strcmp(how->loop->name, "minimum") == 0;
    if (smaller || strcmp(how->loop->name, "maximum") == 0) plan->partial.combine = plan->write;
    plan->partial.identity = smaller ? __builtin_inf() : -__builtin_inf();
}

static int prepare_scatter(sd_plan *base, const sd_request *request) {
    scatter_plan *plan = (scatter_plan *)base->state;
    sd_window *window = &plan->window;
    const sd_layout *table = &request->operand[0], *values = &request->operand[1];
    const sd_int64 *params = sd_window_read(window, request, 0);
    const int64_t mode = params[0];
    const bool unique = params[1], tangled = aliases_itself(table);
    base->run = run_scatter;
    plan->application = (sd_application){NULL, table->dtype, values->dtype};
    if (mode == SET) plan->write = sd_put;
    else if (mode == ADD) plan->write = sd_adder(table->dtype);
    else plan->application.loop = (const sd_loop *)(uintptr_t)mode;
    if (mode == ADD && !plan->write && window->item != 2) return SD_UNSUPPORTED;

    sd_tile_limits limits = {TILE_SIZE / window->item, TILE_SIZE / window->item, true, mode == SET};
    if (!plan->write) limits = (sd_tile_limits){WIDENED_RUN, STAGED_ELEMENTS, false, false};
    if (!tangled && !window->empty) sd_window_turn(window);
    if (tangled || sd_item_size(values->dtype) != window->item) limits.run_elements = 1;
    sd_window_cut(window, limits);
    if (window->empty) return SD_OK;
    /* Negative zero is what adds nothing to a float, be that a zero of either sign. */
    plan->partial = (sd_combination){plan->write, -0.0, table->dtype, 0};
    if (plan->application.loop) prefer_serial(plan);

    plan->checks_first =
        params[2] && window->tiles > 1; /* a tile is checked before it is written */
    plan->depth = tangled ? window->tiles : unique ? 1 : form_lanes(window);
    plan->lanes = window->tiles / plan->depth;
    plan->distinct = sd_min(plan->depth * window->cols.piece * window->rows.piece,
                            sd_max(1, sd_layout_size(table) / window->run.whole.size));
    plan->span = base->high[0] - base->low[0];
    if (mode != SET && plan->partial.combine && !tangled && plan->lanes < FEW_LANES &&
        plan->span == sd_layout_size(table) * window->item)
        plan->partial.pieces = sd_partial_pieces(window, plan->span);
    const int64_t run_bytes = window->run.piece * window->item;
    const bool owners_pay = run_bytes >= OWNED_RUN ||
                            (window->far && (window->run.piece > 1 || plan->span > OWNED_TABLE));
    if (plan->write && !tangled && owners_pay)
        plan->most_owners = sd_min(OWNERS_OF_ITEMS + run_bytes / SD_CACHE_LINE,
                                   plan->depth / window->grain / GRAINS_PER_OWNER);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_scatter_kernel) = {prepare_scatter, sizeof(scatter_plan)};
