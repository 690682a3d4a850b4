/* The layer norm and the RMS norm. Built once for each of: float32 float64 */
#include "kernels/rows/visit.h"

/* An element's deviation is (x * SHRINK - PIVOT) - OFFSET. One sweep with no pivot will do for most
 * rows. Where the mean exceeds the spread the variance would cancel, so that mean becomes the pivot
 * of another sweep, and the offset is what it has missed. SHRINK is 1 unless squares overflow. */
enum { SHRINK, PIVOT, OFFSET, INVERSE_SPREAD, GAIN, MEAN_COTANGENT, PROJECTION };
enum { NORM_GRAIN = 8 << 10 };

#define SHRUNK ((elem)(ITEM == 4 ? 0x1p-80 : 0x1p-540))

SD_INLINE vec from_pivot(const place *at) {
    return vfma(fetch(at, X), stat(at, SHRINK), -stat(at, PIVOT));
}

SD_INLINE vec normalized(const place *at) {
    return (from_pivot(at) - stat(at, OFFSET)) * stat(at, INVERSE_SPREAD);
}

SD_INLINE void moments_step(const place *at, vec *sums) {
    vec d = from_pivot(at);
    fetch_ahead(at, X);
    sums[0] += d;
    sums[1] = vfma(d, d, sums[1]);
}
static void sum_moments(const panel *p) { visit(p, moments_step, 2, SUMS_BY_ROW, 2); }

/* Sets OFFSET and the variance from the sums. If `may_adjust`, it prepares the rows that need
 * another sweep, and tells whether there are any. The others will get the same sums again. */
static bool settle_moments(tile *t, elem *variances, bool may_adjust) {
    const bool centres = ((const norm_plan *)t->plan)->centres;
    const elem length = (elem)t->plan->length;
    bool again = false;
    EACH_VECTOR(r, t) {
        vec offset = centres ? load(&t->sum[0][r]) / length : splat(0);
        vec square = load(&t->sum[1][r]) / length, variance = vfma(-offset, offset, square);
        store(&t->stat[OFFSET][r], offset);
        store(&variances[r], vgreater_of(splat(0), variance));
        vec pivot = load(&t->stat[PIVOT][r]), shrink = load(&t->stat[SHRINK][r]);
        vtest overflows = is_equal(square, splat(INFINITE)) & is_equal(shrink, splat(1));
        vtest cancels = is_less(variance, offset * offset) & is_equal(pivot, splat(0));
        if (!may_adjust || !any_lane((overflows | cancels) & first_lanes(t->rows - r))) continue;
        store(&t->stat[SHRINK][r], pick(overflows, splat(SHRUNK), shrink));
        store(&t->stat[PIVOT][r], pick(overflows, splat(0), pick(cancels, offset, pivot)));
        again = true;
    }
    return again;
}

/* Sets the stats up to GAIN, with a sweep whose first two sums are those of `moments_step`. */
static void measure(tile *t, const sweep *moments) {
    const elem eps = (elem)((const norm_plan *)t->plan)->eps;
    elem *variances = t->stat[GAIN];
    EACH_VECTOR(r, t) store(&t->stat[SHRINK][r], splat(1)), store(&t->stat[PIVOT][r], splat(0));
    int adjustments = 2; /* one for the size, and one for the pivot */
    do sd_sweep(t, moments);
    while (settle_moments(t, variances, adjustments-- > 0));
    EACH_VECTOR(r, t) {
        vec variance = load(&variances[r]);
        /* In a constant row eps is all there is, and must not vanish. */
        vec shrink = pick(is_equal(variance, splat(0)), splat(1), load(&t->stat[SHRINK][r]));
        vec inverse = 1 / vsqrt(variance + eps * shrink * shrink);
        store(&t->stat[INVERSE_SPREAD][r], inverse);
        store(&t->stat[GAIN][r], inverse * shrink);
    }
}

SD_INLINE void norm_step(const place *at, vec *sums) {
    (void)sums;
    fetch_ahead(at, OUT);
    emit(at, vfma(normalized(at), fetch(at, WEIGHT), fetch(at, BIAS)));
}
static void write_norm(const panel *p) { visit(p, norm_step, 0, SUMS_BY_ROW, 1); }

static void forward(tile *t) {
    measure(t, &(sweep){sum_moments, SLOT(X), .sums = 2});
    sd_sweep(t, &(sweep){write_norm, SLOT(X) | SLOT(WEIGHT) | SLOT(BIAS), .writes = true});
}

int SD_TYPED(sd_norm)(const sd_plan *base, char *const *data) {
    rows_job job = {(const rows_plan *)base->state, data, .operation = forward};
    return sd_each_tile(&job, NORM_GRAIN);
}

SD_INLINE void projections_step(const place *at, vec *sums) {
    vec g = fetch(at, PAIRED) * fetch(at, WEIGHT);
    moments_step(at, sums);
    sums[2] += g;
    sums[3] = vfma(g, from_pivot(at), sums[3]);
}
static void sum_projections(const panel *p) { visit(p, projections_step, 4, SUMS_BY_ROW, 1); }

SD_INLINE void gradient_step(const place *at, vec *sums) {
    (void)sums;
    vec g = fetch(at, PAIRED) * fetch(at, WEIGHT) - stat(at, MEAN_COTANGENT);
    fetch_ahead(at, OUT), fetch_ahead(at, PAIRED);
    emit(at, vfma(normalized(at), -stat(at, PROJECTION), g) * stat(at, GAIN));
}
static void write_gradient(const panel *p) { visit(p, gradient_step, 0, SUMS_BY_ROW, 1); }

SD_INLINE void parameters_step(const place *at, vec *sums) {
    vec g = fetch(at, PAIRED);
    sums[0] = vfma(g, normalized(at), sums[0]);
    sums[1] += g;
}
static void sum_parameters(const panel *p) { visit(p, parameters_step, 2, SUMS_BY_POSITION, 1); }

static void backward(tile *t) {
    const norm_plan *plan = (const norm_plan *)t->plan;
    const unsigned both = SLOT(X) | SLOT(PAIRED);
    const elem length = (elem)t->plan->length;
    measure(t, &(sweep){sum_projections, both | SLOT(WEIGHT), .sums = 4});
    EACH_VECTOR(r, t) {
        vec mean = plan->centres ? load(&t->sum[2][r]) / length : splat(0);
        vec product = vfma(-load(&t->stat[OFFSET][r]), mean, load(&t->sum[3][r]) / length);
        store(&t->stat[MEAN_COTANGENT][r], mean);
        store(&t->stat[PROJECTION][r], product * load(&t->stat[INVERSE_SPREAD][r]));
    }
    if (t->recent) sd_sweep(t, &(sweep){sum_parameters, both, false, 2, SUMS_BY_POSITION});
    if (t->plan->slot[OUT].operand >= 0)
        sd_sweep(t, &(sweep){write_gradient, both | SLOT(WEIGHT), .writes = true});
}

int SD_TYPED(sd_norm_backward)(const sd_plan *base, char *const *data) {
    const norm_plan *plan = (const norm_plan *)base->state;
    rows_job job = {&plan->rows, data, .operation = backward};
    job.total_count = plan->rows.slot[TOTALS].operand < 0 ? 0 : 2;
    int status = sd_each_tile(&job, NORM_GRAIN / 2);
    if (status != SD_OK || !job.total_count) return status;
    for (int k = 0; k < 2; k++)
        if (plan->total_offset[k] >= 0) sd_store_totals(&job, k, plan->total_offset[k]);
    sd_release_totals(&job);
    return SD_OK;
}
