/* The contract between the launcher and a kernel.
 *
 * `prepare` runs once per combination of layouts and sees no data. It sets `plan->run` and fills
 * `plan->state` with all that `run` needs. `run` may then be called any number of times, from
 * several threads at once, so it never changes the plan. Python has checked shapes and dtypes by
 * then; a kernel checks only values, such as indices. */
#pragma once

#include "runtime/base.h"

typedef struct {
    int dtype, ndim;
    const sd_int64 *shape, *strides; /* strides in bytes, of any sign and alignment */
} sd_layout;

typedef struct {
    int count;
    sd_layout operand[SD_MAX_OPERANDS]; /* operand 0 is the output */
    const sd_int64 *params;
} sd_request;

typedef struct sd_plan {
    int (*run)(const struct sd_plan *plan, char *const *data);
    int count;
    /* Bit i: operand i may start at the output's own address. Any other overlap is refused. */
    unsigned may_be_output;
    /* The bytes that each operand spans, relative to its address. Empty operands span none. */
    int64_t low[SD_MAX_OPERANDS], high[SD_MAX_OPERANDS];
    int64_t largest; /* the elements of the largest operand */
    const struct sd_kernel *kernel;
    const sd_int64 *request; /* that it was prepared from, for fusions */
    int64_t state[];
} sd_plan;

typedef struct sd_kernel {
    int (*prepare)(sd_plan *plan, const sd_request *request);
    size_t state_size;
} sd_kernel;

/* What one build of the kernels exports. */
typedef struct {
    const sd_kernel *(*find_kernel)(const char *name);
    const void *(*find_loop)(const char *name, int first_dtype, int last_dtype);
} sd_kernel_table;

/* Reads one layout as strida.h describes it, and returns what follows. */
SD_INLINE const sd_int64 *sd_read_layout(sd_layout *layout, const sd_int64 *words) {
    int ndim = (int)words[1];
    *layout = (sd_layout){(int)words[0], ndim, words + 2, words + 2 + ndim};
    return words + 2 + 2 * ndim;
}

SD_INLINE void sd_read_request(sd_request *request, const sd_int64 *words) {
    request->count = (int)*words++;
    for (int i = 0; i < request->count; i++) words = sd_read_layout(&request->operand[i], words);
    request->params = words;
}

/* The step of a program after this one; strida.h describes them. */
SD_INLINE const sd_int64 *sd_next_launch(const sd_int64 *step) { return step + 2 + 2 * step[1]; }

/* Work on fewer elements is not worth letting go of the GIL. */
enum { SD_BRIEF_ELEMENTS = 4096 };

SD_INLINE int64_t sd_layout_size(const sd_layout *layout) {
    int64_t size = 1;
    for (int d = 0; d < layout->ndim; d++) size *= layout->shape[d];
    return size;
}

/* A `run` for plans whose result is empty. */
int sd_run_nothing(const sd_plan *plan, char *const *data);
