/* Cross entropy of logits. Built once for each of: float32 float64 */
#include "kernels/rows/exponentials.h"

/* A row's loss is the sum of mass * (log(1 + rest) + PEAK - x) over its classes. The mass has a
 * dense part, from probabilities and from smoothing, and a part that lies on the label. */
enum { ON_TARGET = FIRST_OWN_STAT, ON_EACH, DENSE_MASS, DENSE_GAP, SLOPE, AT_LABEL };
enum { FACTOR_TAIL = DENSE_GAP };       /* which only the forward pass reads */
enum { LABEL_LOGIT = 2, LABEL_WEIGHT }; /* sums, after the two of `sd_sum_powers` */
enum { IGNORED = -1 };

static const entropy_plan *plan_of(const tile *t) { return (const entropy_plan *)t->plan; }

static bool has_labels(const rows_plan *plan) { return plan->slot[LABEL].operand >= 0; }

static bool is_dense(const tile *t) { return !has_labels(t->plan) || plan_of(t)->smoothing > 0; }

static bool is_ignored(const entropy_plan *plan, int64_t label) {
    return plan->may_ignore & (label == plan->ignored_label);
}

SD_INLINE double class_weight(const rows_plan *plan, char *const *data, int64_t label) {
    const rows_slot *slot = &plan->slot[WEIGHT];
    char *from = data[slot->operand] + label * plan->positions.axis[0].stride[WEIGHT];
    if (slot->dtype == DTYPE) return *(const elem *)from;
    double weight;
    sd_convert_block(sd_dense_block(&weight, 1, 8), SD_float64, (sd_block){from, 0, 0}, slot->dtype,
                     1, 1);
    return weight;
}

/* Checks the labels, and finds what the losses' sum is divided by. */
static int check_labels(const entropy_plan *plan, char *const *data, double *divisor) {
    const rows_plan *rows = &plan->rows;
    sd_axes runs = rows->tiles; /* the same rows, cut anew: a tile may have only one */
    runs.axis[rows->cut.position] = rows->cut.whole;
    const sd_cut cut = sd_axes_cut(&runs, rows->cut.position, MAX_ROWS);
    const bool weighs = rows->slot[WEIGHT].operand >= 0 && plan->reduction == AVERAGE_LOSSES;
    double total = 0;
    sd_cursor at;
    sd_cursor_seek(&at, &runs, 0);
    for (int64_t left = sd_axes_size(&runs); left > 0; left--, sd_cursor_next(&at, &runs)) {
        int64_t labels[MAX_ROWS], count = sd_piece_at(&cut, &at), kept = 0, valid = 0;
        if (!has_labels(rows)) {
            total += (double)count;
            continue;
        }
        sd_block from = {data[rows->slot[LABEL].operand] + at.offset[LABEL], 0,
                         cut.whole.stride[LABEL]};
        sd_convert_block(sd_dense_block(labels, count, 8), SD_int64, from, rows->slot[LABEL].dtype,
                         1, count);
        for (int64_t r = 0; r < count; r++) {
            int64_t counts = !is_ignored(plan, labels[r]);
            kept += counts;
            valid += counts & ((uint64_t)labels[r] < (uint64_t)rows->length);
        }
        if (valid < kept) return SD_BAD_VALUE;
        double weights = 0;
        for (int64_t r = 0; weighs && r < count; r++)
            if (!is_ignored(plan, labels[r])) weights += class_weight(rows, data, labels[r]);
        total += weighs ? weights : (double)kept;
    }
    *divisor = plan->reduction == AVERAGE_LOSSES ? total : 1;
    return SD_OK;
}

/* Where a row's label lies in the panel, or -1. Labels are never trusted as addresses: another
 * thread may have changed them since the check. */
SD_INLINE int64_t label_within(const panel *p, int64_t row) {
    uint64_t position = (uint64_t)(p->tile->label[row] - p->first);
    return position < (uint64_t)p->count ? (int64_t)position : -1;
}

