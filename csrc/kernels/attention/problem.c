/* Prepares attention and its backward pass.
 *
 * Forward operands:  result, q, k, v, [mask], [offset].
 * Backward operands: gradients, cotangent, q, k, v, [mask], [offset], result.
 * Parameters: the scale's bits, whether there is a mask, whether there is an offset, and for the
 * backward pass a bit for each gradient. Those lie one after the other, each dense and with all of
 * the result's batch axes. */
#include "kernels/attention/problem.h"

/* Axes count from the end here, and those that an operand lacks have size 1. */
enum { COLS = 1, ROWS, HEADS };

static int64_t size_of(const sd_layout *x, int axis) {
    return axis <= x->ndim ? x->shape[x->ndim - axis] : 1;
}

static int64_t stride_of(const sd_layout *x, int axis) {
    return size_of(x, axis) == 1 ? 0 : x->strides[x->ndim - axis];
}

static void find_units(sd_attention *a, const sd_layout *const *of) {
    const int64_t key_heads = size_of(of[KEYS], HEADS);
    const int64_t shared = key_heads == 1 ? size_of(of[VALUES], HEADS) : key_heads;
    a->members = shared ? size_of(of[RESULT], HEADS) / shared : 0;
    a->units.operands = ROLES;
    for (int axis = HEADS; axis <= of[RESULT]->ndim; axis++) {
        sd_axis *next = &a->units.axis[a->units.count++];
        next->size = axis == HEADS ? shared : size_of(of[RESULT], axis);
        for (int role = 0; role < ROLES; role++) {
            next->stride[role] = stride_of(of[role], axis);
            if (axis != HEADS || role == KEYS || role == VALUES) continue;
            a->operand[role].member_stride = next->stride[role];
            next->stride[role] *= a->members;
        }
    }
    sd_axes_merge(&a->units, 0);
    a->unit_count = sd_axes_size(&a->units);
}

static void take_members_as_queries(sd_attention *a) {
    a->queries = a->members, a->members = 1, a->slope = 0;
    for (int role = 0; role < ROLES; role++)
        if (role != KEYS && role != VALUES)
            a->operand[role].row_stride = a->operand[role].member_stride;
}

static int prepare(sd_plan *plan, const sd_request *request, bool is_backward) {
    sd_attention *a = (sd_attention *)plan->state;
    const int first = 1 + is_backward;
    memcpy(&a->scale, request->params, sizeof a->scale);
    a->has_mask = request->params[1];
    a->offset_slot = request->params[2] ? first + MASK + a->has_mask : 0;
    a->wanted = is_backward ? (unsigned)request->params[3] : 0;

    const sd_layout *of[ROLES];
    for (int role = 0; role < ROLES; role++) {
        int slot = first + role;
        if (role == MASK && !a->has_mask) slot = first;
        if (role == RESULT) slot = is_backward ? request->count - 1 : 0;
        if (role == COTANGENT) slot = is_backward;
        const sd_layout *x = of[role] = &request->operand[slot];
        a->operand[role] =
            (sd_attention_operand){slot, x->dtype, 0, stride_of(x, ROWS), stride_of(x, COLS)};
        if (role != MASK && size_of(x, COLS) == 1)
            a->operand[role].col_stride = sd_item_size(x->dtype);
    }
    a->queries = size_of(of[QUERIES], ROWS), a->key_size = size_of(of[QUERIES], COLS);
    a->keys = size_of(of[VALUES], ROWS), a->value_size = size_of(of[VALUES], COLS);
    a->sums_mask = a->wanted >> MASK && size_of(of[MASK], ROWS) != a->queries;
    a->slope = 1;
    find_units(a, of);
    if (a->queries == 1) take_members_as_queries(a);

    const bool is_double = of[RESULT]->dtype == SD_float64;
    if (!sd_layout_size(&request->operand[0])) plan->run = sd_run_nothing;
    else if (!is_backward)
        plan->run = is_double ? SD_ISA(sd_attend_float64) : SD_ISA(sd_attend_float32);
    else if (is_double) plan->run = SD_ISA(sd_attend_backward_float64);
    else plan->run = SD_ISA(sd_attend_backward_float32);
    return SD_OK;
}

static int prepare_forward(sd_plan *plan, const sd_request *request) {
    return prepare(plan, request, false);
}

static int prepare_backward(sd_plan *plan, const sd_request *request) {
    return prepare(plan, request, true);
}

const sd_kernel SD_ISA(sd_attention_kernel) = {prepare_forward, sizeof(sd_attention)};
const sd_kernel SD_ISA(sd_attention_backward_kernel) = {prepare_backward, sizeof(sd_attention)};
