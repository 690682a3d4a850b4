/* The Poisson and binomial distributions.
 *
 * Small means take inversion. The others take Hormann's transformed rejection with a squeeze (PTRS
 * and BTRS), whose constants these are. Its final test is written in terms of the distance from the
 * mode, since a difference of log-factorials would cancel to noise when the mean is large.
 *
 * Built once for each of: float64 */
#include "kernels/random/portable_math.h"
#include "kernels/random/sampler.h"

#define SMALL_MEAN 10
#define MAX_POISSON_MEAN 9.223372006484771e18 /* ten deviations short of 2**63 */

/* log(k!) less Stirling's (k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2. */
static double stirling_error(int64_t k) {
    static const double first[] = {
        0.08106146679532726,  0.0413406959554093,    0.02767792568499834,  0.020790672103765093,
        0.016644691189821193, 0.013876128823070748,  0.01189670994589177,  0.010411265261972096,
        0.009255462182712733, 0.00833056343336287,   0.007573675487951841, 0.00694284010720953,
        0.006408994188004207, 0.0059513701127588475, 0.005554733551962801, 0.0052076559196096404,
    };
    static const double series[] = {1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188};
    if (k < (int64_t)SD_LENGTH(first)) return first[k];
    double inverse = 1 / ((double)k + 1);
    return inverse * polynomial(inverse * inverse, series, 1, SD_LENGTH(series));
}

/* All that depends on the parameters alone. It is kept while they stay the same. */
typedef struct {
    const sd_batch *batch;
    sd_int64 *out;
    int64_t trials; /* INT64_MAX for Poisson */
    double parameter;
    bool inverts;
    /* Inversion: P(0), and P(k) / P(k - 1) = growth / k - decay. */
    double at_zero, growth, decay;
    /* Rejection: the proposal is mode + floor((2a / s + b) u + shift), where s = 1/2 - |u|. */
    int64_t mode;
    double a, b, shift, squeeze, height;
    double log_slope, mode_error; /* of the binomial */
} counter;

SD_INLINE bool try_inversion(const counter *c, uint64_t block, int64_t *result) {
    double left = unit_interval(block), mass = c->at_zero;
    int64_t k = 0;
    while (left >= mass) {
        /* Rounding may leave the sum of all masses short of the uniform number. */
        if (k == c->trials || mass < 0x1p-70) return false;
        left -= mass;
        mass *= c->growth / (double)++k - c->decay;
    }
    *result = k;
    return true;
}

typedef double (*log_mass)(counter *c, int64_t k);

SD_INLINE bool try_rejection(counter *c, uint64_t block, uint64_t second_block, log_mass density,
                             int64_t *result) {
    double u = unit_interval(block) - 0.5, v = 1 - unit_interval(second_block);
    double s = 0.5 - __builtin_fabs(u), distance = (2 * c->a / s + c->b) * u + c->shift;
    if (!(__builtin_fabs(distance) < 0x1p62)) return false;
    int64_t steps = (int64_t)distance - (distance < (double)(int64_t)distance);
    if (steps < -c->mode || steps > c->trials - c->mode) return false;
    *result = c->mode + steps;
    if (s >= 0.07 && v <= c->squeeze) return true;
    return portable_log(v * c->height / (c->a / (s * s) + c->b)) <= density(c, *result);
}

static void set_poisson(counter *c, double mean) {
    c->parameter = mean;
    c->inverts = mean < SMALL_MEAN;
    if (c->inverts) {
        c->at_zero = portable_exp(-mean), c->growth = mean;
        return;
    }
    double deviation = real_sqrt(mean);
    c->mode = (int64_t)mean;
    c->shift = (mean - (double)c->mode) + 0.43;
    c->b = 0.931 + 2.53 * deviation;
    c->a = -0.059 + 0.02483 * c->b;
    c->squeeze = 0.9277 - 3.6224 / (c->b - 2);
    c->height = (1.1239 + 1.1328 / (c->b - 3.4)) * deviation * real_sqrt(4 * HALF_PI);
}

/* log(P(k) * sqrt(2 pi mean)) */
static double poisson_density(counter *c, int64_t k) {
    double mean = c->parameter, beyond = (double)(k - c->mode) + 1 - (mean - (double)c->mode);
    if (beyond <= -mean) return -mean; /* k is lost in the rounding of a huge mean */
    return beyond - ((double)k + 0.5) * portable_log1p(beyond / mean) - stirling_error(k);
}

SD_INLINE bool try_poisson(void *state, int i, uint64_t block, uint64_t second_block) {
    counter *c = state;
    double mean = c->batch->column[0].float64[i];
    if (mean != c->parameter) set_poisson(c, mean);
    int64_t k = 0;
    bool accepted = c->inverts ? try_inversion(c, block, &k)
                               : try_rejection(c, block, second_block, poisson_density, &k);
    c->out[i] = k;
    return accepted;
}

