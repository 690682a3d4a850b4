/* The arithmetic between a norm's two passes: from sums to statistics, and on to the factors that
 * the second pass applies. All of it is in float64, with an element for each channel of a slab. */
#pragma once

#include "kernels/channels/tiles.h"

#define sd_measure_slab SD_ISA(sd_measure_slab)
#define sd_assume_statistics SD_ISA(sd_assume_statistics)
#define sd_normalize_slab SD_ISA(sd_normalize_slab)
#define sd_find_weight_gradients SD_ISA(sd_find_weight_gradients)
#define sd_pull_back_slab SD_ISA(sd_pull_back_slab)

typedef struct {
    slab_view slab;
    int64_t group_size, pitch;
    double eps;
    const double *weight, *bias;
    /* The mean is pivot + excess, where the pivot is a finite value of the work's dtype. */
    double *pivot, *excess, *variance;
    double *sums, *factors; /* tables with that pitch */
    void *rounded_factors;
} slab_statistics;

/* How many float64 the arrays take, and where they lie in `memory`. */
SD_INLINE int64_t sd_statistics_size(const tiling *tiles) {
    return sd_round_up(tiles->slab, 8) * (3 + 2 * FACTOR_COUNT + tiles->parts * SUM_COUNT);
}

SD_INLINE void sd_place_statistics(slab_statistics *s, double *memory) {
    const int64_t pitch = s->pitch = sd_round_up(s->slab.tiles->slab, 8);
    s->pivot = memory, s->excess = memory + pitch, s->variance = memory + 2 * pitch;
    s->factors = memory + 3 * pitch;
    s->rounded_factors = s->factors + FACTOR_COUNT * pitch;
    s->sums = s->factors + 2 * FACTOR_COUNT * pitch;
}

/* Sums the slab, and finds the mean and variance of each channel's group. */
int sd_measure_slab(const slab_statistics *s);

/* Takes them as given instead, and sums nothing. */
void sd_assume_statistics(const slab_statistics *s, const double *mean, const double *variance);

/* Writes the normalised input to the output. */
int sd_normalize_slab(const slab_statistics *s);

/* Turns the sums SUM_GD into the gradients of the weights. SUM_G are those of the biases. */
void sd_find_weight_gradients(const slab_statistics *s);

/* Writes the input's cotangent to the output. If the statistics `are_measured`, it needs those
 * gradients, and overwrites them. */
int sd_pull_back_slab(const slab_statistics *s, bool are_measured);
