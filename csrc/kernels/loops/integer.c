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

SD_INLINE bool second_is_scalar(const sd_run *run) { return run->scalars >> 2 & 1; }

#define powers_SIGNATURE map2_SIGNATURE
SD_INLINE void powers(const sd_run *run, vec op(vec, vec)) {
    if (second_is_scalar(run) && *(const elem *)run->data[2] == 2) map1(run, square_op);
    else map2(run, op);
}

/* The upper half of each double-width product. */
SD_INLINE vunsigned multiply_high(vunsigned a, uint64_t b) {
#if ELEMENT_BITS == 64
    const vunsigned low = a & UINT32_MAX, high = a >> 32;
    const vunsigned middle = high * (b & UINT32_MAX) + (low * (b & UINT32_MAX) >> 32);
    return high * (b >> 32) + (middle >> 32) + ((low * (b >> 32) + (middle & UINT32_MAX)) >> 32);
#else
    typedef __typeof__(_Generic(a, vuint8: (uint16_t)0, vuint16: (uint32_t)0, default: b)) wide;
    typedef wide vwide SD_VECTOR;
    const wide lower = ((wide)1 << ELEMENT_BITS) - 1;
    const vwide even = ((vwide)a & lower) * (wide)b, odd = ((vwide)a >> ELEMENT_BITS) * (wide)b;
    return (vunsigned)(even >> ELEMENT_BITS | (odd & (wide)~lower));
#endif
}

/* Granlund and Montgomery's division by a product and shifts, for one divisor above 1. The floor
 * for a negative number is the complement of that for its complement. */
SD_NOINLINE void divide_by_scalar(const sd_run *run, bool gives_rest) {
    const elem divisor = *(const elem *)run->data[2];
    const int shift = 63 - __builtin_clzll((uint64_t)divisor - 1);
    const unsigned __int128 excess = ((unsigned __int128)2 << shift) - (uint64_t)divisor;
    const uint64_t factor = (uint64_t)((excess << ELEMENT_BITS) / (uint64_t)divisor) + 1;
    char last[VEC_BYTES];
    sd_stepper s = sd_first_step(run, last, LANES, (int[4]){ITEM, ITEM});
    do {
        const vec a = load(s.a), signs = (vec)is_negative(a);
        const vunsigned size = (vunsigned)(a ^ signs), high = multiply_high(size, factor);
        const vec quotient = (vec)((high + ((size - high) >> 1)) >> shift) ^ signs;
        store(s.to, gives_rest ? a - quotient * divisor : quotient);
    } while (sd_next_step(&s));
}

#define divides_SIGNATURE map2_SIGNATURE
SD_INLINE void divides(const sd_run *run, vec op(vec, vec)) {
    if (second_is_scalar(run) && *(const elem *)run->data[2] > 1)
        divide_by_scalar(run, op == remainder_op);
    else map2(run, op);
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
    X(divides, floor_divide, 8) \
    X(divides, remainder, 8) \
    X(powers, pow, 4)

#define TABLE sd_arithmetic_loops
#include "kernels/loops/table.inc"
