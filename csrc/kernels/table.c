/* The one table that a build of the kernels exports. */
#include "kernels/loop.h"
#include "runtime/plan.h"

/* Each is an sd_kernel named SD_ISA(sd_<name>_kernel). */
#define KERNELS(X) \
    X(map) \
    X(reduce) \
    X(arange) \
    X(nonnegative)

#define LOOP_TABLES(X) \
    X(sd_arithmetic_loops_boolean) \
    X(sd_arithmetic_loops_int8) \
    X(sd_arithmetic_loops_int16) \
    X(sd_arithmetic_loops_int32) \
    X(sd_arithmetic_loops_int64) \
    X(sd_arithmetic_loops_uint8) \
    X(sd_arithmetic_loops_uint16) \
    X(sd_arithmetic_loops_uint32) \
    X(sd_arithmetic_loops_uint64) \
    X(sd_arithmetic_loops_float32) \
    X(sd_arithmetic_loops_float64) \
    X(sd_arithmetic_loops_complex64) \
    X(sd_arithmetic_loops_complex128) \
    X(sd_math_loops_float32) \
    X(sd_math_loops_float64) \
    X(sd_exact_loops)

#define X(name) extern const sd_kernel SD_ISA(sd_##name##_kernel);
KERNELS(X)
#undef X
#define X(table) extern const sd_loop SD_ISA(table)[];
LOOP_TABLES(X)
#undef X

static const sd_kernel *find_kernel(const char *wanted) {
#define X(name) if (strcmp(wanted, #name) == 0) return &SD_ISA(sd_##name##_kernel);
    KERNELS(X)
#undef X
    return NULL;
}

static const void *find_loop(const char *name, int first_dtype, int last_dtype) {
#define X(table) SD_ISA(table),
    static const sd_loop *const tables[] = {LOOP_TABLES(X)};
#undef X
    for (size_t t = 0; t < SD_LENGTH(tables); t++)
        for (const sd_loop *loop = tables[t]; loop->name; loop++)
            if (loop->dtype[1] == first_dtype && loop->dtype[loop->inputs] == last_dtype &&
                strcmp(loop->name, name) == 0)
                return loop;
    return NULL;
}

const sd_kernel_table SD_ISA(sd_table) = {find_kernel, find_loop};
