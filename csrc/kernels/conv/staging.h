/* Staging: copying the pixels under a box of windows, so that each tap finds them as one row.
 *
 * The copy has the work's dtype and holds the padding. Along each axis a tap has either a plane of
 * its own, or shares one with the taps whose pixels are the same but for a shift. Shared planes are
 * longer than the box by a halo, and leave gaps in the taps' rows on all but the outermost axis. */
#pragma once

#include "kernels/conv/convolution.h"

#define sd_cut_into_boxes SD_ISA(sd_cut_into_boxes)
#define sd_box_number SD_ISA(sd_box_number)
#define sd_plan_staging SD_ISA(sd_plan_staging)
#define sd_tap_offsets SD_ISA(sd_tap_offsets)
#define sd_stage SD_ISA(sd_stage)
#define sd_queue_pixels SD_ISA(sd_queue_pixels)

/* The most taps that are staged at a time. It fixes the order of arithmetic. */
enum { MAX_TAPS = 192 };

typedef struct {
    int64_t first[AXES], count[AXES];
} sd_box;

typedef struct {
    int64_t whole[AXES], size[AXES], boxes[AXES];
} sd_grid;

/* Boxes of up to about `most` elements. Rows that have to be cut are so at multiples of `unit`. */
sd_grid sd_cut_into_boxes(const int64_t whole[AXES], int64_t most, int64_t unit);
sd_box sd_box_number(const sd_grid *grid, int64_t number);

typedef struct {
    const sd_convolution *conv;
    const sd_conv_axis *axis;
    sd_box windows;
    /* Tap t has plane t % planes, shifted by t / planes * hop. */
    int64_t planes[AXES], hop[AXES], length[AXES];
    int64_t pitch[AXES], plane_pitch[AXES], channel_pitch; /* bytes */
    int64_t span; /* the elements from the first window to the last, gaps included */
} sd_staging;

enum { NO_GAPS = 1 << 24 };

/* For up to `taps` taps. Each vector of gaps costs `gap_cycles` per tap, which may be NO_GAPS. */
sd_staging sd_plan_staging(const sd_convolution *conv, const sd_conv_axis axis[AXES],
                           const sd_box *windows, const int64_t taps[AXES], int64_t gap_cycles);

/* Where the rows of a channel start, in row-major order of the taps. */
void sd_tap_offsets(const sd_staging *staging, const int64_t taps[AXES], int32_t *offsets);

/* `is_repeat` says that `to` holds other channels of the same boxes, and so their zeros. */
void sd_stage(const sd_staging *staging, char *to, const sd_conv_tensor *from, int64_t channels,
              const sd_box *taps, bool is_repeat);

/* Queues what lies under these windows. With no `axis`, that is the box itself. */
void sd_queue_pixels(sd_fetch_queue *queue, const sd_conv_tensor *from, int64_t channels,
                     const sd_conv_axis *axis, const sd_box *windows);

SD_INLINE int64_t sd_gcd(int64_t a, int64_t b) {
    while (b > 1) {
        const int64_t rest = a % b;
        a = b, b = rest;
    }
    return b ? 1 : a;
}

SD_INLINE sd_conv_tensor sd_from_channel(sd_conv_tensor tensor, int64_t channel) {
    tensor.data += channel * tensor.channel;
    return tensor;
}
