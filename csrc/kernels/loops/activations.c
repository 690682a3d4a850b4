/* Activation functions. A backward loop takes the cotangent and then the forward one's inputs.
 * Built once for each of: float32 float64 */
#include "simd/math/activations.h"
#include "kernels/loops/shapes.h"

SD_INLINE vec relu_op(vec x) { return at_least(x, 0); }
SD_INLINE vec relu_backward_op(vec g, vec x) { return vselect(x <= 0, splat(0), g); }

SD_INLINE vec leaky_relu_op(vec x, vec slope) {
    vec finite = pick(is_equal(slope, splat(0)), at_least(x, -1), x);
    return pick(is_less(splat(0), x), x, finite * slope);
}

SD_INLINE vec leaky_relu_backward_op(vec g, vec x, vec slope) {
    return pick(is_less(splat(0), x), g, g * slope);
}

SD_INLINE vec sigmoid_op(vec x) { return vsigmoid(x); }
SD_INLINE vec sigmoid_backward_op(vec g, vec x) { return g * vsigmoid_slope(x); }
SD_INLINE vec tanh_backward_op(vec g, vec x) { return g * (4 * vsigmoid_slope(x + x)); }
SD_INLINE vec silu_op(vec x) { return vsilu(x); }
SD_INLINE vec silu_backward_op(vec g, vec x) { return g * vsilu_slope(x); }
SD_INLINE vec gelu_op(vec x) { return vgelu(x); }
SD_INLINE vec gelu_backward_op(vec g, vec x) { return g * vgelu_slope(x); }
SD_INLINE vec gelu_tanh_op(vec x) { return vgelu_tanh(x); }
SD_INLINE vec gelu_tanh_backward_op(vec g, vec x) { return g * vgelu_tanh_slope(x); }
SD_INLINE vec glu_op(vec value, vec gate) { return value * vsigmoid(gate); }

SD_INLINE vec glu_gate_backward_op(vec g, vec value, vec gate) {
    return g * (value * vsigmoid_slope(gate));
}

SD_INLINE vec softplus_op(vec x, vec beta, vec threshold) {
    vec z = x * beta, smooth = pick(is_less(splat(0), z), x, splat(0)) + vsoftplus_excess(z) / beta;
    return pick(is_less(threshold, z), x, smooth);
}

SD_INLINE vec softplus_backward_op(vec g, vec x, vec beta, vec threshold) {
    return pick(is_less(threshold, x * beta), g, g * vsigmoid(x * beta));
}

/* map3 with a fourth input, which is always one value. */
#define map3_and_scalar_SIGNATURE STEP_LANES, 4, {DTYPE, DTYPE, DTYPE, DTYPE, DTYPE}
SD_INLINE void map3_and_scalar(const sd_run *run, vec op(vec, vec, vec, vec)) {
    char last[STEP_BYTES];
    const vec scalar = load(run->data[4]);
    sd_stepper s = sd_first_step(run, last, STEP_LANES, (int[4]){ITEM, ITEM, ITEM, ITEM});
    do {
        EACH_VECTOR store(s.to + at, op(load(s.a + at), load(s.b + at), load(s.c + at), scalar));
    } while (sd_next_step(&s));
}

#define LOOPS(X) \
    X(map1, relu, 1) \
    X(map2, relu_backward, 1) \
    X(map2, leaky_relu, 1) \
    X(map3, leaky_relu_backward, 1) \
    X(map1, sigmoid, 3) \
    X(map2, sigmoid_backward, 2) \
    X(map2, tanh_backward, 2) \
    X(map1, silu, 3) \
    X(map2, silu_backward, 3) \
    X(map1, gelu, 5) \
    X(map2, gelu_backward, 3) \
    X(map1, gelu_tanh, 5) \
    X(map2, gelu_tanh_backward, 3) \
    X(map2, glu, 2) \
    X(map3, glu_gate_backward, 2) \
    X(map3, softplus, 4) \
    X(map3_and_scalar, softplus_backward, 2)

#define TABLE sd_activation_loops
#include "kernels/loops/table.inc"
