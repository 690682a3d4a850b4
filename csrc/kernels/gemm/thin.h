/* Thin products: a few rows of A against a large B of float32, float16 or bfloat16, such as a
 * layer's weights. They are bound by memory, so B is read once, where it lies and in its own dtype.
 *
 * A core reads fastest from several long, unbroken runs at a time, at an even pace. So B is cut
 * into ranges of rows or columns, whichever are contiguous, and a tile takes one from each range.
 */
#pragma once

#include "kernels/gemm/product.h"

#define sd_choose_thin SD_ISA(sd_choose_thin)
#define sd_choose_thin_blocking SD_ISA(sd_choose_thin_blocking)
#define sd_multiply_thin SD_ISA(sd_multiply_thin)
#define sd_add_along_rows SD_ISA(sd_add_along_rows)
#define sd_add_down_columns SD_ISA(sd_add_down_columns)

/* These are as their namesakes in product.h, but the first gives false for any other product. */
bool sd_choose_thin(sd_method *method, sd_product *product, bool *transposed);
sd_blocking sd_choose_thin_blocking(const sd_method *method, const sd_product *product);
void sd_multiply_thin(const sd_method *method, const sd_blocking *blocking,
                      const sd_product *product, const sd_matrix *bias, char *scratch);

enum {
    THIN_PANEL = 64, /* columns */
    THIN_STEP = 32,  /* along k */
};

/* C += A B, for a B with contiguous rows and for one with contiguous columns. C is float32, with
 * room for whole panels. `spare` has room for A in float32, rounded up to 4 rows and whole steps.
 */
void sd_add_along_rows(const sd_product *product, char *spare);
void sd_add_down_columns(const sd_product *product, char *spare);

/* The dtypes of B, for lists of kernels. */
#define SD_THIN_DTYPES(X, ...) X(float32, __VA_ARGS__) X(float16, __VA_ARGS__) X(bfloat16, __VA_ARGS__)
