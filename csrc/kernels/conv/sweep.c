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
        const sd_conv_axis axis = conv->axis[a];
        taps *= axis.taps, pixels *= (double)axis.pixels, features *= (double)axis.features;
    }
    s.work = features * (double)(conv->channels * taps) + 8 * (pixels + features);
    s.fetches_source = pixels * sd_item_size(conv->image.dtype) > FAR_BYTES;
    s.fetches_target = features * sd_item_size(conv->features.dtype) > FAR_BYTES;
    const int item = sd_item_size(conv->weight.dtype);
    const bool is_far = conv->groups * s.group_stride > FAR_BYTES;
    s.fetches_weight = is_far && conv->weight.channel == taps * item;
    s.has_far_taps = is_far && taps > 1 && conv->weight.channel == item &&
                     conv->channels * item >= 16 * SD_CACHE_LINE;
    if (conv->gives == SD_GIVES_IMAGE) {
        const bool fetches_image = s.fetches_source;
        s.source = conv->features, s.sources = conv->filters, s.fetches_source = s.fetches_target;
        s.target = conv->image, s.targets = conv->channels, s.fetches_target = fetches_image;
        s.weight.filter = conv->weight.channel, s.weight.channel = conv->weight.filter;
    }
    return s;
}

void sd_queue_sweep(sd_fetch_queue *queue, const sd_sweep *s, const sd_conv_axis axis[AXES],
                    const sd_box *windows, int64_t targets, int64_t first, int64_t sources) {
    const sd_conv_tensor source = sd_from_channel(s->source, first);
    if (s->fetches_weight)
        sd_queue_weights(queue, sd_from_channel(s->weight, first), targets, sources);
    if (s->fetches_source) sd_queue_pixels(queue, &source, sources, axis, windows);
}

enum { RANK = AXES + 2 };

typedef struct {
    int64_t size, from, to;
} copied_axis;

/* The axes go from the fastest to the slowest. The last two tend to be the long ones. */
static void copy_axes(char *to, int to_dtype, char *from, int from_dtype, copied_axis axes[RANK],
                      int rank) {
    for (int i = rank; i < RANK; i++) axes[i] = (copied_axis){1, 0, 0};
    const int looped = rank > 2 ? rank - 2 : 0;
    const copied_axis cols = axes[looped], rows = axes[looped + 1];
    int64_t sizes[AXES], at[AXES] = {0};
    for (int i = 0; i < looped; i++) sizes[i] = axes[i].size;
    do {
        sd_block target = {to, rows.to, cols.to}, source = {from, rows.from, cols.from};
        for (int i = 0; i < looped; i++)
            target.data += at[i] * axes[i].to, source.data += at[i] * axes[i].from;
        sd_convert_block(target, to_dtype, source, from_dtype, rows.size, cols.size);
    } while (sd_advance(at, sizes, looped));
}

sd_conv_tensor sd_copy_weights(const sd_convolution *conv, char *to, sd_conv_tensor weight,
                               int64_t rows, int64_t channels, const int64_t taps[AXES]) {
    sd_conv_tensor copy = {.data = to, .dtype = conv->dtype};
    if (weight.dtype == conv->dtype && weight.filter == conv->item && sd_volume(taps) == 1) {
        copy.channel = conv->item, copy.filter = sd_odd_lines(channels * conv->item);
        conv->kernels->turn(to, copy.filter, weight.data, weight.channel, channels, rows, true);
        return copy;
    }
    const int64_t sizes[RANK] = {taps[0], taps[1], taps[2], taps[3], rows, channels};
    const int64_t from[RANK] = {weight.along[0], weight.along[1], weight.along[2],
                                weight.along[3], weight.filter,   weight.channel};
    int64_t *const strides[RANK] = {&copy.along[0], &copy.along[1], &copy.along[2],
                                    &copy.along[3], &copy.filter,   &copy.channel};
    int order[RANK], count = 0, rank = 0;
    for (int i = 0; i < RANK; i++) {
        if (sizes[i] == 1) continue;
        int place = count++;
        for (; place && sd_abs(from[order[place - 1]]) > sd_abs(from[i]); place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    copied_axis axes[RANK];
    int64_t pitch = conv->item;
    for (int k = 0; k < count; k++) {
        const int i = order[k];
        const bool is_spaced = k + 1 == count && pitch >= 4 * SD_CACHE_LINE;
        if (is_spaced) pitch = sd_odd_lines(pitch);
        *strides[i] = from[i] < 0 ? -pitch : pitch;
        if (from[i] < 0)
            weight.data += (sizes[i] - 1) * from[i], copy.data += (sizes[i] - 1) * pitch;
        if (rank && !is_spaced && axes[rank - 1].size * axes[rank - 1].from == sd_abs(from[i]))
            axes[rank - 1].size *= sizes[i];
        else axes[rank++] = (copied_axis){sizes[i], sd_abs(from[i]), pitch};
        pitch *= sizes[i];
    }
    copy_axes(to, conv->dtype, weight.data, weight.dtype, axes, rank);
    return copy;
}
