/* Refuses a signed integer operand that holds a negative number. It is the only operand, and is
 * only read: this runs ahead of a kernel that must not start writing if it cannot finish. */
#include "runtime/axes.h"

typedef struct {
    int sign_byte;
    sd_cut row;
    sd_axes rows;
} nonnegative_plan;

static int run_nonnegative(const sd_plan *base, char *const *data) {
    const nonnegative_plan *plan = (const nonnegative_plan *)base->state;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->rows, 0);
    int8_t signs = 0;
    for (int64_t left = sd_axes_size(&plan->rows); left > 0;
         left--, sd_cursor_next(&cursor, &plan->rows)) {
        const int8_t *first = (const int8_t *)data[0] + cursor.offset[0] + plan->sign_byte;
        for (int64_t i = 0; i < plan->row.piece; i++) signs |= first[i * plan->row.whole.stride[0]];
    }
    return signs < 0 ? SD_BAD_VALUE : SD_OK;
}

static int prepare_nonnegative(sd_plan *base, const sd_request *request) {
    nonnegative_plan *plan = (nonnegative_plan *)base->state;
    plan->sign_byte = sd_item_size(request->operand[0].dtype) - 1;
    sd_axes_broadcast(&plan->rows, request->operand, 1);
    sd_axes_sort(&plan->rows, 0);
    sd_axes_merge(&plan->rows, 1);
    plan->row = sd_axes_cut(&plan->rows, 0, INT64_MAX);
    base->run = run_nonnegative;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_nonnegative_kernel) = {prepare_nonnegative, sizeof(nonnegative_plan)};
