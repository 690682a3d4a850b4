/* Rounding to decimal places, for real and complex floats. `scale` is a real power of ten, or
 * infinite if the dtype holds none so large. */

#if PARTS == 1
#define real_twice(scale) (scale)
#endif

/* What overflows when scaled has no digits that far right. */
SD_INLINE vec round_right_op(vec a, vec scale) {
    const vec scaled = a * real_twice(scale);
    return vselect(vabs(scaled) < (elem)INFINITY, vrint(scaled) / real_twice(scale), a);
}

SD_INLINE vec round_left_op(vec a, vec scale) {
    const vec steps = vrint(a / real_twice(scale));
    return vselect(steps == 0, steps, steps * real_twice(scale));
}
