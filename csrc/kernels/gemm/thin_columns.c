/* Thin products whose B has contiguous columns.
 *
 * A vector holds a run of 4 or 8 steps along k for each of several rows of A, and meets as many
 * elements of a column, repeated. So even 16 rows fit one tile, and B is read at an even pace. Each
 * element of C is that many chains of multiply-adds side by side, which are then added in halves.
 */
#include "kernels/gemm/thin.h"
#include "kernels/gemm/tuning.h"
#include "simd/lanes.h"
#include "simd/widen.h"

enum {
    WIDEST = VECTOR_REGISTERS / 8, /* vectors of A in a tile */
    MOST_COLUMNS = 8,
    LONG_RUN = LANES32 < 8 ? 4 : 8,
};

SD_INLINE int columns_for(int vectors) { return vectors == WIDEST ? 6 : MOST_COLUMNS; }

typedef struct {
    const char *a; /* by step, then row, then place in the run */
    int64_t a_stride;
    const char *column[MOST_COLUMNS];
    int64_t depth;       /* in whole THIN_STEPs */
    const char *rest;    /* if given, one more such step of each column in turn */
    int64_t ahead, pace; /* where in the columns it starts to fetch, and how far on for each line */
    /* By vector of A, then as add_runs leaves them. */
    _Alignas(SD_CACHE_LINE) float totals[MOST_COLUMNS * WIDEST * LANES32 / 4];
} tile;

typedef vfloat32 tile_sums[MOST_COLUMNS][WIDEST];

SD_INLINE void add_run(tile_sums sum, const char *a, const char *const *column, int64_t at,
                       int dtype, int run, int vectors) {
    vfloat32 down[WIDEST];
    EACH (i, vectors) down[i] = (vfloat32)load_bits(a + i * VEC_BYTES);
    EACH (j, columns_for(vectors)) {
        const vfloat32 across = load_repeated(column[j] + at, dtype, run);
        EACH (i, vectors) sum[j][i] = vfma(down[i], across, sum[j][i]);
    }
}

/* Adds up each run of lanes of `run` vectors. Vector i's totals are in lane i of each run. */
SD_INLINE vfloat32 add_runs(vfloat32 *sums, int run) {
    EACH (round, __builtin_ctz(run)) {
        const int half = run / 2 >> round;
        EACH (i, half) {
            vbits low = (vbits)sums[i], high = (vbits)sums[i + half];
            exchange_lanes(&low, &high, 4 * half);
            sums[i] = (vfloat32)low + (vfloat32)high;
        }
    }
    return sums[0];
}

SD_INLINE void compute_tile(tile *t, int dtype, int run, int vectors) {
    const int item = sd_item_size(dtype), cols = columns_for(vectors);
    const char *a = t->a, *column[MOST_COLUMNS];
    const int64_t a_stride = t->a_stride;
    tile_sums sum = {0};
    EACH (j, cols) column[j] = t->column[j];
    int64_t bytes = t->depth * item, ahead = t->ahead;
    for (const char *rest = t->rest;; rest = NULL) {
        for (int64_t at = 0; at < bytes;) {
            EACH (j, cols) __builtin_prefetch(column[j] + ahead);
            ahead += t->pace;
            _Pragma("GCC unroll 1") do {
                add_run(sum, a, column, at, dtype, run, vectors);
                a += a_stride, at += run * item;
            }
            while (at % SD_CACHE_LINE);
        }
        if (!rest) break;
        /* Not EACH, whose demand clang 14 would pass on to the outer loop, and then not meet. */
        _Pragma("GCC unroll 16") for (int j = 0; j < cols; j++) column[j] =
            rest + j * THIN_STEP * item;
        bytes = THIN_STEP * item;
    }
    EACH (i, vectors)
        EACH (group, MOST_COLUMNS / run) {
            vfloat32 some[8];
            EACH (j, run) some[j] = sum[group * run + j][i];
            store_bits(t->totals + (i * (MOST_COLUMNS / run) + group) * LANES32,
                       (vbits)add_runs(some, run));
        }
}

