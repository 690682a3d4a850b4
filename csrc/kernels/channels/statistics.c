#include "kernels/channels/statistics.h"

#include <math.h>

#include "kernels/block.h"
#include "simd/folding.h"

/* A variance is the mean square about a pivot, less the square of the mean's excess over it. If
 * that square is more than so many variances, too much cancels for the work's dtype. */
enum { FLOAT32_CANCELLATION = 1 << 20, FLOAT64_CANCELLATION = 1 << 6 };

enum { OWN_ROWS = 10 };

/* No sum of the squares of float64 overflows once they are multiplied by this. */
#define SHRUNK 0x1p-544

/* The rows of numbers are short, so they are walked in whole vectors, without a scalar tail. */
#define EACH_VECTOR(i, count) for (int64_t i = 0, end = (count); i < end; i += LANES64)

SD_INLINE vfloat64 get(const double *row, int64_t i) { return (vfloat64)load_bits(row + i); }
SD_INLINE void put(double *row, int64_t i, vfloat64 value) { store_bits(row + i, (vbits)value); }

static double *row_of(channel_table table, int k) { return (double *)table.data + k * table.pitch; }
static bool is_single(const slab_statistics *s) { return s->slab.tiles->work == SD_float32; }
static bool sums_groups(const slab_statistics *s) { return s->summed.channels == s->groups; }

static int64_t pitch_of(const slab_statistics *s) {
    return sd_round_up(s->slab.tiles->slab, SPILL) + SPILL;
}

static int64_t sums_pitch_of(const slab_statistics *s) {
    if (s->summed.tiles == s->slab.tiles) return pitch_of(s);
    return sd_round_up(s->slab.tiles->slab / s->group_size, SPILL);
}

int64_t sd_statistics_size(const slab_statistics *s) {
    return pitch_of(s) * (OWN_ROWS + FACTOR_COUNT) +
           sums_pitch_of(s) * s->summed.tiles->parts * SUM_COUNT;
}

void sd_place_statistics(slab_statistics *s, double *memory) {
    const int64_t pitch = pitch_of(s);
    double **rows[OWN_ROWS] = {
        &s->pivot, &s->excess,        &s->variance,      &s->inverse_spread, &s->center,
        &s->rest,  &s->by_channel[0], &s->by_channel[1], &s->group_shrink,   &s->channel_shrink};
    for (int k = 0; k < OWN_ROWS; k++) *rows[k] = memory + k * pitch;
    s->factors = (channel_table){memory + OWN_ROWS * pitch, pitch};
    s->sums = (channel_table){row_of(s->factors, FACTOR_COUNT), sums_pitch_of(s)};
}

static double share_of_one(const slab_statistics *s) {
    return 1 / ((double)s->group_size * (double)s->slab.tiles->positions);
}

SD_INLINE vfloat64 finite_or_zero(vfloat64 value, vfloat64 test) {
    return (vfloat64)((vint64)value & (test - test == 0));
}

/* The nearest value that the work's dtype holds, if that is finite. */
SD_INLINE vfloat64 as_center(vfloat64 value, bool single) {
    if (single) {
        float singles[LANES64];
        store_narrowed(singles, value);
        __asm__("" : "+m"(singles)); /* or GCC 12 drops the rounding from a vector of two */
        value = load_widened(singles);
    }
    return finite_or_zero(value, value);
}

static double pairwise_sum(const double *values, int64_t count) {
    if (count > 32)
        return pairwise_sum(values, count / 2) +
               pairwise_sum(values + count / 2, count - count / 2);
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += values[i];
    return total;
}

/* Turns two neighbouring rows of sums by channel into sums by group. */
static void pool(const slab_statistics *s, int first_row) {
    const int64_t size = s->group_size, groups = s->groups;
    double *a = row_of(s->sums, first_row), *b = row_of(s->sums, first_row + 1);
    for (int64_t g = 0; g < groups && !sums_groups(s); g++) {
        const double *as = a + g * size, *bs = b + g * size;
        double first = as[0], second = bs[0];
        if (size > 32) first = pairwise_sum(as, size), second = pairwise_sum(bs, size);
        else
            for (int64_t k = 1; k < size; k++) first += as[k], second += bs[k];
        a[g] = first, b[g] = second;
    }
}

