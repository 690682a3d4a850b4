/* Sums or extremes in a table that is much smaller than the window, as in a histogram.
 *
 * The tiles are split into pieces, each piece goes to a table of its own, and those are then
 * combined in order. The layouts alone fix the pieces, and so the bits of the result. */
#pragma once

#include "kernels/index/window.h"

#define sd_partial_pieces SD_ISA(sd_partial_pieces)
#define sd_combine_in_pieces SD_ISA(sd_combine_in_pieces)

/* How many pieces pay for a table that fills `bytes` bytes without gaps; under 2 if none do. */
int sd_partial_pieces(const sd_window *window, int64_t bytes);

typedef struct {
    sd_batch_function combine;
    double identity; /* as a cast to `dtype` gives it */
    int dtype, pieces;
} sd_combination;

/* The table fills bytes [low, high) from its address. A bad index leaves it untouched. */
int sd_combine_in_pieces(const sd_window *window, char *const *data, sd_combination how,
                         int64_t low, int64_t high);
