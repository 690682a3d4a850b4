/* Moving a range of elements, numbered in row-major order, between a strided operand and a buffer.
 * What a sampler gives an element depends on that number, so axes are merged but never sorted. */
#pragma once

#include "runtime/axes.h"

#define sd_move_range SD_ISA(sd_move_range)

typedef struct {
    const sd_axes *axes; /* at least two */
    int operand, dtype;
    char *data;
} sd_strided;

typedef struct {
    void *data;
    int dtype, step; /* bytes */
} sd_buffer;

typedef enum { TO_BUFFER, FROM_BUFFER } sd_direction;

void sd_move_range(sd_strided tensor, int64_t first, int64_t count, sd_direction direction,
                   sd_buffer buffer);

/* Whether element n of the operand lies n * step bytes after the first. */
SD_INLINE bool sd_steps_by(const sd_axes *axes, int operand, int64_t step) {
    for (int d = 0; d < axes->count; step *= axes->axis[d++].size)
        if (axes->axis[d].size > 1 && axes->axis[d].stride[operand] != step) return false;
    return true;
}
