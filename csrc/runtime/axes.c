#include "runtime/axes.h"

void sd_axes_broadcast(sd_axes *axes, const sd_layout *operands, int count) {
    axes->count = operands[0].ndim;
    axes->operands = count;
    for (int d = 0; d < axes->count; d++) {
        axes->axis[d] = (sd_axis){.size = operands[0].shape[axes->count - 1 - d]};
        for (int i = 0; i < count; i++) {
            int own = operands[i].ndim - 1 - d;
            if (own >= 0 && operands[i].shape[own] != 1)
                axes->axis[d].stride[i] = operands[i].strides[own];
        }
    }
}

static uint64_t sort_key(const sd_axis *axis, int operand) {
    return (uint64_t)sd_abs(axis->stride[operand]) - 1; /* 0 wraps to the largest */
}

void sd_axes_sort(sd_axes *axes, int operand) {
    for (int d = 1; d < axes->count; d++) {
        sd_axis moving = axes->axis[d];
        int to = d;
        for (; to > 0 && sort_key(&axes->axis[to - 1], operand) > sort_key(&moving, operand); to--)
            axes->axis[to] = axes->axis[to - 1];
        axes->axis[to] = moving;
    }
}

static bool continues(const sd_axis *fast, const sd_axis *slow, int operands) {
    for (int i = 0; i < operands; i++)
        if (slow->stride[i] != fast->stride[i] * fast->size) return false;
    return true;
}

void sd_axes_merge(sd_axes *axes, int at_least) {
    int kept = 0;
    for (int d = 0; d < axes->count; d++) {
        const sd_axis *axis = &axes->axis[d];
        if (axis->size == 1) continue;
        if (kept > 0 && continues(&axes->axis[kept - 1], axis, axes->operands))
            axes->axis[kept - 1].size *= axis->size;
        else axes->axis[kept++] = *axis;
    }
    while (kept < at_least) axes->axis[kept++] = (sd_axis){.size = 1};
    axes->count = kept;
}

int64_t sd_axes_size(const sd_axes *axes) {
    int64_t size = 1;
    for (int d = 0; d < axes->count; d++) size *= axes->axis[d].size;
    return size;
}

int sd_axes_longest(const sd_axes *axes, int first) {
    int longest = first;
    for (int d = first + 1; d < axes->count; d++)
        if (axes->axis[d].size > axes->axis[longest].size) longest = d;
    return longest;
}

bool sd_axes_self_overlap(const sd_axes *axes, int operand, int item_size) {
    int64_t span = item_size;
    for (int d = 0; d < axes->count; d++) {
        int64_t step = sd_abs(axes->axis[d].stride[operand]);
        if (axes->axis[d].size > 1 && step < span) return true;
        span += step * (axes->axis[d].size - 1);
    }
    return false;
}

sd_cut sd_axes_cut(sd_axes *axes, int position, int64_t piece) {
    sd_axis *axis = &axes->axis[position];
    sd_cut cut = {*axis, sd_max(1, sd_min(piece, axis->size)), position};
    axis->size = sd_ceil_div(axis->size, cut.piece);
    for (int i = 0; i < axes->operands; i++) axis->stride[i] *= cut.piece;
    return cut;
}