/* A number of each group, for each of its channels: in `room`, unless they are the same. */
static const double *by_channel(const slab_statistics *s, const double *values, double *room) {
    const int64_t size = s->group_size, groups = s->groups;
    if (size == 1) return values;
    for (int64_t g = 0; g < groups; g++) {
        const vfloat64 value = splat64(values[g]);
        EACH_VECTOR(k, size) put(room, g * size + k, value);
    }
    return room;
}

static int measure_about_pivots(const slab_statistics *s) {
    const double *pivots = sums_groups(s) ? s->pivot : by_channel(s, s->pivot, s->by_channel[0]);
    const int status = sd_sum_slab(&s->summed, pivots, s->sums);
    const double *d = row_of(s->sums, SUM_D), *dd = row_of(s->sums, SUM_DD),
                 share = share_of_one(s);
    pool(s, SUM_D);
    EACH_VECTOR(g, s->groups) {
        const vfloat64 excess = get(d, g) * share;
        put(s->excess, g, excess);
        put(s->variance, g, vgreater_of(splat64(0), get(dd, g) * share - excess * excess));
    }
    return status;
}

/* Has the groups whose variance is not finite shrunk from now on, and tells whether there are any.
 * Squares of float32 always fit. */
static bool shrinks_overflowing_groups(slab_statistics *s) {
    bool overflows = false;
    for (int64_t g = 0; g < s->groups && !is_single(s); g++) overflows |= !isfinite(s->variance[g]);
    if (!overflows) return false;
    for (int64_t g = 0; g < s->groups; g++) {
        s->group_shrink[g] = isfinite(s->variance[g]) ? 1 : SHRUNK;
        s->pivot[g] *= s->group_shrink[g];
    }
    s->slab.shrink = by_channel(s, s->group_shrink, s->channel_shrink);
    s->summed.shrink = sums_groups(s) ? s->group_shrink : s->slab.shrink;
    return true;
}

int sd_measure_slab(slab_statistics *s) {
    const tiling *tiles = s->slab.tiles;
    double *pivot = s->pivot;
    const double *excess = s->excess, *variance = s->variance;
    /* A group's first element is seldom far from its mean. */
    const sd_block firsts = {s->slab.data[INPUT], 0, s->group_size * tiles->channels.stride[INPUT]};
    sd_convert_block(sd_dense_block(pivot, s->groups, 8), SD_float64, firsts, tiles->dtypes[INPUT],
                     1, s->groups);
    EACH_VECTOR(g, s->groups) put(pivot, g, finite_or_zero(get(pivot, g), get(pivot, g)));
    int status = measure_about_pivots(s);
    if (!status && shrinks_overflowing_groups(s)) status = measure_about_pivots(s);

    const double limit = is_single(s) ? FLOAT32_CANCELLATION : FLOAT64_CANCELLATION;
    bool has_moved = false;
    for (int64_t g = 0, groups = s->groups; g < groups; g++)
        if (SD_UNLIKELY(excess[g] * excess[g] > limit * variance[g]))
            pivot[g] += excess[g], has_moved = true;
    return status || !has_moved ? status : measure_about_pivots(s);
}

void sd_assume_statistics(const slab_statistics *s, const double *mean, const double *variance) {
    EACH_VECTOR(g, s->groups) {
        const vfloat64 given = get(mean, g), pivot = finite_or_zero(given, given);
        put(s->pivot, g, pivot);
        put(s->excess, g, given - pivot);
        put(s->variance, g, get(variance, g));
    }
}

void sd_find_scales(const slab_statistics *s) {
    const bool single = is_single(s);
    EACH_VECTOR(g, s->groups) {
        const vfloat64 pivot = get(s->pivot, g), excess = get(s->excess, g);
        const vfloat64 center = as_center(pivot + excess, single);
        vfloat64 eps = splat64(s->eps);
        if (s->slab.shrink) eps = eps * get(s->group_shrink, g) * get(s->group_shrink, g);
        put(s->inverse_spread, g, 1 / vsqrt(get(s->variance, g) + eps));
        put(s->center, g, center);
        put(s->rest, g, (pivot - center) + excess);
    }
}

static void *factor_row(const slab_statistics *s, int k) {
    return (char *)s->factors.data + k * s->factors.pitch * (is_single(s) ? 4 : 8);
}

