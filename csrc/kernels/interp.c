/* Linear interpolation in a table.
 *
 * Operands, all contiguous float64: the output; x, of the same size; the table's increasing points
 * xp and its values fp, at least one of each; and the values for x below and above it. If there are
 * several of those, there are as many tables, each for an equal share of x.
 *
 * Parameter: whether the output is instead, in int64, the last point that is not above x; which is
 * -1 below the table, and the number of points above it. */
#include "runtime/plan.h"
#include "runtime/threads.h"

enum { BLOCK = 2048, BATCH = 8, NEAR = 32 };
enum { OUT, X, XP, FP, LEFT, RIGHT };

typedef struct {
    bool locates;
    int64_t tables, size, points, blocks; /* the last three for each table */
} interp_plan;

typedef struct {
    const interp_plan *plan;
    char *const *data;
} interp_job;

/* For each x, the last point that is not above it, or else 0. The searches run side by side and
 * without branches, so that their loads overlap. Ascending x often lie just after `hint`. */
static void search(int64_t found[BATCH], const sd_float64 *x, int count, const sd_float64 *xp,
                   int64_t points, int64_t hint) {
    bool is_near = hint + NEAR < points;
    if (is_near)
        for (int k = 0; k < count; k++) is_near &= (xp[hint] <= x[k]) & (x[k] < xp[hint + NEAR]);
    for (int k = 0; k < count; k++) found[k] = is_near ? hint : 0;
    for (int64_t span = is_near ? NEAR : points; span > 1; span -= span / 2)
        for (int k = 0; k < count; k++)
            found[k] += span / 2 & -(int64_t)(xp[found[k] + span / 2] <= x[k]);
}

/* `x` lies strictly between the two points. */
SD_INLINE double on_line(double x, const sd_float64 *xp, const sd_float64 *fp) {
    double slope = (fp[1] - fp[0]) / (xp[1] - xp[0]), value = slope * (x - xp[0]) + fp[0];
    if (SD_UNLIKELY(value != value)) /* an infinite value spoils a line that starts from it */
        return fp[0] == fp[1] ? fp[0] : slope * (x - xp[1]) + fp[1];
    return value;
}

static void interp_block(const interp_job *job, int64_t table, int64_t block) {
    const interp_plan *plan = job->plan;
    const bool locates = plan->locates;
    sd_float64 *out = (sd_float64 *)job->data[OUT] + table * plan->size;
    const sd_float64 *x = (const sd_float64 *)job->data[X] + table * plan->size;
    const sd_float64 *xp = (const sd_float64 *)job->data[XP] + table * plan->points;
    const sd_float64 *fp = (const sd_float64 *)job->data[FP] + table * plan->points;
    const double left = ((const sd_float64 *)job->data[LEFT])[table];
    const double right = ((const sd_float64 *)job->data[RIGHT])[table];
    const int64_t last = plan->points - 1, stop = sd_min((block + 1) * BLOCK, plan->size);
    int64_t found[BATCH], j = last;
    for (int64_t i = block * BLOCK; i < stop; i += BATCH) {
        const int count = (int)sd_min(BATCH, stop - i);
        /* Neighbours often share an interval. */
        bool same = j < last && !locates;
        if (same)
            for (int k = 0; k < count; k++) same &= (xp[j] <= x[i + k]) & (x[i + k] < xp[j + 1]);
        if (same) {
            for (int k = 0; k < count; k++)
                out[i + k] = x[i + k] == xp[j] ? fp[j] : on_line(x[i + k], xp + j, fp + j);
            continue;
        }
        search(found, x + i, count, xp, last + 1, j);
        for (int k = 0; k < count; k++) {
            const double at = x[i + k];
            j = found[k];
            if (locates) {
                ((sd_int64 *)out)[i + k] = j - (at < xp[j]) + (j == last && at > xp[j]);
                continue;
            }
            out[i + k] = at > xp[j] && j < last ? on_line(at, xp + j, fp + j)
                         : at == xp[j]          ? fp[j]
                         : at < xp[j]           ? left
                         : at > xp[j]           ? right
                                                : at + xp[j];
        }
    }
}

static int interp_blocks(void *context, int64_t begin, int64_t end) {
    const interp_job *job = context;
    for (int64_t task = begin; task < end; task++)
        interp_block(job, task / job->plan->blocks, task % job->plan->blocks);
    return SD_OK;
}

static int run_interp(const sd_plan *base, char *const *data) {
    interp_job job = {(const interp_plan *)base->state, data};
    return sd_parallel_for(job.plan->tables * job.plan->blocks, BLOCK / job.plan->size,
                           interp_blocks, &job);
}

static int prepare_interp(sd_plan *base, const sd_request *request) {
    interp_plan *plan = (interp_plan *)base->state;
    base->run = sd_run_nothing;
    if (sd_layout_size(&request->operand[X]) == 0) return SD_OK;
    plan->locates = request->params[0];
    plan->tables = sd_layout_size(&request->operand[LEFT]);
    plan->size = sd_layout_size(&request->operand[X]) / plan->tables;
    plan->points = sd_layout_size(&request->operand[XP]) / plan->tables;
    plan->blocks = sd_ceil_div(plan->size, BLOCK);
    base->run = run_interp;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_interp_kernel) = {prepare_interp, sizeof(interp_plan)};
