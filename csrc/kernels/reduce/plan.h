/* What plan.c decides from the layouts, and reduce.c carries out. */
#pragma once

#include "kernels/reduce/reducer.h"
#include "runtime/axes.h"

#define sd_run_reduction SD_ISA(sd_run_reduction)
#define sd_run_decision SD_ISA(sd_run_decision)
#define sd_takes_source SD_ISA(sd_takes_source)
#define sd_reduce_from SD_ISA(sd_reduce_from)

enum { FOLD_BYTES = 512 }; /* dense rows under half of this are read several as one */

/* The two strides of an axis. Along reduced axes the output stands still, so its place holds the
 * step of the flat index that argmax reports. */
enum { OUT = 0, INDEX = 0, IN = 1 };

typedef struct {
    const sd_reducer *reducer;
    int reduction, in_dtype, work_dtype, out_dtype, item;
    bool across, direct, finds_index, has_moments, in_order;
    double divisor; /* of a mean or a variance */
    int64_t origin[2], strips, leaves, parts, grain, reduced_size;
    int64_t fold; /* the rows to read as one, a power of two */
    int64_t values_bytes, partial_bytes, buffer_bytes, scratch_bytes;
    sd_cut strip, leaf;
    sd_axes kept, reduced;
    uint16_t row_of[2 * FOLD_BYTES]; /* for each element of a folded row */
} reduce_plan;

int sd_run_reduction(const sd_plan *base, char *const *data);

/* The same for a single truth value, which the first leaf often settles. */
int sd_run_decision(const sd_plan *base, char *const *data);

/* A dense input that is not in memory. `produce` computes a range of its elements, numbered in the
 * order that they would lie in, with `scratch` that `set_up` has had. Each is asked for once. */
typedef struct {
    void (*set_up)(const void *context, char *scratch);
    void (*produce)(const void *context, char *scratch, char *to, int64_t first, int64_t count);
    const void *context;
    int64_t scratch_bytes;
} sd_source;

/* Whether the plan's leaves are long runs of such an input, and enough for several threads. */
bool sd_takes_source(const sd_plan *base);

/* sd_run_reduction, with the same leaves and tree. */
int sd_reduce_from(const sd_plan *base, char *out, const sd_source *source);
