/* The kernel of all three products. Its operands are the result, the other two tensors in the
 * order image, features, weight, and perhaps a bias. Its parameters are which product it is, the
 * groups, and for each spatial axis the stride, the dilation and the padding before. */
#include "kernels/conv/convolution.h"

#include "runtime/plan.h"

enum { IMAGE, FEATURES, WEIGHT, BIAS };

/* Which operand each of these is, by product. */
static const int OPERANDS[][3] = {
    [SD_GIVES_FEATURES] = {1, 0, 2},
    [SD_GIVES_IMAGE] = {0, 1, 2},
    [SD_GIVES_WEIGHT] = {1, 2, 0},
};

static int run(const sd_plan *plan, char *const *data) {
    sd_convolution conv = *(const sd_convolution *)plan->state;
    const int *operand = OPERANDS[conv.gives];
    conv.image.data = data[operand[IMAGE]];
    conv.features.data = data[operand[FEATURES]];
    conv.weight.data = data[operand[WEIGHT]];
    conv.bias.data = plan->count > BIAS ? data[BIAS] : NULL;
    const bool gives_weight = conv.gives == SD_GIVES_WEIGHT;
    if (sd_suits_winograd(&conv)) {
        const int status =
            gives_weight ? sd_correlate(&conv, true) : sd_convolve_by_winograd(&conv);
        if (status != SD_BAD_VALUE) return status;
    }
    return gives_weight ? sd_correlate(&conv, false) : sd_convolve_directly(&conv);
}

static bool is_pointwise(sd_conv_axis axis) {
    return axis.taps == 1 && axis.stride == 1 && !axis.before && axis.pixels == axis.features;
}

/* Makes `axis` the one outside of `inner`, unless it can vanish or become part of that one, as all
 * axes of a dense 1x1 convolution do. Gives the outermost axis in use, where AXES means none. */
static int add_axis(sd_convolution *conv, int inner, sd_conv_axis axis, const int64_t strides[3]) {
    if (is_pointwise(axis) && axis.pixels == 1) return inner;
    if (inner < AXES && is_pointwise(axis) && is_pointwise(conv->axis[inner])) {
        const int64_t length = conv->axis[inner].pixels;
        if (strides[IMAGE] == length * conv->image.along[inner] &&
            strides[FEATURES] == length * conv->features.along[inner]) {
            conv->axis[inner].features = conv->axis[inner].pixels *= axis.pixels;
            return inner;
        }
    }
    const int a = inner == WIDTH ? HEIGHT : inner - 1;
    conv->axis[a] = axis;
    conv->image.along[a] = strides[IMAGE];
    conv->features.along[a] = strides[FEATURES];
    conv->weight.along[a] = strides[WEIGHT];
    return a;
}

static sd_conv_tensor batched(const sd_layout *x) {
    return (sd_conv_tensor){
        .dtype = x->dtype, .channel = x->strides[1], .along[BATCH] = x->strides[0]};
}

static int prepare(sd_plan *plan, const sd_request *request) {
    const int gives = (int)request->params[0];
    const sd_layout *image = &request->operand[OPERANDS[gives][IMAGE]],
                    *features = &request->operand[OPERANDS[gives][FEATURES]],
                    *weight = &request->operand[OPERANDS[gives][WEIGHT]];
    const bool is_double = request->operand[0].dtype == SD_float64;
    sd_convolution *conv = (sd_convolution *)plan->state;
    *conv = (sd_convolution){
        .gives = gives,
        .dtype = is_double ? SD_float64 : SD_float32,
        .item = is_double ? 8 : 4,
        .kernels = is_double ? &SD_ISA(sd_conv_kernels_float64) : &SD_ISA(sd_conv_kernels_float32),
        .groups = request->params[1],
        .channels = weight->shape[1],
        .filters = weight->shape[0] / request->params[1],
        .image = batched(image),
        .features = batched(features),
        .weight = {.dtype = weight->dtype,
                   .filter = weight->strides[0],
                   .channel = weight->strides[1]},
    };
    if (request->count > BIAS) {
        conv->bias.dtype = request->operand[BIAS].dtype;
        conv->bias.channel = request->operand[BIAS].strides[0];
    }
    for (int a = 0; a < AXES; a++) conv->axis[a] = (sd_conv_axis){1, 1, 1, 1, 1, 0};
    conv->axis[BATCH].pixels = conv->axis[BATCH].features = image->shape[0];
    for (int d = image->ndim - 1, inner = AXES; d >= 2; d--) {
        const sd_int64 *window = request->params + 2 + 3 * (d - 2);
        sd_conv_axis axis = {image->shape[d], features->shape[d], weight->shape[d],
                             window[0],       window[1],          window[2]};
        /* A lone window has no stride. This one gives each tap a phase, and none a zero to meet. */
        if (axis.features == 1 && axis.dilation == 1) axis.stride = axis.taps;
        const int64_t strides[] = {image->strides[d], features->strides[d], weight->strides[d]};
        inner = add_axis(conv, inner, axis, strides);
    }
    plan->run = sd_layout_size(&request->operand[0]) ? run : sd_run_nothing;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_convolution_kernel) = {prepare, sizeof(sd_convolution)};
