/* Repeats each element of a vector. Operands: the contiguous result, the vector, and int64 counts.
 * Counts that do not add up to the result's length are refused. */
#include "runtime/plan.h"
#include "simd/vec.h"

typedef struct {
    int item;
    int64_t total, length, source_step, count_step;
} repeat_plan;

SD_INLINE int repeat_items(repeat_plan plan, char *const *data, int item) {
    char *to = data[0];
    const char *source = data[1], *counts = data[2];
    int64_t room = plan.total * item;
    for (int64_t i = 0; i < plan.length; i++) {
        const int64_t count = *(const volatile sd_int64 *)(counts + i * plan.count_step);
        if (count < 0 || count > room / item) return SD_BAD_VALUE;
        const vbits value = splat_item(source + i * plan.source_step, item);
        const int64_t bytes = count * item;
        if (room - bytes >= 2 * VEC_BYTES) { /* spilling over spares small counts a branch */
            store_bits(to, value), store_bits(to + VEC_BYTES, value);
            for (int64_t at = 2 * VEC_BYTES; at < bytes; at += VEC_BYTES)
                store_bits(to + at, value);
        } else {
            for (int64_t at = 0; at < bytes; at += item) memcpy(to + at, &value, (size_t)item);
        }
        to += bytes, room -= bytes;
    }
    return room ? SD_BAD_VALUE : SD_OK;
}

static int run_repeat(const sd_plan *base, char *const *data) {
    const repeat_plan *plan = (const repeat_plan *)base->state;
    switch (plan->item) {
    case 1: return repeat_items(*plan, data, 1);
    case 2: return repeat_items(*plan, data, 2);
    case 4: return repeat_items(*plan, data, 4);
    case 8: return repeat_items(*plan, data, 8);
    default: return repeat_items(*plan, data, 16);
    }
}

static int prepare_repeat(sd_plan *base, const sd_request *request) {
    const sd_layout *result = &request->operand[0], *source = result + 1, *counts = result + 2;
    *(repeat_plan *)base->state =
        (repeat_plan){sd_item_size(result->dtype), result->shape[0], source->shape[0],
                      source->strides[0], counts->strides[0]};
    base->run = run_repeat;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_repeat_kernel) = {prepare_repeat, sizeof(repeat_plan)};
