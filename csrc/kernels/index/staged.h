/* The two kinds of scatter that compute on dense copies of a batch. A run's values are adjacent. */
#pragma once

#include "kernels/index/window.h"
#include "kernels/loop.h"

#define sd_add_widened SD_ISA(sd_add_widened)
#define sd_apply_loop SD_ISA(sd_apply_loop)

enum { STAGED_ELEMENTS = 2048 }; /* the most that a tile may hold */

/* Adds tiles [begin, end) to a table of 16-bit floats, with one rounding for each element. They
 * reach at most `distinct` runs, and the table spans `span` bytes. */
int sd_add_widened(const sd_window *window, char *const *data, int64_t begin, int64_t end,
                   int dtype, int64_t distinct, int64_t span);

typedef struct {
    const sd_loop *loop;
    int table_dtype, values_dtype;
} sd_application;

/* Replaces each element of tiles [begin, end) with loop(element, value), in order. */
int sd_apply_loop(const sd_window *window, char *const *data, int64_t begin, int64_t end,
                  const sd_application *application);