static void sum_powers_and_pick(const panel *given) {
    sd_sum_powers(given);
    const panel p = *given;
    const bool weighs = p.tile->plan->slot[WEIGHT].operand >= 0;
    for (int64_t r = 0; r < p.rows; r++) {
        int64_t position = label_within(&p, r);
        p.sum[LABEL_LOGIT][r] = position < 0 ? 0 : *element_of(&p, X, r, position);
        p.sum[LABEL_WEIGHT][r] = position < 0 ? 0
                                 : weighs     ? *element_of(&p, WEIGHT, r, position)
                                              : 1;
    }
}

SD_INLINE vec dense_mass(const place *at) {
    return fetch(at, WEIGHT) * vfma(fetch(at, PAIRED), stat(at, ON_TARGET), stat(at, ON_EACH));
}

SD_INLINE void dense_step(const place *at, vec *sums) {
    vec mass = dense_mass(at), gap = stat(at, PEAK) - fetch(at, X);
    fetch_ahead(at, PAIRED);
    sums[0] += mass;
    /* A class without mass costs nothing, even if its logit is -inf. */
    sums[1] = pick(is_equal(mass, splat(0)), sums[1], vfma(mass, gap, sums[1]));
}
static void sum_dense(const panel *p) { visit(p, dense_step, 2, SUMS_BY_ROW, 1); }

/* Sets the labels and the stats up to DENSE_GAP, and sums the powers, which it `writes` to OUT or
 * not. */
static void measure(tile *t, bool writes) {
    const entropy_plan *plan = plan_of(t);
    const bool labelled = has_labels(t->plan);
    if (labelled) sd_read_rows(t, LABEL, t->label, SD_int64);
    for (int64_t r = 0; r < t->rows; r++)
        t->label[r] = !labelled ? INT64_MAX : is_ignored(plan, t->label[r]) ? IGNORED : t->label[r];
    sd_find_peaks(t);
    EACH_VECTOR(r, t) {
        store(&t->stat[ON_TARGET][r], splat((elem)(1 - plan->smoothing)));
        store(&t->stat[ON_EACH][r], splat((elem)(plan->smoothing / (double)t->plan->length)));
    }
    if (is_dense(t))
        sd_sweep(t, &(sweep){sum_dense, SLOT(X) | SLOT(PAIRED) | SLOT(WEIGHT), .sums = 2});
    EACH_VECTOR(r, t) {
        store(&t->stat[DENSE_MASS][r], is_dense(t) ? load(&t->sum[0][r]) : splat(0));
        store(&t->stat[DENSE_GAP][r], is_dense(t) ? load(&t->sum[1][r]) : splat(0));
    }
    unsigned reads = SLOT(X) | (t->plan->slot[WEIGHT].operand < 0 ? 0 : SLOT(WEIGHT));
    sd_sweep(t, &(sweep){sum_powers_and_pick, reads, writes, 4, SUMS_BY_ROW});
}

SD_INLINE vec label_mass(const tile *t, int64_t r) {
    return load(&t->sum[LABEL_WEIGHT][r]) * load(&t->stat[ON_TARGET][r]);
}

SD_INLINE vec label_gap(const tile *t, int64_t r) {
    return load(&t->stat[PEAK][r]) - load(&t->sum[LABEL_LOGIT][r]);
}

static void forward(tile *t) {
    elem *losses = t->sum[0];
    measure(t, false);
    EACH_VECTOR(r, t) {
        vec mass = label_mass(t, r), log_sum = vlog1p(rest_of_powers(t, r));
        vec gaps = load(&t->stat[DENSE_GAP][r]) +
                   pick(is_equal(mass, splat(0)), splat(0), mass * label_gap(t, r));
        vec loss = vfma(mass + load(&t->stat[DENSE_MASS][r]), log_sum, gaps);
        store(&losses[r], t->plan->length ? loss : splat(0));
    }
    for (int64_t r = 0; r < t->rows; r++) losses[r] = t->label[r] == IGNORED ? 0 : losses[r];
    if (!t->totals) {
        sd_write_rows(t, PER_ROW, losses);
        return;
    }
    double parts[8] = {0};
    for (int64_t r = t->rows; r % 8; r++) losses[r] = 0;
    ROLLED for (int64_t r = 0; r < t->rows; r += 8) EACH (i, 8) parts[i] += losses[r + i];
    EACH (i, 4) parts[i] += parts[i + 4];
    *t->totals += (parts[0] + parts[2]) + (parts[1] + parts[3]);
}

