/* The image is made in phases. Pixels that are a stride apart take the same taps, and are an
 * ordinary convolution of the features with those, so no zeros are ever inserted. A few phases at a
 * time share the staged features and a pass over the weight. The features have a single phase. */
#pragma once

#include "kernels/conv/sweep.h"

#define sd_cut_phases SD_ISA(sd_cut_phases)
#define sd_find_phases SD_ISA(sd_find_phases)
#define sd_write_phases SD_ISA(sd_write_phases)
#define sd_write_box SD_ISA(sd_write_box)

enum { MAX_PHASES = 4 };

typedef struct {
    sd_box taps;                   /* its own among the shared ones */
    sd_box windows;                /* a count may fall short of the shared one, even to zero */
    sd_conv_tensor weight, target; /* by shared tap, and by window */
    char *sums;
} sd_phase;

typedef struct {
    sd_conv_axis axis[AXES]; /* from the source to the windows, with the taps of all phases */
    int count;
    sd_phase phase[MAX_PHASES];
} sd_phases;

/* The phases that have taps, by their first tap, in boxes that can go together. */
sd_grid sd_cut_phases(const sd_convolution *conv);

void sd_find_phases(sd_phases *found, const sd_convolution *conv, const sd_sweep *sweep,
                    const sd_box *first_taps, const sd_box *windows);

/* Writes `rows` channels of each phase from its sums, which lie as `staging` has its pixels. */
void sd_write_phases(const sd_phases *phases, const sd_staging *staging, int64_t rows,
                     int64_t row_stride);

/* Writes a box of `rows` channels from elements that are `pitch` apart. */
void sd_write_box(const sd_conv_tensor *target, const sd_box *box, int64_t rows, char *from,
                  int dtype, int64_t row_stride, const int64_t pitch[AXES]);
