/* The operand and the result of pooling or resizing, as five axes and a mapping for each. */
#pragma once

#include "kernels/pool/taps.h"
#include "runtime/axes.h"

#define sd_read_images SD_ISA(sd_read_images)

/* In the result's order. Channels that do not come last count as planes. */
enum { PLANES, DEPTH, HEIGHT, WIDTH, CHANNELS, IMAGE_AXES };

typedef struct {
    int to_dtype, from_dtype;
    int64_t to_size[IMAGE_AXES], from_size[IMAGE_AXES];
    int64_t to_stride[IMAGE_AXES], from_stride[IMAGE_AXES];
    sd_mapping mapping[IMAGE_AXES];
    sd_axes batch; /* what remains of the leading axes */
} sd_images;

enum { MAPPING_WORDS = 8 };

SD_INLINE sd_mapping sd_read_mapping(const sd_int64 *words, int64_t inputs, int64_t outputs) {
    return (sd_mapping){.kind = (int)words[0],
                        .division = (int)words[1],
                        .inputs = inputs,
                        .outputs = outputs,
                        .size = words[2],
                        .stride = words[3],
                        .dilation = words[4],
                        .padding = words[5],
                        .aligns_corners = words[6],
                        .scale = *(const sd_float64 *)(words + 7),
                        .divisor = 1};
}

/* Reads the parameters that nn/_separable.py gives every launch, and returns those that follow. */
const sd_int64 *sd_read_images(sd_images *images, const sd_request *request);
