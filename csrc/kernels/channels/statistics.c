#include "kernels/channels/statistics.h"

#include "kernels/block.h"

/* A variance is the mean square about a pivot, less the square of the mean's excess over it. If
 * that square is more than so many variances, too much cancels for the work's dtype. */
enum { FLOAT32_CANCELLATION = 1 << 20, FLOAT64_CANCELLATION = 1 << 6 };

#define EACH_CHANNEL(c, s) for (int64_t c = 0, count = (s)->slab.channels; c < count; c++)

static double *sum_row(const slab_statistics *s, int k) { return s->sums + k * s->pitch; }
static double *factor_row(const slab_statistics *s, int k) { return s->factors + k * s->pitch; }
static bool is_single(const slab_statistics *s) { return s->slab.tiles->work == SD_float32; }

static double group_count(const slab_statistics *s) {
    return (double)s->group_size * (double)s->slab.tiles->positions;
}

/* The nearest value that the work's dtype holds, if that is finite. */
SD_INLINE double as_pivot(double value, bool single) {
    const double near = single ? (float)value : value;
    return near - near == 0 ? near : 0;
}

static double pairwise_sum(const double *values, int64_t count) {
    if (count > 32)
        return pairwise_sum(values, count / 2) +
               pairwise_sum(values + count / 2, count - count / 2);
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += values[i];
    return total;
}

/* Gives each channel the total of its group. */
static void pool(const slab_statistics *s, double *values) {
    const int64_t size = s->group_size;
    for (int64_t first = 0; size > 1 && first < s->slab.channels; first += size) {
        const double total = pairwise_sum(values + first, size);
        for (int64_t c = first; c < first + size; c++) values[c] = total;
    }
}

/* A group's first element is seldom far from its mean. */
static void choose_pivots(const slab_statistics *s) {
    const tiling *tiles = s->slab.tiles;
    const int64_t size = s->group_size;
    const sd_block firsts = {s->slab.data[INPUT], size * tiles->channels.stride[INPUT], 0};
    sd_convert_block(sd_dense_block(s->excess, 1, 8), SD_float64, firsts, tiles->dtypes[INPUT],
                     s->slab.channels / size, 1);
    const double *first = s->excess;
    if (size > 1) {
        for (int64_t c = 0; c < s->slab.channels; c += size, first++)
            for (int64_t k = 0; k < size; k++) s->pivot[c + k] = *first;
        first = s->pivot;
    }
    const bool single = is_single(s);
    EACH_CHANNEL(c, s) s->pivot[c] = as_pivot(first[c], single);
}

static int measure_about_pivots(const slab_statistics *s) {
    const int status = sd_sum_slab(&s->slab, s->pivot, (channel_table){s->sums, s->pitch});
    double *restrict d = sum_row(s, SUM_D), *restrict dd = sum_row(s, SUM_DD);
    double *restrict excess = s->excess, *restrict variance = s->variance;
    const double share = 1 / group_count(s);
    pool(s, d), pool(s, dd);
    EACH_CHANNEL(c, s) {
        excess[c] = d[c] * share;
        const double difference = dd[c] * share - excess[c] * excess[c];
        variance[c] = difference < 0 ? 0 : difference;
    }
    return status;
}

int sd_measure_slab(const slab_statistics *s) {
    choose_pivots(s);
    const int status = measure_about_pivots(s);
    const double limit = is_single(s) ? FLOAT32_CANCELLATION : FLOAT64_CANCELLATION;
    int64_t far = 0;
    EACH_CHANNEL(c, s) far += s->excess[c] * s->excess[c] > limit * s->variance[c];
    if (status || !far) return status;
    EACH_CHANNEL(c, s)
    if (s->excess[c] * s->excess[c] > limit * s->variance[c])
        s->pivot[c] = as_pivot(s->pivot[c] + s->excess[c], is_single(s));
    return measure_about_pivots(s);
}

void sd_assume_statistics(const slab_statistics *s, const double *mean, const double *variance) {
    double *restrict pivot = s->pivot, *restrict excess = s->excess;
    const bool single = is_single(s);
    EACH_CHANNEL(c, s) {
        pivot[c] = as_pivot(mean[c], single);
        excess[c] = mean[c] - pivot[c];
    }
    memcpy(s->variance, variance, 8 * (size_t)s->slab.channels);
}

