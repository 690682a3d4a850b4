/* The arithmetic between a norm's two passes: from sums to statistics, and on to the factors that
 * the second pass applies. All of it is in float64. */
#pragma once

#include "kernels/channels/tiles.h"

#define sd_statistics_size SD_ISA(sd_statistics_size)
#define sd_place_statistics SD_ISA(sd_place_statistics)
#define sd_measure_slab SD_ISA(sd_measure_slab)
#define sd_assume_statistics SD_ISA(sd_assume_statistics)
#define sd_find_scales SD_ISA(sd_find_scales)
#define sd_scale_cotangent SD_ISA(sd_scale_cotangent)
#define sd_normalize_slab SD_ISA(sd_normalize_slab)
#define sd_find_weight_gradients SD_ISA(sd_find_weight_gradients)
#define sd_pull_back_slab SD_ISA(sd_pull_back_slab)

/* Whole vectors may reach this far past the end of a row of float64, also of the ones given. */
enum { SPILL = 8 };

typedef struct {
    slab_view slab;
    /* The same elements as they are summed: in channels, or else with each group as one channel. */
    slab_view summed;
    int64_t group_size, groups;
    double eps;
    const double *weight, *bias;
    /* For each group. The mean is pivot + excess, where the pivot is finite. */
    double *pivot, *excess, *variance;
    /* Likewise. The center is the mean in the work's dtype, which can be off by more than a small
     * spread, so the second pass makes up for the rest. */
    double *inverse_spread, *center, *rest;
    /* Where squares overflow, all of these are of the input times a power of two: the slab's
     * `shrink`, which then points to the second of these rows. The first is by group. */
    double *group_shrink, *channel_shrink;
    double *by_channel[2]; /* room for such numbers, repeated for each channel */
    channel_table sums, factors;
} slab_statistics;

/* How many float64 the arrays take, and where they lie in `memory`. Both views have their tiles. */
int64_t sd_statistics_size(const slab_statistics *s);
void sd_place_statistics(slab_statistics *s, double *memory);

/* Sums the slab, and finds the mean and variance of each group. */
int sd_measure_slab(slab_statistics *s);

/* Takes them as given instead, and sums nothing. */
void sd_assume_statistics(const slab_statistics *s, const double *mean, const double *variance);

/* Finds the inverse spread, the center and the rest, which all that follows needs. */
void sd_find_scales(const slab_statistics *s);

/* Writes the normalised input to the output. */
int sd_normalize_slab(const slab_statistics *s);

/* Turns the sums SUM_GD into the gradients of the weights. SUM_G are those of the biases. */
void sd_find_weight_gradients(const slab_statistics *s);

/* Both write the input's cotangent to the output. The first is for statistics that were measured;
 * it must follow sd_find_weight_gradients, and overwrites those. The second is for given ones. */
int sd_pull_back_slab(const slab_statistics *s);
int sd_scale_cotangent(const slab_statistics *s);