/* For p up to 1/2. */
static void set_binomial(counter *c, int64_t trials, double p) {
    double n = (double)trials, q = 1 - p, mean = n * p, odds = p / q;
    c->trials = trials, c->parameter = p;
    c->inverts = mean < SMALL_MEAN;
    if (c->inverts) {
        c->at_zero = portable_exp(n * portable_log1p(-p));
        c->growth = (n + 1) * odds, c->decay = odds;
        return;
    }
    double deviation = real_sqrt(mean * q);
    c->mode = (int64_t)((n + 1) * p);
    c->shift = (mean - (double)c->mode) + 0.5;
    c->b = 1.15 + 2.53 * deviation;
    c->a = -0.0873 + 0.0248 * c->b + 0.01 * p;
    c->squeeze = 0.92 - 4.2 / c->b;
    c->height = (2.83 + 5.1 / c->b) * deviation;
    c->mode_error = 0; /* the squeeze often makes it needless */
}

/* log(P(k) / P(mode)) */
static double binomial_density(counter *c, int64_t k) {
    double steps = (double)(k - c->mode), p = c->parameter;
    double successes = (double)c->mode + 1, failures = (double)(c->trials - c->mode) + 1;
    if (steps <= -successes || steps >= failures) return -__builtin_inf(); /* by rounding */
    if (c->mode_error == 0) {
        c->log_slope = portable_log(failures * p / (successes * (1 - p)));
        c->mode_error = stirling_error(c->mode) + stirling_error(c->trials - c->mode);
    }
    return steps * c->log_slope - ((double)k + 0.5) * portable_log1p(steps / successes) -
           ((double)(c->trials - k) + 0.5) * portable_log1p(-steps / failures) +
           (c->mode_error - stirling_error(k) - stirling_error(c->trials - k));
}

SD_INLINE bool try_binomial(void *state, int i, uint64_t block, uint64_t second_block) {
    counter *c = state;
    int64_t trials = c->batch->column[0].int64[i], k = 0;
    double p = c->batch->column[1].float64[i], rarer = p < 1 - p ? p : 1 - p;
    if (trials != c->trials || rarer != c->parameter) set_binomial(c, trials, rarer);
    bool accepted = c->inverts ? try_inversion(c, block, &k)
                               : try_rejection(c, block, second_block, binomial_density, &k);
    c->out[i] = p > 0.5 ? trials - k : k;
    return accepted;
}

SD_INLINE void draw_counts(const sd_batch *batch, void *out, sd_attempt attempt) {
    counter c = {.batch = batch, .out = out, .trials = INT64_MAX, .parameter = -1};
    SD_ALIGNED uint64_t pending[BATCH];
    for (int i = 0; i < batch->count; i++) pending[i] = (uint64_t)(batch->first + i);
    sd_try_until_accepted(batch->key, 0, 2, batch->first, pending, batch->count, attempt, &c);
}

static void draw_poisson(const sd_batch *batch, void *restrict out) {
    draw_counts(batch, out, try_poisson);
}

static void draw_binomial(const sd_batch *batch, void *restrict out) {
    draw_counts(batch, out, try_binomial);
}

static bool all_within(const double *values, int count, double highest) {
    int64_t refused = 0;
    for (int i = 0; i < count; i++) refused |= !((values[i] >= 0) & (values[i] <= highest));
    return !refused;
}

static bool admit_poisson(sd_batch *batch) {
    return all_within(batch->column[0].float64, batch->count, MAX_POISSON_MEAN);
}

static bool admit_binomial(sd_batch *batch) {
    int64_t signs = 0;
    for (int i = 0; i < batch->count; i++) signs |= batch->column[0].int64[i];
    return signs >= 0 && all_within(batch->column[1].float64, batch->count, 1);
}

static int prepare_poisson(sd_plan *base, const sd_request *request) {
    static const sd_sampler sampler = {SD_int64, {SD_float64}, 1, admit_poisson, draw_poisson};
    return sd_prepare_sampler(base, request, &sampler);
}

static int prepare_binomial(sd_plan *base, const sd_request *request) {
    static const sd_sampler sampler = {
        SD_int64, {SD_int64, SD_float64}, 1, admit_binomial, draw_binomial};
    return sd_prepare_sampler(base, request, &sampler);
}

const sd_kernel SD_ISA(sd_poisson_kernel) = {prepare_poisson, sizeof(sd_sampler_plan)};
const sd_kernel SD_ISA(sd_binomial_kernel) = {prepare_binomial, sizeof(sd_sampler_plan)};
