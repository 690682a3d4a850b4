/* Reading the request of a pooling or resizing kernel. */
#include "kernels/pool/images.h"

const sd_int64 *sd_read_images(sd_images *s, const sd_request *request) {
    const sd_layout *to = &request->operand[0], *from = &request->operand[1];
    const sd_int64 *params = request->params;
    s->to_dtype = to->dtype, s->from_dtype = from->dtype;
    const bool is_transposed = params[0], channels_last = params[1];
    const int rank = (int)params[2], first_spatial = to->ndim - rank;
    params += 3;

    sd_layout leading[2] = {*to, *from};
    leading[0].ndim = leading[1].ndim = first_spatial - channels_last;
    sd_axes_broadcast(&s->batch, leading, 2);
    sd_axes_merge(&s->batch, 1);
    const sd_axis planes = s->batch.axis[0];
    s->batch.axis[0].size = 1;
    sd_axes_merge(&s->batch, 0);
    s->to_size[PLANES] = s->from_size[PLANES] = planes.size;
    s->to_stride[PLANES] = planes.stride[0], s->from_stride[PLANES] = planes.stride[1];

    for (int a = DEPTH; a <= CHANNELS; a++) {
        const int own = a == CHANNELS ? first_spatial - 1 : to->ndim - (CHANNELS - a);
        const bool exists = a == CHANNELS ? channels_last : own >= first_spatial;
        s->to_size[a] = exists ? to->shape[own] : 1;
        s->from_size[a] = exists ? from->shape[own] : 1;
        s->to_stride[a] = exists ? to->strides[own] : 0;
        s->from_stride[a] = exists ? from->strides[own] : 0;
        static const int64_t identity[MAPPING_WORDS] = {WINDOWS, UNDIVIDED, 1, 1, 1};
        const bool is_given = exists && a != CHANNELS;
        const int64_t *inputs = is_transposed ? s->to_size : s->from_size;
        const int64_t *outputs = is_transposed ? s->from_size : s->to_size;
        s->mapping[a] = sd_read_mapping(is_given ? params : identity, inputs[a], outputs[a]);
        s->mapping[a].is_transposed = is_transposed;
        if (is_given) params += MAPPING_WORDS;
    }
    return params;
}
