/* Integer arithmetic. It wraps on overflow and never traps: dividing by zero gives 0.
 * Built once for each of: int8 int16 int32 int64 uint8 uint16 uint32 uint64 */
#include "kernels/loops/shapes.h"

#include "kernels/loops/ordering.inc"

#ifdef ELEMENT_IS_INT
SD_INLINE vmask is_negative(vec a) { return a < 0; }
#else
SD_INLINE vmask is_negative(vec a) { return (vmask)(a & 0); }
#endif

SD_INLINE vec add_op(vec a, vec b) { return a + b; }
SD_INLINE vec subtract_op(vec a, vec b) { return a - b; }
SD_INLINE vec multiply_op(vec a, vec b) { return a * b; }
SD_INLINE vec negative_op(vec a) { return -a; }
SD_INLINE vec square_op(vec a) { return a * a; }
SD_INLINE vec abs_op(vec a) { return vselect(is_negative(a), -a, a); }
SD_INLINE vec sign_op(vec a) { return (vec)(((a != 0) & 1) | is_negative(a)); }
SD_INLINE vec reciprocal_op(vec a) { return a & (vec)(abs_op(a) == 1); }
SD_INLINE vec bitwise_invert_op(vec a) { return ~a; }
SD_INLINE vec bitwise_and_op(vec a, vec b) { return a & b; }
SD_INLINE vec bitwise_or_op(vec a, vec b) { return a | b; }
SD_INLINE vec bitwise_xor_op(vec a, vec b) { return a ^ b; }

/* A count that is negative or too large shifts every bit out. */
SD_INLINE vmask shift_fits(vec count) { return (vunsigned)count < ELEMENT_BITS; }

SD_INLINE vec bitwise_left_shift_op(vec a, vec b) {
    return (vec)((vunsigned)a << (vunsigned)(b & (ELEMENT_BITS - 1))) & (vec)shift_fits(b);
}

SD_INLINE vec bitwise_right_shift_op(vec a, vec b) {
    return vselect(shift_fits(b), a >> (b & (ELEMENT_BITS - 1)), (vec)is_negative(a));
}

/* No CPU divides integer vectors, but a float quotient with bits to spare truncates exactly. */
SD_NOINLINE vec divide_lanes(vec a, vec b) {
    elem left[LANES], right[LANES];
    store(left, a), store(right, b);
    for (int i = 0; i < LANES; i++) {
        if (ITEM <= 2) left[i] = (elem)(int32_t)((float)left[i] / (float)right[i]);
        else if (ITEM == 4) left[i] = (elem)((double)left[i] / (double)right[i]);
        else left[i] /= right[i];
    }
    return load(left);
}

SD_INLINE vec trunc_divide_op(vec a, vec b) {
    vmask traps = (b == 0) | (is_negative(b) & (b == (elem)-1)); /* for both, a * b is the answer */
    return vselect(traps, a * b, divide_lanes(a, vselect(traps, splat(1), b)));
}

SD_INLINE vec fmod_op(vec a, vec b) { return (a - trunc_divide_op(a, b) * b) & (vec)(b != 0); }

/* Whether truncation, which left `rest`, stopped one above the floor. */
SD_INLINE vec above_floor(vec rest, vec b) {
    return (vec)((rest != 0) & is_negative(rest ^ b) & (b != 0));
}

SD_INLINE vec floor_divide_op(vec a, vec b) {
    vec quotient = trunc_divide_op(a, b);
    return quotient + above_floor(a - quotient * b, b);
}

SD_INLINE vec remainder_op(vec a, vec b) {
    vec rest = fmod_op(a, b);
    return rest + (b & above_floor(rest, b));
}

/* Negative exponents were refused before this runs. */
SD_INLINE vec pow_op(vec base, vec exponent) {
    vec power = splat(1);
    for (vunsigned bits = (vunsigned)exponent; vany(bits != 0); bits >>= 1, base *= base)
        power = vselect((bits & 1) != 0, power * base, power);
    return power;
}

#define LOOPS(X) \
    ORDERING_LOOPS(X) \
    X(map2, add, 1) \
    X(map2, subtract, 1) \
    X(map2, multiply, 1) \
    X(map1, negative, 1) \
    X(map1, square, 1) \
    X(map1, abs, 1) \
    X(map1, sign, 1) \
    X(map1, reciprocal, 1) \
    X(map1, bitwise_invert, 1) \
    X(map2, bitwise_and, 1) \
    X(map2, bitwise_or, 1) \
    X(map2, bitwise_xor, 1) \
    X(map2, bitwise_left_shift, 1) \
    X(map2, bitwise_right_shift, 1) \
    X(map2, trunc_divide, 8) \
    X(map2, fmod, 8) \
    X(map2, floor_divide, 8) \
    X(map2, remainder, 8) \
    X(map2, pow, 4)

#define TABLE sd_arithmetic_loops
#include "kernels/loops/table.inc"
