/* Losses of a prediction `x` and a target `y`.
 * Built once for each of: float32 float64 */
#include "kernels/loops/shapes.h"
#include "simd/math/activations.h"

SD_INLINE vec squared_error_op(vec x, vec y) { return (x - y) * (x - y); }
SD_INLINE vec squared_error_backward_op(vec g, vec x, vec y) { return g * (2 * (x - y)); }

/* pos_weight y softplus(-x) + (1 - y) softplus(x), in terms that cannot cancel. An infinite logit
 * on the target's side costs nothing. */
SD_INLINE vec logit_loss_op(vec x, vec y, vec pos_weight) {
    const vec positive = pos_weight * y, negative = 1 - y;
    const vec wrong = pick(is_less(x, splat(0)), positive, negative);
    const vec linear = pick(is_equal(wrong, splat(0)), wrong, wrong * vabs(x));
    return vfma(positive + negative, vsoftplus_excess(-vabs(x)), linear);
}

SD_INLINE vec logit_loss_slope_op(vec x, vec y, vec pos_weight) {
    const vec lesser = vsigmoid(-vabs(x)), greater = 1 - lesser;
    const vtest is_negative = is_less(x, splat(0));
    return (1 - y) * pick(is_negative, lesser, greater) -
           pos_weight * y * pick(is_negative, greater, lesser);
}

#define LOOPS(X) \
    X(map2, squared_error, 1) \
    X(map3, squared_error_backward, 1) \
    X(map3, logit_loss, 4) \
    X(map3, logit_loss_slope, 3)

#define TABLE sd_loss_loops
#include "kernels/loops/table.inc"
