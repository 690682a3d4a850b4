/* What the plan of an attention holds, for the forward and the backward pass alike.
 *
 * A unit is one head of keys and values of one example. The heads of queries that share it are its
 * members. If each has only one query, they are taken as the queries of a single member. */
#pragma once

#include "runtime/axes.h"

/* The first four are also the order of the gradients, and the bits of `wanted`. */
enum { QUERIES, KEYS, VALUES, MASK, RESULT, COTANGENT, ROLES };

typedef struct {
    int slot, dtype; /* its place among the launch's operands */
    int64_t member_stride, row_stride, col_stride;
} sd_attention_operand;

typedef struct {
    sd_axes units; /* with a stride for each role */
    sd_attention_operand operand[ROLES];
    int64_t unit_count, members, queries, keys, key_size, value_size;
    /* Query i sees the keys up to offset + slope * i. The offset's slot is 0 if it sees all. */
    int offset_slot, slope;
    bool has_mask;
    bool sums_mask; /* whether the mask's gradient is summed over the queries */
    unsigned wanted;
    double scale;
} sd_attention;

#define X(type) \
    int SD_ISA(sd_attend_##type)(const sd_plan *plan, char *const *data); \
    int SD_ISA(sd_attend_backward_##type)(const sd_plan *plan, char *const *data);
X(float32)
X(float64)
#undef X
