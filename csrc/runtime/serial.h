/* Binary operations on one element at a time, for work in which a step may need the result of the
 * last. They give the same values as the elementwise loops of their names. */
#pragma once

#include "kernels/index/batch.h"

/* `count` elements of a line, and where each step's result goes. A `to_step` of 0 keeps the last.
 */
typedef struct {
    char *to;
    const char *from;
    int64_t to_step, from_step, count;
} sd_chain;

typedef struct {
    /* result = op(result, next), from the value at `start` on */
    void (*chain)(const sd_chain *line, const char *start);
    /* element = op(element, value), in order */
    sd_batch_function update;
} sd_serial;

/* NULL unless it is one of the commonest operations on a real dtype. */
const sd_serial *sd_find_serial(const char *name, int dtype);
