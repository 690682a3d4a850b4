#include "kernels/random/flat.h"

#include "kernels/block.h"

void sd_move_range(sd_strided tensor, int64_t first, int64_t count, sd_direction direction,
                   sd_buffer buffer) {
    const sd_axis *inner = &tensor.axes->axis[0], *outer = &tensor.axes->axis[1];
    for (int64_t done = 0; done < count;) {
        sd_cursor at = {.index = {0}};
        sd_cursor_seek(&at, tensor.axes, first + done);
        int64_t cols = sd_min(count - done, inner->size - at.index[0]);
        int64_t rows =
            cols < inner->size ? 1 : sd_min((count - done) / cols, outer->size - at.index[1]);
        sd_block there = {tensor.data + at.offset[tensor.operand], outer->stride[tensor.operand],
                          inner->stride[tensor.operand]};
        sd_block here = {(char *)buffer.data + done * buffer.step, cols * buffer.step, buffer.step};
        if (direction == TO_BUFFER)
            sd_convert_block(here, buffer.dtype, there, tensor.dtype, rows, cols);
        else sd_convert_block(there, tensor.dtype, here, buffer.dtype, rows, cols);
        done += rows * cols;
    }
}
