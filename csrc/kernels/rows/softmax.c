/* Softmax, its logarithm, and their backward passes. Built once for each of: float32 float64 */
#include "kernels/rows/exponentials.h"

enum { LOG_SUM = FIRST_OWN_STAT, PROJECTION };

SD_INLINE void peak_step(const place *at, vec *sums) {
    sums[0] = vgreater_of(fetch(at, X), sums[0]);
}
static void run_peaks(const panel *p) { visit(p, peak_step, 1, PEAK_BY_ROW, 2); }

void sd_find_peaks(tile *t) {
    sd_sweep(t, &(sweep){run_peaks, SLOT(X), false, 1, PEAK_BY_ROW});
    /* Adding zero makes one peak of -0 and 0, whichever was met first. */
    EACH_VECTOR(r, t) store(&t->stat[PEAK][r], load(&t->sum[0][r]) + 0);
}

SD_INLINE void power_step(const place *at, vec *sums) {
    vec power = exp_of_gap(fetch(at, X) - stat(at, PEAK));
    fetch_ahead(at, X);
    sums[0] += power;
    emit(at, power);
}
SD_NOINLINE void write_powers(const panel *p) { visit(p, power_step, 1, SUMS_BY_ROW, 1); }

SD_INLINE void scale_step(const place *at, vec *sums) {
    (void)sums;
    fetch_ahead(at, OUT);
    emit(at, fetch(at, OUT) * stat(at, FACTOR));
}
__attribute__((noinline)) void sd_scale_powers(const panel *p) {
    visit(p, scale_step, 0, SUMS_BY_ROW, 2);
}

static void write_and_scale_powers(const panel *p) {
    write_powers(p);
    sd_scale_powers(p);
}

static void softmax(tile *t) {
    sd_find_peaks(t);
    sd_sweep(t, &(sweep){write_powers, SLOT(X), true, 1, SUMS_BY_ROW});
    EACH_VECTOR(r, t) store(&t->stat[FACTOR][r], 1 / load(&t->sum[0][r]));
    if (sd_keeps_output(t->plan)) sd_sweep(t, &(sweep){sd_scale_powers, SLOT(OUT), .writes = true});
    else sd_sweep(t, &(sweep){write_and_scale_powers, SLOT(X), .writes = true});
}

SD_INLINE void power_sum_step(const place *at, vec *sums) {
    vec gap = fetch(at, X) - stat(at, PEAK), power = exp_of_gap(gap);
    vtest is_peak = is_equal(gap, splat(0));
    fetch_ahead(at, X);
    sums[0] = pick(is_peak, sums[0], sums[0] + power);
    sums[1] = pick(is_peak, sums[1] + 1, sums[1]);
    if (at->panel.data[OUT]) emit(at, power);
}
void sd_sum_powers(const panel *p) { visit(p, power_sum_step, 2, SUMS_BY_ROW, 1); }

SD_INLINE void shift_step(const place *at, vec *sums) {
    (void)sums;
    fetch_ahead(at, OUT);
    emit(at, (fetch(at, X) - stat(at, PEAK)) - stat(at, LOG_SUM));
}
static void write_shifted(const panel *p) { visit(p, shift_step, 0, SUMS_BY_ROW, 2); }

static void log_softmax(tile *t) {
    sd_find_peaks(t);
    sd_sweep(t, &(sweep){sd_sum_powers, SLOT(X), false, 2, SUMS_BY_ROW});
    EACH_VECTOR(r, t) store(&t->stat[LOG_SUM][r], vlog1p(rest_of_powers(t, r)));
    sd_sweep(t, &(sweep){write_shifted, SLOT(X), .writes = true});
}

int SD_TYPED(sd_softmax)(const sd_plan *base, char *const *data) {
    const softmax_plan *plan = (const softmax_plan *)base->state;
    rows_job job = {&plan->rows, data, .operation = plan->is_log ? log_softmax : softmax};
    return sd_each_tile(&job, EXP_GRAIN);
}

/* In the backward passes, X is the forward result and PAIRED its cotangent. */

SD_INLINE void dot_step(const place *at, vec *sums) {
    fetch_ahead(at, OUT);
    sums[0] = vfma(fetch(at, X), fetch(at, PAIRED), sums[0]);
}
static void sum_products(const panel *p) { visit(p, dot_step, 1, SUMS_BY_ROW, 2); }

SD_INLINE void gradient_step(const place *at, vec *sums) {
    (void)sums;
    fetch_ahead(at, X), fetch_ahead(at, PAIRED);
    emit(at, fetch(at, X) * (fetch(at, PAIRED) - stat(at, PROJECTION)));
}
static void write_gradient(const panel *p) { visit(p, gradient_step, 0, SUMS_BY_ROW, 1); }

SD_INLINE void cotangent_step(const place *at, vec *sums) {
    fetch_ahead(at, OUT);
    sums[0] += fetch(at, PAIRED);
}
static void sum_cotangents(const panel *p) { visit(p, cotangent_step, 1, SUMS_BY_ROW, 2); }

SD_NOINLINE vec less_one(vec logs) { return vexpm1(logs); }

/* A probability near 1 would round away what the other classes leave to it. */
SD_INLINE void log_gradient_step(const place *at, vec *sums) {
    (void)sums;
    fetch_ahead(at, X), fetch_ahead(at, PAIRED);
    const vec logs = fetch(at, X), g = fetch(at, PAIRED), total = stat(at, PROJECTION);
    const vtest dominates = is_less(splat((elem)-0x1p-4), logs);
    vec gradient = vfma(exp_of_gap(logs), -total, g);
    if (SD_UNLIKELY(any_lane(dominates)))
        gradient = pick(dominates, vfma(less_one(logs), -total, g - total), gradient);
    emit(at, gradient);
}
static void write_log_gradient(const panel *p) { visit(p, log_gradient_step, 0, SUMS_BY_ROW, 1); }

static void backward(tile *t) {
    const bool is_log = ((const softmax_plan *)t->plan)->is_log;
    const unsigned both = SLOT(X) | SLOT(PAIRED);
    if (is_log) sd_sweep(t, &(sweep){sum_cotangents, SLOT(PAIRED), .sums = 1});
    else sd_sweep(t, &(sweep){sum_products, both, .sums = 1});
    EACH_VECTOR(r, t) store(&t->stat[PROJECTION][r], load(&t->sum[0][r]));
    sd_sweep(t, &(sweep){is_log ? write_log_gradient : write_gradient, both, .writes = true});
}

int SD_TYPED(sd_softmax_backward)(const sd_plan *base, char *const *data) {
    rows_job job = {(const rows_plan *)base->state, data, .operation = backward};
    return sd_each_tile(&job, 2 * EXP_GRAIN);
}
