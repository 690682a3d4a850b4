/* The few operations that a detour through a common dtype would get wrong: comparing int64 with
 * uint64, and stepping to the next 16-bit float. They are rare, so their loops are scalar. */
#include "kernels/loop.h"
#include "simd/narrow.h"

SD_INLINE const char *element(const sd_run *run, int operand, int64_t index, int item) {
    return run->data[operand] + (run->scalars >> operand & 1 ? 0 : index * item);
}

enum { BELOW = 1, SAME = 2, ABOVE = 4 };

static void compare(const sd_run *run, int signed_operand, int outcomes) {
    for (int64_t i = 0; i < run->count; i++) {
        uint64_t a = *(const sd_uint64 *)element(run, 1, i, 8),
                 b = *(const sd_uint64 *)element(run, 2, i, 8);
        int outcome = a < b ? BELOW : a == b ? SAME : ABOVE;
        if ((signed_operand == 1 ? a : b) >> 63) outcome = signed_operand == 1 ? BELOW : ABOVE;
        run->data[0][i] = (outcome & outcomes) != 0;
    }
}

#define COMPARISONS(X) \
    X(equal, SAME) \
    X(not_equal, BELOW | ABOVE) \
    X(less, BELOW) \
    X(less_equal, BELOW | SAME) \
    X(greater, ABOVE) \
    X(greater_equal, ABOVE | SAME)

#define X(name, when) static void name##_first(const sd_run *run) { compare(run, 1, when); }
COMPARISONS(X)
#undef X
#define X(name, when) static void name##_second(const sd_run *run) { compare(run, 2, when); }
COMPARISONS(X)
#undef X

SD_INLINE void next_half(const sd_run *run, float widen(uint16_t)) {
    for (int64_t i = 0; i < run->count; i++) {
        uint16_t bits = *(const sd_uint16 *)element(run, 1, i, 2),
                 goal = *(const sd_uint16 *)element(run, 2, i, 2);
        float a = widen(bits), toward = widen(goal);
        if (toward != toward || a == toward) bits = goal;
        else if (a == 0) bits = (goal & 0x8000) | 1;
        else if (a == a) bits += (a < toward) == (a > 0) ? 1 : -1;
        ((sd_uint16 *)run->data[0])[i] = bits;
    }
}

static void next_float16(const sd_run *run) { next_half(run, widen_float16); }
static void next_bfloat16(const sd_run *run) { next_half(run, widen_bfloat16); }

#define FIRST(name, when) {#name, name##_first, 8, 1, 2, {SD_boolean, SD_int64, SD_uint64}},
#define SECOND(name, when) {#name, name##_second, 8, 1, 2, {SD_boolean, SD_uint64, SD_int64}},

const sd_loop SD_ISA(sd_exact_loops)[] = {
    {"nextafter", next_float16, 32, 1, 2, {SD_float16, SD_float16, SD_float16}},
    {"nextafter", next_bfloat16, 32, 1, 2, {SD_bfloat16, SD_bfloat16, SD_bfloat16}},
    COMPARISONS(FIRST) COMPARISONS(SECOND){0},
};