/* The shapes that up to 16 rows need, as X(dtype, run, vectors). */
_Static_assert(THIN_DOT_ROWS == 16, "more rows need more shapes");
#if VEC_BYTES == 64
#define SHAPES(X) SD_THIN_DTYPES(X, 8, 1) SD_THIN_DTYPES(X, 8, 2) SD_THIN_DTYPES(X, 8, 3) SD_THIN_DTYPES(X, 8, 4) SD_THIN_DTYPES(X, 4, 3) SD_THIN_DTYPES(X, 4, 4)
#elif VEC_BYTES == 32
#define SHAPES(X) SD_THIN_DTYPES(X, 8, 1) SD_THIN_DTYPES(X, 8, 2) SD_THIN_DTYPES(X, 4, 1) SD_THIN_DTYPES(X, 4, 2)
#elif VECTOR_REGISTERS == 32
#define SHAPES(X) SD_THIN_DTYPES(X, 4, 1) SD_THIN_DTYPES(X, 4, 2) SD_THIN_DTYPES(X, 4, 3) SD_THIN_DTYPES(X, 4, 4)
#else
#define SHAPES(X) SD_THIN_DTYPES(X, 4, 1) SD_THIN_DTYPES(X, 4, 2)
#endif

#define X(dtype, run, vectors) static void dtype##_##run##_##vectors(tile *t) { compute_tile(t, SD_##dtype, run, vectors); }
SHAPES(X)
#undef X
#define X(dtype, run, vectors) [SD_##dtype][run / 8][vectors] = dtype##_##run##_##vectors,
static void (*const kernels[][2][WIDEST + 1])(tile *) = {SHAPES(X)};
#undef X

/* Lays out rows of A as tiles read them, filled up with zeros to `room` rows and whole steps. */
static void pack_runs(char *to, sd_matrix a, int64_t rows, int64_t room, int64_t depth, int run) {
    enum { CHUNK = 8 * THIN_STEP };
    for (int64_t row = 0; row < room; row++)
        for (int64_t k = 0; k < depth; k += CHUNK) {
            float chunk[CHUNK];
            const int64_t count = sd_min(CHUNK, depth - k);
            if (row >= rows || count < CHUNK) memset(chunk, 0, sizeof chunk);
            if (row < rows)
                sd_pack_rows((char *)chunk, SD_float32, sd_matrix_at(a, row, k), 1, count);
            for (int64_t i = 0; i < sd_round_up(count, THIN_STEP); i += run) {
                char *place = to + ((k + i) * room + row * run) * 4;
                memcpy(place, chunk + i, 16);
                if (run == 8) memcpy(place + 16, chunk + i + 4, 16);
            }
        }
}

void sd_add_down_columns(const sd_product *p, char *spare) {
    const int run = p->m <= 8 ? LONG_RUN : 4, per_vector = LANES32 / run;
    const int all_vectors = (int)sd_ceil_div(p->m, per_vector), item = sd_item_size(p->b.dtype);
    pack_runs(spare, p->a, p->m, all_vectors * per_vector, p->k, run);

    const int cols = columns_for((int)sd_min(all_vectors, WIDEST));
    /* An odd distance spreads the columns of a tile over the cache. */
    const int64_t range = sd_ceil_div(p->n, cols) | 1;
    char rest[MOST_COLUMNS * THIN_STEP * 4] = {0};
    tile t = {.a_stride = all_vectors * VEC_BYTES, .depth = p->k - p->k % THIN_STEP};
    t.rest = t.depth < p->k ? rest : NULL;
    /* Several tiles over the same columns share the fetching of the next ones. */
    const int passes = (all_vectors + WIDEST - 1) / WIDEST;
    const int64_t share = p->k * item / passes;
    t.pace = SD_CACHE_LINE / passes;
    for (int64_t first = 0; first < sd_min(range, p->n); first++) {
        int count = 0; /* of columns that exist; the first stands in for the others */
        for (int j = 0; j < MOST_COLUMNS; j++) {
            const bool exists = j < cols && first + j * range < p->n;
            t.column[j] = sd_block_at(p->b.at, 0, exists ? first + j * range : first).data;
            count += exists;
            if (exists && t.rest)
                memcpy(rest + j * THIN_STEP * item, t.column[j] + t.depth * item,
                       (size_t)((p->k - t.depth) * item));
        }
        for (int done = 0; done < all_vectors; done += WIDEST) {
            const int vectors = (int)sd_min(all_vectors - done, WIDEST), top = done * per_vector;
            t.ahead =
                passes == 1 ? COLUMNS_AHEAD_BYTES : p->b.at.col_stride + done / WIDEST * share;
            t.a = spare + done * VEC_BYTES;
            kernels[p->b.dtype][run / 8][vectors](&t);
            for (int i = 0; i < sd_min(vectors * per_vector, p->m - top); i++) {
                sd_float32 *c = (sd_float32 *)sd_block_at(p->c.at, top + i, first).data;
                const float *totals =
                    t.totals + (i & -per_vector) * MOST_COLUMNS + (i & (per_vector - 1)) * run;
                for (int j = 0; j < count; j++)
                    c[j * range] += totals[j < run ? j : j - run + LANES32];
            }
        }
    }
}
