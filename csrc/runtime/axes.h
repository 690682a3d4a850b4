/* Walking several strided operands together: ordering, merging and cutting their axes. */
#pragma once

#include "runtime/plan.h"

typedef struct {
    int64_t size;
    int64_t stride[SD_MAX_OPERANDS];
} sd_axis;

/* Axes from the fastest to the slowest, which is the reverse of a shape. There is room for two
 * axes of size 1 beyond a tensor's own. */
typedef struct {
    int count, operands;
    sd_axis axis[SD_MAX_AXES + 2];
} sd_axes;

/* The axes of `operands[0]`, with the strides of `count` operands broadcast against it. */
void sd_axes_broadcast(sd_axes *axes, const sd_layout *operands, int count);

/* Orders the axes by one operand's stride, smallest first and broadcast ones last. */
void sd_axes_sort(sd_axes *axes, int operand);

/* Drops axes of size 1 and joins neighbours that every operand walks as one. It then appends axes
 * of size 1 until there are `at_least`. The order of the elements stays the same. */
void sd_axes_merge(sd_axes *axes, int at_least);

int64_t sd_axes_size(const sd_axes *axes);

/* The position of the longest axis from `first` on. */
int sd_axes_longest(const sd_axes *axes, int first);

/* Whether two of an operand's elements might share bytes. The axes must be sorted by it. */
bool sd_axes_self_overlap(const sd_axes *axes, int operand, int item_size);

/* An axis cut into pieces, of which the last may be shorter. */
typedef struct {
    sd_axis whole;
    int64_t piece;
    int position;
} sd_cut;

/* Makes the axis at `position` step from piece to piece. */
sd_cut sd_axes_cut(sd_axes *axes, int position, int64_t piece);

typedef struct {
    int64_t offset[SD_MAX_OPERANDS];
    int64_t index[SD_MAX_AXES + 2];
} sd_cursor;

SD_INLINE void sd_cursor_seek(sd_cursor *cursor, const sd_axes *axes, int64_t position) {
    memset(cursor->offset, 0, sizeof cursor->offset);
    for (int d = 0; d < axes->count; d++) {
        const sd_axis *axis = &axes->axis[d];
        cursor->index[d] = 0;
        if (position == 0) continue;
        cursor->index[d] = position % axis->size;
        position /= axis->size;
        for (int i = 0; i < axes->operands; i++)
            cursor->offset[i] += cursor->index[d] * axis->stride[i];
    }
}

SD_INLINE void sd_cursor_next(sd_cursor *cursor, const sd_axes *axes) {
    for (int d = 0; d < axes->count; d++) {
        const sd_axis *axis = &axes->axis[d];
        if (++cursor->index[d] < axis->size) {
            for (int i = 0; i < axes->operands; i++) cursor->offset[i] += axis->stride[i];
            return;
        }
        cursor->index[d] = 0;
        for (int i = 0; i < axes->operands; i++)
            cursor->offset[i] -= (axis->size - 1) * axis->stride[i];
    }
}

/* The length of the piece that the cursor is at. */
SD_INLINE int64_t sd_piece_at(const sd_cut *cut, const sd_cursor *cursor) {
    return sd_min(cut->piece, cut->whole.size - cursor->index[cut->position] * cut->piece);
}