int SD_TYPED(sd_entropy)(const sd_plan *base, char *const *data) {
    const entropy_plan *plan = (const entropy_plan *)base->state;
    rows_job job = {&plan->rows, data, forward, .total_count = plan->reduction != KEEP_LOSSES};
    double divisor;
    int status = check_labels(plan, data, &divisor);
    if (status == SD_OK) status = sd_each_tile(&job, EXP_GRAIN);
    if (status != SD_OK || !job.total_count) return status;
    double loss = *job.totals / divisor;
    sd_convert_block((sd_block){data[0], 0, 0}, plan->rows.slot[PER_ROW].dtype,
                     sd_dense_block(&loss, 1, 8), SD_float64, 1, 1);
    sd_release_totals(&job);
    return SD_OK;
}

SD_INLINE void dense_gradient_step(const place *at, vec *sums) {
    (void)sums;
    fetch_ahead(at, OUT);
    const vec power = fetch(at, OUT);
    const vec head = power * stat(at, FACTOR) - stat(at, SLOPE) * dense_mass(at);
    emit(at, vfma(power, stat(at, FACTOR_TAIL), head));
}

static void write_gradient(const panel *given) {
    const tile *t = given->tile;
    if (!sd_keeps_output(t->plan)) sd_sum_powers(given);
    if (is_dense(t)) visit(given, dense_gradient_step, 0, SUMS_BY_ROW, 1);
    else sd_scale_powers(given);
    const panel p = *given;
    for (int64_t r = 0; r < p.rows; r++) {
        int64_t position = label_within(&p, r);
        if (position >= 0) *element_of(&p, OUT, r, position) = t->stat[AT_LABEL][r];
        else if (t->label[r] == IGNORED && !isfinite(t->stat[FACTOR][r]))
            for (int64_t i = 0; i < p.count; i++) *element_of(&p, OUT, r, i) = 0;
    }
}

static void backward(tile *t) {
    const elem divisor = (elem) * (const double *)t->job->context;
    elem *slopes = t->stat[SLOPE];
    measure(t, true);
    sd_read_rows(t, PER_ROW, slopes, DTYPE);
    for (int64_t r = 0; r < t->rows; r++)
        slopes[r] = t->label[r] == IGNORED ? 0 : slopes[r] / divisor;
    EACH_VECTOR(r, t) {
        vec rest = rest_of_powers(t, r), share = 1 / (1 + rest), slope = load(&slopes[r]);
        vec mass = label_mass(t, r), dense = load(&t->stat[DENSE_MASS][r]);
        vec power = vexp(-label_gap(t, r));
        vec smooth = load(&t->sum[LABEL_WEIGHT][r]) * load(&t->stat[ON_EACH][r]);
        /* The label's probability less 1, in a form that does not cancel where it dominates. */
        vec shortfall = ((power - 1) - rest) * share;
        /* Likewise for probabilities: a factor near the whole is given as that, less a tail. */
        vec whole = slope * (mass + dense);
        vtest is_split = is_less(rest, splat(has_labels(t->plan) ? 0 : 0.25));
        store(&t->stat[FACTOR][r], pick(is_split, whole, whole * share));
        store(&t->stat[FACTOR_TAIL][r], pick(is_split, -whole * (rest * share), splat(0)));
        store(&t->stat[AT_LABEL][r], slope * vfma(mass, shortfall, dense * power * share - smooth));
    }
    unsigned reads = sd_keeps_output(t->plan) ? SLOT(OUT) : SLOT(X);
    if (is_dense(t)) reads |= SLOT(PAIRED) | SLOT(WEIGHT);
    sd_sweep(t, &(sweep){write_gradient, reads, .writes = true});
}

int SD_TYPED(sd_entropy_backward)(const sd_plan *base, char *const *data) {
    const entropy_plan *plan = (const entropy_plan *)base->state;
    double divisor;
    rows_job job = {&plan->rows, data, backward, .context = &divisor};
    int status = check_labels(plan, data, &divisor);
    return status == SD_OK ? sd_each_tile(&job, EXP_GRAIN) : status;
}
