/* Logic, and the arithmetic that NumPy reads as logic on booleans.
 * Built once for each of: boolean */
#include "kernels/loops/shapes.h"

#include "kernels/loops/ordering.inc"

SD_INLINE vmask logical_not_op(vec a) { return a == 0; }
SD_INLINE vmask logical_and_op(vec a, vec b) { return (a != 0) & (b != 0); }
SD_INLINE vmask logical_or_op(vec a, vec b) { return (a | b) != 0; }
SD_INLINE vmask logical_xor_op(vec a, vec b) { return ~vequal(a, b); }

#define add_op logical_or_op
#define multiply_op logical_and_op
#define bitwise_invert_op logical_not_op
#define bitwise_and_op logical_and_op
#define bitwise_or_op logical_or_op
#define bitwise_xor_op logical_xor_op

#define LOOPS(X) \
    ORDERING_LOOPS(X) \
    X(test1, logical_not, 1) \
    X(test2, logical_and, 1) \
    X(test2, logical_or, 1) \
    X(test2, logical_xor, 1) \
    X(test2, add, 1) \
    X(test2, multiply, 1) \
    X(test1, bitwise_invert, 1) \
    X(test2, bitwise_and, 1) \
    X(test2, bitwise_or, 1) \
    X(test2, bitwise_xor, 1)

#define TABLE sd_arithmetic_loops
#include "kernels/loops/table.inc"
