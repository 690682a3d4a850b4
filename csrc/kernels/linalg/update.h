/* The steps of elimination that move whole blocks, and share them among a task's threads. */
#pragma once

#include "kernels/linalg/own.h"

#define sd_subtract_product SD_ISA(sd_subtract_product)
#define sd_load_rows SD_ISA(sd_load_rows)

/* c -= a b, where c is m by n with dense rows. If only its `upper` triangle matters, some of the
 * rest is left out, and the result there is undefined. Gives an sd_status. */
int sd_subtract_product(const sd_matrix_task *task, sd_block c, sd_block a, sd_block b, int64_t m,
                        int64_t n, int64_t k, bool upper);

/* Copies the task's square. If only its `upper` triangle matters, most of the rest is left out. */
void sd_load_rows(const sd_matrix_task *task, sd_block to, sd_block from, bool upper);

/* Where a recursion cuts `count` rows: near the middle, and after whole leaves. */
enum { SD_LEAF = 16 };
SD_INLINE int sd_first_half(int count) { return (count + SD_LEAF) / (2 * SD_LEAF) * SD_LEAF; }