/* Sets INVERSE_SPREAD, SCALE and CENTER. Gives what the mean has beyond the center, which SHIFT
 * makes up for: a mean that is rounded to float32 can be off by more than a small spread. */
static const double *find_scales(const slab_statistics *s) {
    double *restrict inverse = factor_row(s, INVERSE_SPREAD), *restrict scale =
                                                                  factor_row(s, SCALE);
    double *restrict center = factor_row(s, CENTER), *restrict rest = factor_row(s, SHIFT);
    const double *pivot = s->pivot, *excess = s->excess, *variance = s->variance;
    const double *weight = s->weight, eps = s->eps;
    const bool single = is_single(s);
    EACH_CHANNEL(c, s) inverse[c] = 1 / __builtin_sqrt(variance[c] + eps);
    EACH_CHANNEL(c, s) scale[c] = inverse[c] * weight[c];
    EACH_CHANNEL(c, s) center[c] = as_pivot(pivot[c] + excess[c], single);
    EACH_CHANNEL(c, s) rest[c] = (pivot[c] - center[c]) + excess[c];
    return rest;
}

static int apply(const slab_statistics *s, const slab_view *slab, int factors) {
    if (!is_single(s)) return sd_apply_to_slab(slab, (channel_table){s->factors, s->pitch});
    for (int k = 0; k < factors; k++) {
        float *restrict rounded = (float *)s->rounded_factors + k * s->pitch;
        const double *exact = factor_row(s, k);
        EACH_CHANNEL(c, s) rounded[c] = (float)exact[c];
    }
    return sd_apply_to_slab(slab, (channel_table){s->rounded_factors, s->pitch});
}

int sd_normalize_slab(const slab_statistics *s) {
    const double *rest = find_scales(s), *scale = factor_row(s, SCALE), *bias = s->bias;
    double *shift = factor_row(s, SHIFT);
    /* The scale is infinite where both the variance and eps are zero. */
    EACH_CHANNEL(c, s) {
        const double correction = rest[c] * scale[c];
        shift[c] = bias[c] - (scale[c] - scale[c] == 0 ? correction : 0);
    }
    return apply(s, &s->slab, FORWARD_FACTORS);
}

void sd_find_weight_gradients(const slab_statistics *s) {
    find_scales(s);
    double *restrict gd = sum_row(s, SUM_GD);
    const double *g = sum_row(s, SUM_G), *inverse = factor_row(s, INVERSE_SPREAD);
    const double *excess = s->excess;
    EACH_CHANNEL(c, s) gd[c] = (gd[c] - excess[c] * g[c]) * inverse[c];
}

/* With constant statistics the cotangent is only scaled, and the input has no say. */
static int scale_cotangent(const slab_statistics *s) {
    find_scales(s);
    memset(factor_row(s, CENTER), 0, 8 * (size_t)s->slab.channels);
    memset(factor_row(s, SHIFT), 0, 8 * (size_t)s->slab.channels);
    slab_view slab = s->slab;
    slab.data[INPUT] = NULL;
    return apply(s, &slab, FORWARD_FACTORS);
}

int sd_pull_back_slab(const slab_statistics *s, bool are_measured) {
    if (!are_measured) return scale_cotangent(s);
    double *restrict g = sum_row(s, SUM_G), *restrict gd = sum_row(s, SUM_GD);
    double *restrict slope = factor_row(s, SLOPE), *restrict shift = factor_row(s, SHIFT);
    const double *inverse = factor_row(s, INVERSE_SPREAD), *weight = s->weight;
    const double share = 1 / group_count(s);
    EACH_CHANNEL(c, s) g[c] *= weight[c], gd[c] *= weight[c];
    pool(s, g), pool(s, gd);
    EACH_CHANNEL(c, s) {
        slope[c] = -inverse[c] * gd[c] * share;
        shift[c] = -inverse[c] * (g[c] * share + shift[c] * slope[c]);
    }
    return apply(s, &s->slab, FACTOR_COUNT);
}
