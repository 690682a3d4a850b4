/* Runs of small products. Setting up for each would cost more than its arithmetic, so every step
 * here, be it a copy or a tile, is taken for a whole group of products at once. */
#include "kernels/gemm/product.h"
#include "kernels/gemm/tuning.h"
#include "runtime/buffers.h"

/* The same matrix of each product in a group. */
typedef struct {
    sd_matrix first;
    int64_t next;
} stack;

static stack stack_from(sd_matrix first, int64_t next, int64_t skipped) {
    first.at.data += skipped * next;
    return (stack){first, next};
}

static stack stack_transposed(stack s) { return (stack){sd_matrix_transposed(s.first), s.next}; }

static stack dense_stack(const sd_method *method, char *at, int64_t rows, int64_t cols) {
    return (stack){{sd_dense_block(at, cols, method->item), method->dtype},
                   rows * cols * method->item};
}

/* One row of every matrix, as a matrix. */
static sd_matrix rows_across(stack s, int64_t row) {
    sd_matrix across = sd_matrix_at(s.first, row, 0);
    across.at.row_stride = s.next;
    return across;
}

static void move_stack(stack to, stack from, int64_t count, int64_t rows, int64_t cols) {
    if (count == 1) sd_move_matrix(to.first, from.first, rows, cols);
    else
        for (int64_t row = 0; row < rows; row++)
            sd_move_matrix(rows_across(to, row), rows_across(from, row), count, cols);
}

/* `from` if its rows are dense, or else a copy at `spare`. */
static stack with_dense_rows(const sd_method *method, stack from, char *spare, int64_t count,
                             int64_t rows, int64_t cols) {
    if (sd_has_dense_rows(method, from.first, cols)) return from;
    stack copy = dense_stack(method, spare, rows, cols);
    if (!from.next) copy.next = 0, count = 1;
    move_stack(copy, from, count, rows, cols);
    return copy;
}

/* One slab of each product in a group. `t` has the count, the depth, and whether to add. */
static void multiply_slabs(const sd_tile_family *family, sd_tiles t, const sd_product *p, stack a,
                           stack b, stack c) {
    t.a_next = a.next, t.b_next = b.next, t.c_next = c.next;
    for (int64_t j = 0; j < p->n; j += t.cols) {
        int width = (int)sd_min((p->n - j) / family->unit, family->widest);
        t.cols = width ? width * family->unit : p->n - j;
        t.b = sd_block_at(b.first.at, 0, j);
        for (int64_t i = 0, height; i < p->m; i += height) {
            height = sd_tile_height(family, width, p->m - i);
            t.a = sd_block_at(a.first.at, i, 0), t.c = sd_block_at(c.first.at, i, j);
            family->kernel[width][height](&t);
        }
    }
}

static void multiply_group(const sd_method *method, const sd_product *p, stack all_a, stack all_b,
                           stack c, const stack *bias, int64_t count, char *spare) {
    const bool buffers_c = !sd_has_dense_rows(method, c.first, p->n);
    const stack sums = buffers_c ? dense_stack(method, spare, p->m, p->n) : c;
    char *const spare_a = spare + count * p->m * p->n * method->item;
    if (bias) move_stack(sums, *bias, count, p->m, p->n);
    for (int64_t k = 0, depth; k < p->k; k += depth) {
        depth = sd_min(method->chain, p->k - k);
        char *const spare_b = spare_a + count * p->m * depth * method->item;
        stack a = {sd_matrix_at(all_a.first, 0, k), all_a.next};
        stack b = {sd_matrix_at(all_b.first, k, 0), all_b.next};
        if (method->by_dots || a.first.dtype != method->dtype)
            a = with_dense_rows(method, a, spare_a, count, p->m, depth);
        if (method->by_dots) {
            b = with_dense_rows(method, stack_transposed(b), spare_b, count, p->n, depth);
            b = stack_transposed(b);
        } else {
            b = with_dense_rows(method, b, spare_b, count, depth, p->n);
        }
        const sd_tiles t = {.depth = depth, .count = count, .adds = k > 0 || bias};
        multiply_slabs(method->family, t, p, a, b, sums);
    }
    if (buffers_c) move_stack(c, sums, count, p->m, p->n);
}

/* Of C, and of one slab of A and B. */
static int64_t bytes_of(const sd_method *method, const sd_product *p) {
    return ((p->m + p->n) * sd_min(p->k, method->chain) + p->m * p->n) * method->item;
}

bool sd_is_small(const sd_method *method, const sd_product *p) {
    return method->parts == 1 && sd_max(p->m, p->n) <= SMALL_BYTES &&
           bytes_of(method, p) <= SMALL_BYTES;
}

int sd_multiply_small(const sd_method *method, const sd_product *p, const sd_matrix *bias,
                      int64_t count, sd_spacing next) {
    const int64_t each = bytes_of(method, p);
    const int64_t group = sd_min(count, sd_max(GROUP_BYTES / each / MIN_GROUP, 1) * MIN_GROUP);
    char *spare = sd_scratch((size_t)(group * each));
    if (!spare) return SD_NO_MEMORY;
    for (int64_t done = 0; done < count; done += group) {
        const stack biases = bias ? stack_from(*bias, next.bias, done) : (stack){0};
        multiply_group(method, p, stack_from(p->a, next.a, done), stack_from(p->b, next.b, done),
                       stack_from(p->c, next.c, done), bias ? &biases : NULL,
                       sd_min(group, count - done), spare);
    }
    return SD_OK;
}
