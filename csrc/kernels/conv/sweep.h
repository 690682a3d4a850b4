/* What the products that give the features and the image have in common: each sweeps the weight
 * over a source, and has a filter for each channel of its target. */
#pragma once

#include "kernels/conv/staging.h"

#define sd_sweep_of SD_ISA(sd_sweep_of)
#define sd_queue_sweep SD_ISA(sd_queue_sweep)
#define sd_copy_weights SD_ISA(sd_copy_weights)

typedef struct {

    sd_conv_tensor source, weight, target;
    int64_t sources, targets; /* channels per group */
    int64_t group_stride;     /* of the weight */
    bool fetches_source, fetches_weight, fetches_target;
    /* Channels come last in a large weight, so the taps of a channel would evict each other. */
    bool has_far_taps;
    double work; /* in multiply-adds */
} sd_sweep;

sd_sweep sd_sweep_of(const sd_convolution *conv);

/* With its tensors moved to a group, and to that group's target channel `first`. */
SD_INLINE sd_sweep sd_sweep_from(const sd_sweep *whole, int64_t group, int64_t first) {
    sd_sweep s = *whole;
    s.source.data += group * s.sources * s.source.channel;
    s.target.data += (group * s.targets + first) * s.target.channel;
    s.weight.data += group * s.group_stride + first * s.weight.filter;
    return s;
}

SD_INLINE void sd_queue_weights(sd_fetch_queue *queue, sd_conv_tensor weight, int64_t targets,
                                int64_t sources) {
    if (weight.filter > weight.channel)
        sd_queue_rows(queue, weight.data, weight.filter, targets, sources * weight.channel);
    else sd_queue_rows(queue, weight.data, weight.channel, sources, targets * weight.filter);
}

/* Queues the weights and pixels that a box of `targets` takes from `sources` from `first` on. */
void sd_queue_sweep(sd_fetch_queue *queue, const sd_sweep *sweep, const sd_conv_axis axis[AXES],
                    const sd_box *windows, int64_t targets, int64_t first, int64_t sources);

SD_INLINE int64_t sd_copied_weight_bytes(const sd_convolution *conv, int64_t rows, int64_t channels,
                                         int64_t taps) {
    return rows * channels * taps * conv->item +
           2 * SD_CACHE_LINE * sd_max(sd_max(rows, channels), taps);
}

/* Copies a block of the weight in the work's dtype. Its axes keep their order in memory, except
 * that a lone tap's channels come to lie side by side. */
sd_conv_tensor sd_copy_weights(const sd_convolution *conv, char *to, sd_conv_tensor weight,
                               int64_t rows, int64_t channels, const int64_t taps[AXES]);

SD_INLINE void sd_read_bias(const sd_convolution *conv, void *to, int64_t first, int64_t count) {
    const sd_block from = {sd_from_channel(conv->bias, first).data, 0, conv->bias.channel};
    sd_convert_block(sd_dense_block(to, count, conv->item), conv->dtype, from, conv->bias.dtype, 1,
                     count);
}
