/* Makes the loops that LOOPS lists, and exports them under the name TABLE. */

#define X(shape, name, cost) static void name##_loop(const sd_run *r) { shape(r, name##_op); }
LOOPS(X)
#undef X

#define X(shape, name, cost) {#name, name##_loop, cost, shape##_SIGNATURE},
const sd_loop SD_TYPED(TABLE)[] = {LOOPS(X){0}};
#undef X
