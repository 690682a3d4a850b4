/* relu of 16-bit floats, on their bits: widening them would cost more than the operation does.
 * As signed integers, the negative numbers run from -0.0, the least, up to -inf.
 * Built once for each of: int16 */
#include "kernels/loops/shapes.h"

#define FLOAT16_MINUS_INFINITY ((elem)0xfc00)
#define BFLOAT16_MINUS_INFINITY ((elem)0xff80)

SD_INLINE vec relu(vec x, elem minus_infinity) {
    return x & ((x > minus_infinity) | (x == INT16_MIN));
}

SD_INLINE vec relu_backward(vec g, vec x, elem minus_infinity) {
    return g & (x > minus_infinity) & (x != 0);
}

SD_INLINE vec float16_op(vec x) { return relu(x, FLOAT16_MINUS_INFINITY); }
SD_INLINE vec bfloat16_op(vec x) { return relu(x, BFLOAT16_MINUS_INFINITY); }
SD_INLINE vec float16_backward_op(vec g, vec x) {
    return relu_backward(g, x, FLOAT16_MINUS_INFINITY);
}
SD_INLINE vec bfloat16_backward_op(vec g, vec x) {
    return relu_backward(g, x, BFLOAT16_MINUS_INFINITY);
}

static void float16_loop(const sd_run *run) { map1(run, float16_op); }
static void bfloat16_loop(const sd_run *run) { map1(run, bfloat16_op); }
static void float16_backward_loop(const sd_run *run) { map2(run, float16_backward_op); }
static void bfloat16_backward_loop(const sd_run *run) { map2(run, bfloat16_backward_op); }

const sd_loop SD_ISA(sd_narrow_relu_loops)[] = {
    {"relu", float16_loop, 1, STEP_LANES, 1, {SD_float16, SD_float16}},
    {"relu", bfloat16_loop, 1, STEP_LANES, 1, {SD_bfloat16, SD_bfloat16}},
    {"relu_backward",
     float16_backward_loop,
     1,
     STEP_LANES,
     2,
     {SD_float16, SD_float16, SD_float16}},
    {"relu_backward",
     bfloat16_backward_loop,
     1,
     STEP_LANES,
     2,
     {SD_bfloat16, SD_bfloat16, SD_bfloat16}},
    {0},
};
