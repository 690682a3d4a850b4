/* See sweep.h. */
#include "kernels/conv/sweep.h"

sd_sweep sd_sweep_of(const sd_convolution *conv) {
    sd_sweep s = {.source = conv->image,
                  .weight = conv->weight,
                  .target = conv->features,
                  .sources = conv->channels,
                  .targets = conv->filters,
                  .group_stride = conv->filters * conv->weight.filter};
    double pixels = (double)(conv->groups * conv->channels),
           features = (double)(conv->groups * conv->filters);
    int64_t taps = 1;
    for (int a = 0; a < AXES; a++) {
        const sd_conv_axis axis = s.axis[a] = conv->axis[a];
        taps *= axis.taps, pixels *= (double)axis.pixels, features *= (double)axis.features;
    }
    s.work = features * (double)(conv->channels * taps) + 8 * (pixels + features);
    s.fetches_source = pixels * sd_item_size(conv->image.dtype) > FAR_BYTES;
    s.fetches_target = features * sd_item_size(conv->features.dtype) > FAR_BYTES;
    s.fetches_weight = conv->weight.channel == taps * sd_item_size(conv->weight.dtype) &&
                       conv->groups * s.group_stride > FAR_BYTES;
    if (conv->gives == SD_GIVES_IMAGE) {
        const bool fetches_image = s.fetches_source;
        s.source = conv->features, s.sources = conv->filters, s.fetches_source = s.fetches_target;
        s.target = conv->image, s.targets = conv->channels, s.fetches_target = fetches_image;
        s.weight.filter = conv->weight.channel, s.weight.channel = conv->weight.filter;
    }
    return s;
}

void sd_queue_sweep(sd_fetch_queue *queue, const sd_sweep *s, const sd_box *windows,
                    int64_t targets, int64_t first, int64_t sources) {
    const sd_conv_tensor weight = sd_from_channel(s->weight, first),
                         source = sd_from_channel(s->source, first);
    if (s->fetches_weight && weight.filter > weight.channel)
        sd_queue_rows(queue, weight.data, weight.filter, targets, sources * weight.channel);
    else if (s->fetches_weight)
        sd_queue_rows(queue, weight.data, weight.channel, sources, targets * weight.filter);
    if (s->fetches_source) sd_queue_pixels(queue, &source, sources, s->axis, windows);
}

sd_conv_tensor sd_copy_weights(const sd_convolution *conv, char *to, sd_conv_tensor weight,
                               int64_t rows, int64_t channels, const int64_t taps[AXES]) {
    enum { RANK = AXES + 2 };
    struct {
        int64_t size, from, to, *stride;
    } dims[RANK] = {{rows, 0, 0, &weight.filter}, {channels, 0, 0, &weight.channel}}, sorted[RANK];
    for (int a = 0; a < AXES; a++)
        dims[2 + a].size = taps[a], dims[2 + a].stride = &weight.along[a];
    for (int i = 0; i < RANK; i++) {
        int place = i;
        for (; place && sd_abs(*sorted[place - 1].stride) > sd_abs(*dims[i].stride); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = dims[i];
    }
    char *from = weight.data;
    weight.data = to;
    int rank = 0;
    int64_t pitch = conv->item;
    for (int i = 0; i < RANK; pitch *= sorted[i++].size) {
        const int64_t size = sorted[i].size, stride = *sorted[i].stride;
        if (stride < 0) from += (size - 1) * stride, weight.data += (size - 1) * pitch;
        *sorted[i].stride = stride < 0 ? -pitch : pitch;
        if (size == 1) continue;
        if (rank && dims[rank - 1].size * dims[rank - 1].from == sd_abs(stride))
            dims[rank - 1].size *= size;
        else dims[rank].size = size, dims[rank].from = sd_abs(stride), dims[rank++].to = pitch;
    }
    for (int i = rank; i < RANK; i++) dims[i].size = 1, dims[i].from = dims[i].to = 0;

    /* The last two axes in use are the channels and filters, and so the long ones. */
    const int inner = rank > 2 ? rank - 2 : 0;
    const sd_block target = {NULL, dims[inner + 1].to, dims[inner].to};
    int64_t sizes[AXES], from_strides[AXES], to_strides[AXES], at[AXES] = {0};
    for (int i = 0; i < AXES; i++)
        sizes[i] = i < inner ? dims[i].size : 1, from_strides[i] = dims[i].from,
        to_strides[i] = dims[i].to;
    do {
        const sd_block source = {from + sd_offset_of(at, from_strides), dims[inner + 1].from,
                                 dims[inner].from};
        sd_convert_block(
            (sd_block){to + sd_offset_of(at, to_strides), target.row_stride, target.col_stride},
            conv->dtype, source, weight.dtype, dims[inner + 1].size, dims[inner].size);
    } while (sd_advance(at, sizes, AXES));
    weight.dtype = conv->dtype;
    return weight;
}
