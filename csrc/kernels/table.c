/* The one table that a build of the kernels exports. The build writes exports.h: KERNELS lists each
 * `const sd_kernel SD_ISA(sd_<name>_kernel)` in this folder, and LOOP_TABLES each table of loops.
 */
#include "exports.h"
#include "kernels/loop.h"
#include "runtime/plan.h"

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