SD_INLINE void put_factor(void *row, int64_t c, vfloat64 value, bool single) {
    if (single) store_narrowed((float *)row + c, value);
    else put(row, c, value);
}

static void spread_factor(const slab_statistics *s, int k, const double *values) {
    const int64_t size = s->group_size, groups = s->groups;
    const bool single = is_single(s);
    void *row = factor_row(s, k);
    if (size == 1) EACH_VECTOR(g, groups) put_factor(row, g, get(values, g), single);
    for (int64_t g = 0; g < groups && size > 1; g++) {
        const vfloat64 value = splat64(values[g]);
        EACH_VECTOR(c, size) put_factor(row, g * size + c, value, single);
    }
}

/* Sets SCALE, and SHIFT as the forward pass has it. */
static void find_affine_factors(const slab_statistics *s) {
    const double *inverse = by_channel(s, s->inverse_spread, s->by_channel[0]);
    const double *rest = by_channel(s, s->rest, s->by_channel[1]);
    void *scales = factor_row(s, SCALE), *shifts = factor_row(s, SHIFT);
    const double *weight = s->weight, *bias = s->bias;
    const bool single = is_single(s);
    EACH_VECTOR(c, s->slab.channels) {
        /* The scale is infinite where both the variance and eps are zero. */
        const vfloat64 scale = get(inverse, c) * get(weight, c);
        put_factor(scales, c, scale, single);
        put_factor(shifts, c, get(bias, c) - finite_or_zero(get(rest, c) * scale, scale), single);
    }
}

int sd_normalize_slab(const slab_statistics *s) {
    find_affine_factors(s);
    spread_factor(s, CENTER, s->center);
    return sd_apply_to_slab(&s->slab, s->factors);
}

void sd_find_weight_gradients(const slab_statistics *s) {
    const double *inverse = by_channel(s, s->inverse_spread, s->by_channel[0]);
    const double *excess = by_channel(s, s->excess, s->by_channel[1]);
    double *g = row_of(s->sums, SUM_G), *gd = row_of(s->sums, SUM_GD);
    EACH_VECTOR(c, s->slab.channels)
    put(gd, c, (get(gd, c) - get(excess, c) * get(g, c)) * get(inverse, c));
}

/* With constant statistics the cotangent is only scaled, and the input has no say. */
int sd_scale_cotangent(const slab_statistics *s) {
    const size_t bytes = (size_t)(s->slab.channels * sd_item_size(s->slab.tiles->work));
    find_affine_factors(s);
    memset(factor_row(s, CENTER), 0, bytes);
    memset(factor_row(s, SHIFT), 0, bytes);
    slab_view slab = s->slab;
    slab.data[INPUT] = NULL;
    return sd_apply_to_slab(&slab, s->factors);
}

int sd_pull_back_slab(const slab_statistics *s) {
    double *g = row_of(s->sums, SUM_G), *gd = row_of(s->sums, SUM_GD);
    const double *weight = s->weight, share = share_of_one(s);
    const double *inverse = s->group_size == 1 ? s->inverse_spread : s->by_channel[0];
    void *scales = factor_row(s, SCALE);
    const bool single = is_single(s);
    EACH_VECTOR(c, s->slab.channels) {
        put(g, c, get(g, c) * get(weight, c));
        put(gd, c, get(gd, c) * get(weight, c));
        const vfloat64 scale = get(inverse, c) * get(weight, c);
        put_factor(scales, c, s->slab.shrink ? scale * get(s->slab.shrink, c) : scale, single);
    }
    pool(s, SUM_G);
    EACH_VECTOR(i, s->groups) {
        const vfloat64 minus = -get(s->inverse_spread, i), slope = minus * get(gd, i) * share;
        const vfloat64 shrink = s->slab.shrink ? get(s->group_shrink, i) : splat64(1);
        put(g, i, minus * (get(g, i) * share + get(s->rest, i) * slope) * shrink);
        put(gd, i, slope * shrink);
    }
    spread_factor(s, CENTER, s->center);
    spread_factor(s, INVERSE_SPREAD, s->inverse_spread);
    spread_factor(s, SHIFT, g);
    spread_factor(s, SLOPE, gd);
    return sd_apply_to_slab(&s->slab, s->factors);
}
