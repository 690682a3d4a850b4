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

static void multiply_group(const sd_method *method, const sd_product *p, stack a, stack b, stack c,
                           int64_t count) {
    const sd_tile_family *family = method->family;
    sd_tiles t = {
        .depth = p->k, .count = count, .a_next = a.next, .b_next = b.next, .c_next = c.next};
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

static int64_t bytes_of(const sd_method *method, const sd_product *p) {
    return (p->m * p->k + p->k * p->n + p->m * p->n) * method->item;
}

bool sd_is_small(const sd_method *method, const sd_product *p) {
    return method->parts == 1 && p->k <= method->chain && p->m <= SMALL_BYTES &&
           p->n <= SMALL_BYTES && bytes_of(method, p) <= SMALL_BYTES;
}

int sd_multiply_small(const sd_method *method, const sd_product *p, int64_t count, int64_t a_next,
                      int64_t b_next, int64_t c_next) {
    const int64_t each = bytes_of(method, p), item = method->item;
    const int64_t group = sd_min(count, sd_max(GROUP_BYTES / each, 16));
    char *spare_a = sd_scratch((size_t)(group * each));
    if (!spare_a) return SD_NO_MEMORY;
    char *spare_b = spare_a + group * p->m * p->k * item,
         *spare_c = spare_b + group * p->k * p->n * item;
    for (int64_t done = 0; done < count; done += group) {
        const int64_t size = sd_min(group, count - done);
        stack a = {p->a, a_next}, b = {p->b, b_next}, c = {p->c, c_next};
        a.first.at.data += done * a_next, b.first.at.data += done * b_next,
            c.first.at.data += done * c_next;
        if (method->by_dots || a.first.dtype != method->dtype)
            a = with_dense_rows(method, a, spare_a, size, p->m, p->k);
        if (method->by_dots)
            b = stack_transposed(
                with_dense_rows(method, stack_transposed(b), spare_b, size, p->n, p->k));
        else b = with_dense_rows(method, b, spare_b, size, p->k, p->n);
        if (sd_has_dense_rows(method, c.first, p->n)) {
            multiply_group(method, p, a, b, c, size);
        } else {
            stack sums = dense_stack(method, spare_c, p->m, p->n);
            multiply_group(method, p, a, b, sums, size);
            move_stack(c, sums, size, p->m, p->n);
        }
    }
    return SD_OK;
}
