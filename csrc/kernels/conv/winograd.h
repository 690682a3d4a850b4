/* Winograd's F(4x4, 3x3): a tile of 4x4 windows of 3x3 taps takes 36 products, not 144.
 *
 * Pixels, weights and features are each *spread* over 6x6 points. Two of them meet in a matrix
 * product per point, and the third is *collected* from those. Along an axis the points are 0,
 * +-5/8, +-3/2 and infinity, with which rounding errors are about three times a plain sum's.
 *
 * Vectors run along channels, in bundles of a cache line. A tile mixes all of its values, so one
 * that is not finite would spoil windows that it is not in: collecting reports those, and the
 * caller then starts again with plain sums. */
#pragma once

#include "kernels/conv/staging.h"

#define sd_tile_grid SD_ISA(sd_tile_grid)
#define sd_windows_of_tiles SD_ISA(sd_windows_of_tiles)
#define sd_spread_box SD_ISA(sd_spread_box)
#define sd_collect_box SD_ISA(sd_collect_box)
#define sd_tiled_run_bytes SD_ISA(sd_tiled_run_bytes)
#define sd_sum_tiled_run SD_ISA(sd_sum_tiled_run)

enum { TILE = 4, SPAN = 6, POINTS = SPAN * SPAN, BUNDLE = SD_CACHE_LINE };

/* The most tiles of a box, and the most channels of a block of the weight. */
enum { MAX_SPREAD = 56 };

/* A row of bundles for each point. */
typedef struct {
    char *data;
    int64_t point, next; /* strides in bytes */
} sd_spectra;

/* Lines of pixels, each a bundle. The first tile starts at `first`, and only [0, width) exist. */
typedef struct {
    char *line[SPAN];
    int64_t first, width;
} sd_strip;

/* Each does `count` tiles or kernels. A kernel's taps are `point` apart, in row-major order. */
typedef struct {
    void (*spread_pixels)(const sd_spectra *to, const sd_strip *from, int64_t count);
    void (*spread_features)(const sd_spectra *to, const sd_strip *from, int64_t count);
    void (*spread_weights)(const sd_spectra *to, const sd_spectra *from, int64_t count);
    bool (*collect_features)(const sd_strip *to, const sd_spectra *from, int64_t count,
                             const char *bias);
    bool (*collect_weights)(const sd_spectra *to, const sd_spectra *from, int64_t count);
} sd_winograd_kernels;

extern const sd_winograd_kernels SD_ISA(sd_winograd_float32), SD_ISA(sd_winograd_float64);

SD_INLINE const sd_winograd_kernels *sd_winograd_for(const sd_convolution *conv) {
    return conv->item == 8 ? &SD_ISA(sd_winograd_float64) : &SD_ISA(sd_winograd_float32);
}

/* Boxes of up to `most` tiles, and the windows that one of them holds. */
sd_grid sd_tile_grid(const sd_conv_axis axis[AXES], int64_t most);
sd_box sd_windows_of_tiles(const sd_conv_axis axis[AXES], const sd_box *tiles);

/* The scratch that the next two need for boxes of this grid. */
SD_INLINE int64_t sd_strip_bytes(const sd_grid *grid) {
    return (2 * SPAN + 1) * (TILE * grid->size[WIDTH] + 2) * BUNDLE;
}

/* Gives each tile of a box a row of `channels`: of the pixels under its windows, or else of its
 * features. */
void sd_spread_box(const sd_convolution *conv, const sd_conv_axis axis[AXES], sd_spectra to,
                   const sd_conv_tensor *from, bool is_pixels, int64_t channels,
                   const sd_box *tiles, char *scratch);

/* `bias` has whole bundles. The result says whether all is finite. */
bool sd_collect_box(const sd_convolution *conv, const sd_conv_axis axis[AXES],
                    const sd_conv_tensor *to, sd_spectra from, int64_t channels, const char *bias,
                    const sd_box *tiles, char *scratch);

/* A block of the weight, and `count` boxes to sum it over. Each tap of each channel gets a row of
 * filters in `sums`. */
typedef struct {
    const sd_convolution *conv;
    sd_conv_tensor image, features; /* from the block's first channels on */
    int64_t channels, filters;
    const sd_grid *grid;
    int64_t first, count;
    char *sums;
    int64_t stride;
    bool fetches;
} sd_weight_run;

/* For a grid of tiles. The sum gives an sd_status, which is SD_BAD_VALUE unless all is finite. */
int64_t sd_tiled_run_bytes(const sd_weight_run *run);
int sd_sum_tiled_run(const sd_weight_run *run, char *scratch);
