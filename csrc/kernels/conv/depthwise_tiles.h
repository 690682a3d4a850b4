/* Moving tiles between images and scratch, where each lane of a pixel is of another tile. */
#pragma once

#include "kernels/conv/depthwise.h"
#include "simd/element.h"

#define find_planes SD_TYPED(sd_depthwise_find_planes)
#define find_tiles SD_TYPED(sd_depthwise_find_tiles)
#define read_tiles SD_TYPED(sd_depthwise_read)
#define write_tiles SD_TYPED(sd_depthwise_write)
#define look_ahead SD_TYPED(sd_depthwise_look_ahead)

/* What each lane works on. Spare lanes repeat another. */
typedef struct {
    int64_t example[LANES], channel[LANES];
    int64_t position[2][LANES]; /* the first of its tile */
    bool same_tile;
} lane_work;

/* A rectangle of pixels in each lane's plane, which may reach outside it. */
typedef struct {
    const depthwise_image *image;
    char *plane[LANES];
    int64_t corner[2][LANES], size[2];
    bool same_corner;
} lane_tiles;

/* The vectors of `spare` that moving tiles of so many pixels may use. */
SD_INLINE int64_t spare_pixels(int64_t pixels) { return pixels + 3 * WIDEST; }

/* Pixels outside the image are read as zeros, and are not written. */
void read_tiles(vec *to, int64_t pitch, const lane_tiles *tiles, vec *spare);
void write_tiles(vec *from, int64_t pitch, const lane_tiles *tiles, vec *spare);

/* Tiles that are moved next, to be fetched in small steps between the sums. The processor's own
 * guesses fail on a short stream for each lane, and would leave memory idle during the sums. */
typedef struct {
    const char *start[LANES];
    int64_t streams, lines, stride; /* each stream has so many cache lines, so many bytes apart */
    int64_t lines_per_step;         /* zero once all is fetched */
    int64_t stream, line;
} lookahead;

void look_ahead(lookahead *ahead, const lane_tiles *tiles, int64_t steps);

SD_INLINE void fetch_step(lookahead *ahead) {
    for (int64_t due = ahead->lines_per_step; due > 0;) {
        const int64_t count = sd_min(due, ahead->lines - ahead->line);
        const char *at = ahead->start[ahead->stream] + ahead->line * ahead->stride;
        for (int64_t i = 0; i < count; i++) __builtin_prefetch(at + i * ahead->stride, 0, 2);
        due -= count, ahead->line += count;
        if (ahead->line < ahead->lines) return;
        ahead->line = 0;
        if (++ahead->stream == ahead->streams) due = ahead->lines_per_step = 0;
    }
}

SD_INLINE void set_tile(lane_work *work, int lane, const depthwise_plan *plan, int64_t tile) {
    const int64_t across = plan->axis[X].tiles, row = across == 1 ? tile : tile / across;
    work->position[Y][lane] = row * plan->axis[Y].positions;
    work->position[X][lane] = (tile - row * across) * plan->axis[X].positions;
}

/* Whole planes of a weight or a bias. */
void find_planes(lane_tiles *tiles, const depthwise_image *image, char *data,
                 const int64_t *channel);

/* The lanes' tiles of the plan's source or target, in these channels. */
void find_tiles(lane_tiles *tiles, const depthwise_plan *plan, bool of_source, char *data,
                const lane_work *work, const int64_t *channel);

/* The channels of x that the lanes' channels of y are made from. */
SD_INLINE const int64_t *input_channels(int64_t *buffer, const depthwise_plan *plan,
                                        const lane_work *work) {
    if (plan->multiplier == 1) return work->channel;
    for (int l = 0; l < LANES; l++) buffer[l] = work->channel[l] / plan->multiplier;
    return buffer;
}
