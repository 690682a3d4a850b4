/* Products of booleans. A result is settled by its first true term, so these stop as soon as they
 * can, and otherwise work on bits. */
#pragma once

#include "kernels/gemm/product.h"
#include "runtime/axes.h"

#define sd_choose_boolean SD_ISA(sd_choose_boolean)
#define sd_multiply_boolean SD_ISA(sd_multiply_boolean)

/* Whether the product is one of booleans and deep enough to gain. If so, it may be transposed. */
bool sd_choose_boolean(sd_product *product, bool *transposed);

/* All of a batch, whose operands are C, A and B, on the threads. It returns an sd_status. */
int sd_multiply_boolean(const sd_product *first, const sd_axes *batch);
