/* Linear interpolation in a table.
 *
 * Operands, all contiguous float64: the output; x, of the same size; the table's increasing points
 * xp and its values fp, at least one of each; and the single values for x below and above it. */
#include "runtime/plan.h"
#include "runtime/threads.h"

enum { BLOCK = 2048, BATCH = 8 };
enum { OUT, X, XP, FP, LEFT, RIGHT };

typedef struct {
    int64_t size, points;
} interp_plan;

typedef struct {
    const interp_plan *plan;
    char *const *data;
} interp_job;

/* For each x, the last point that is not above it, or else 0. The searches run side by side and
 * without branches, so that their loads overlap. */
static void search(int64_t found[BATCH], const sd_float64 *x, int count, const sd_float64 *xp,
                   int64_t points) {
    for (int k = 0; k < count; k++) found[k] = 0;
    for (int64_t span = points; span > 1; span -= span / 2)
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

static int interp_blocks(void *context, int64_t begin, int64_t end) {
    const interp_job *job = context;
    sd_float64 *out = (sd_float64 *)job->data[OUT];
    const sd_float64 *x = (const sd_float64 *)job->data[X], *xp = (const sd_float64 *)job->data[XP],
                     *fp = (const sd_float64 *)job->data[FP];
    const double left = *(const sd_float64 *)job->data[LEFT],
                 right = *(const sd_float64 *)job->data[RIGHT];
    const int64_t last = job->plan->points - 1, stop = sd_min(end * BLOCK, job->plan->size);
    int64_t found[BATCH], j = 0;
    for (int64_t i = begin * BLOCK; i < stop; i += BATCH) {
        const int count = (int)sd_min(BATCH, stop - i);
        /* Neighbours often share an interval. A block never looks back at the one before. */
        bool same = i % BLOCK != 0 && j < last;
        if (same)
            for (int k = 0; k < count; k++) same &= (xp[j] < x[i + k]) & (x[i + k] < xp[j + 1]);
        if (same) {
            for (int k = 0; k < count; k++) out[i + k] = on_line(x[i + k], xp + j, fp + j);
            continue;
        }
        search(found, x + i, count, xp, last + 1);
        for (int k = 0; k < count; k++) {
            const double at = x[i + k];
            j = found[k];
            out[i + k] = at > xp[j] && j < last ? on_line(at, xp + j, fp + j)
                         : at == xp[j]          ? fp[j]
                         : at < xp[j]           ? left
                         : at > xp[j]           ? right
                                                : at + xp[j];
        }
    }
    return SD_OK;
}

static int run_interp(const sd_plan *base, char *const *data) {
    interp_job job = {(const interp_plan *)base->state, data};
    return sd_parallel_for(sd_ceil_div(job.plan->size, BLOCK), 1, interp_blocks, &job);
}

static int prepare_interp(sd_plan *base, const sd_request *request) {
    interp_plan *plan = (interp_plan *)base->state;
    plan->size = sd_layout_size(&request->operand[X]);
    plan->points = sd_layout_size(&request->operand[XP]);
    base->run = run_interp;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_interp_kernel) = {prepare_interp, sizeof(interp_plan)};
