/* The kernels of winograd.h. Each applies one linear map down the columns and then along the rows.
 * The Lagrange denominators are all on the side of the features, so the others' factors are exact.
 *
 * Built once for each of: float32 float64 */
#include "kernels/conv/winograd.h"
#include "simd/turn.h"

#define A 0.625
#define B 1.5
#define AT_ZERO (1 / (A * A * B * B))
#define AT_A (1 / (2 * A * A * (A * A - B * B)))
#define AT_B (1 / (2 * B * B * (B * B - A * A)))

/* Only 32 wide registers come near holding a tile. Elsewhere unrolling would just add code. */
#if VEC_BYTES == 64
#define EACH_LINE EACH
#else
#define EACH_LINE(k, count) _Pragma("GCC unroll 1") for (int k = 0; k < (count); k++)
#endif

enum { SPREAD_PIXELS, SPREAD_FEATURES, SPREAD_WEIGHTS, COLLECT_FEATURES, COLLECT_WEIGHTS };

SD_INLINE vec scaled(double factor, vec x) { return splat((elem)factor) * x; }
SD_INLINE vec plus(vec sum, double factor, vec x) { return vfma(splat((elem)factor), x, sum); }

/* In place. The points are in the order 0, A, -A, B, -B, infinity. */
SD_INLINE void transform(vec v[SPAN], int map) {
    const vec x0 = v[0], x1 = v[1], x2 = v[2];
    if (map == SPREAD_PIXELS) {
        const vec even_a = plus(v[4], -B * B, x2), odd_a = plus(v[3], -B * B, x1);
        const vec even_b = plus(v[4], -A * A, x2), odd_b = plus(v[3], -A * A, x1);
        v[0] = plus(even_a, -A * A, plus(x2, -B * B, x0));
        v[5] = plus(plus(v[5], -B * B, v[3]), -A * A, odd_a);
        v[1] = plus(even_a, A, odd_a), v[2] = plus(even_a, -A, odd_a);
        v[3] = plus(even_b, B, odd_b), v[4] = plus(even_b, -B, odd_b);
    } else if (map == SPREAD_FEATURES) {
        const vec x3 = v[3];
        const vec even_a = scaled(AT_A, plus(x0, A * A, x2)), odd_a = plus(x1, A * A, x3);
        const vec even_b = scaled(AT_B, plus(x0, B * B, x2)), odd_b = plus(x1, B * B, x3);
        v[0] = scaled(AT_ZERO, x0), v[5] = x3;
        v[1] = plus(even_a, A * AT_A, odd_a), v[2] = plus(even_a, -A * AT_A, odd_a);
        v[3] = plus(even_b, B * AT_B, odd_b), v[4] = plus(even_b, -B * AT_B, odd_b);
    } else if (map == SPREAD_WEIGHTS) {
        const vec even_a = plus(x0, A * A, x2), even_b = plus(x0, B * B, x2);
        v[1] = plus(even_a, A, x1), v[2] = plus(even_a, -A, x1);
        v[3] = plus(even_b, B, x1), v[4] = plus(even_b, -B, x1);
        v[5] = x2;
    } else {
        const vec even_a = x1 + x2, odd_a = x1 - x2, even_b = v[3] + v[4], odd_b = v[3] - v[4];
        if (map == COLLECT_FEATURES) {
            v[0] = plus(plus(scaled(AT_B, even_b), AT_A, even_a), AT_ZERO, x0);
            v[1] = plus(scaled(B * AT_B, odd_b), A * AT_A, odd_a);
            v[2] = plus(scaled(B * B * AT_B, even_b), A * A * AT_A, even_a);
            v[3] = plus(plus(v[5], B * B * B * AT_B, odd_b), A * A * A * AT_A, odd_a);
        } else {
            v[0] = x0 + even_a + even_b;
            v[1] = plus(scaled(B, odd_b), A, odd_a);
            v[2] = plus(plus(v[5], B * B, even_b), A * A, even_a);
        }
    }
}

/* Ends a spread, given `size` columns that have been transformed. */
SD_INLINE void store_points(char *to, int64_t stride, vec columns[SPAN][SPAN], int size, int map) {
    EACH_LINE(i, SPAN) {
        vec row[SPAN];
        EACH (j, size) row[j] = columns[j][i];
        transform(row, map);
        EACH (j, SPAN) {
            store(to, row[j]);
            to = (char *)opaque(to + stride);
        }
    }
}

/* Starts a collection. */
SD_INLINE void load_points(vec rows[SPAN][SPAN], const char *from, int64_t stride, int map) {
    EACH_LINE(i, SPAN) {
        EACH (j, SPAN) rows[i][j] = load(from), from = opaque(from + stride);
        transform(rows[i], map);
    }
}

SD_INLINE void spread_strip(sd_spectra to, sd_strip from, int64_t count, int size, int map) {
    for (; count; count--, from.first += TILE, to.data += to.next)
#pragma GCC unroll 1
        for (int part = 0; part < BUNDLE; part += VEC_BYTES) {
            vec columns[SPAN][SPAN];
            EACH_LINE(j, size) {
                const int64_t x = from.first + j;
                if ((uint64_t)x < (uint64_t)from.width) {
                    EACH (i, size) columns[j][i] = load(from.line[i] + x * BUNDLE + part);
                    transform(columns[j], map);
                } else {
                    EACH (i, SPAN) columns[j][i] = (vec){0};
                }
            }
            store_points(to.data + part, to.point, columns, size, map);
        }
}

static void spread_pixels(const sd_spectra *to, const sd_strip *from, int64_t count) {
    spread_strip(*to, *from, count, SPAN, SPREAD_PIXELS);
}

static void spread_features(const sd_spectra *to, const sd_strip *from, int64_t count) {
    spread_strip(*to, *from, count, TILE, SPREAD_FEATURES);
}

static void spread_weights(const sd_spectra *spectra, const sd_spectra *taps, int64_t count) {
    sd_spectra to = *spectra, from = *taps;
    for (; count; count--, from.data += from.next, to.data += to.next)
#pragma GCC unroll 1
        for (int part = 0; part < BUNDLE; part += VEC_BYTES) {
            vec columns[SPAN][SPAN];
            EACH (j, 3) {
                EACH (i, 3) columns[j][i] = load(from.data + (3 * i + j) * from.point + part);
                transform(columns[j], SPREAD_WEIGHTS);
            }
            store_points(to.data + part, to.point, columns, 3, SPREAD_WEIGHTS);
        }
}

static bool collect_features(const sd_strip *strip, const sd_spectra *spectra, int64_t count,
                             const char *bias) {
    const sd_strip to = *strip;
    sd_spectra from = *spectra;
    vec poison = {0};
    for (int64_t x = 0; count; count--, x += TILE, from.data += from.next)
#pragma GCC unroll 1
        for (int part = 0; part < BUNDLE; part += VEC_BYTES) {
            vec rows[SPAN][SPAN], column[SPAN];
            load_points(rows, from.data + part, from.point, COLLECT_FEATURES);
            EACH_LINE(j, TILE) {
                if (j && x + j >= to.width) break;
                EACH (i, SPAN) column[i] = rows[i][j];
                transform(column, COLLECT_FEATURES);
                EACH (i, TILE)
                    store(to.line[i] + (x + j) * BUNDLE + part, column[i] + load(bias + part));
                poison = plus(poison, 0, (column[0] + column[1]) + (column[2] + column[3]));
            }
        }
    return !vany(poison != poison);
}

static bool collect_weights(const sd_spectra *taps, const sd_spectra *spectra, int64_t count) {
    sd_spectra to = *taps, from = *spectra;
    vec poison = {0};
    for (; count; count--, from.data += from.next, to.data += to.next)
#pragma GCC unroll 1
        for (int part = 0; part < BUNDLE; part += VEC_BYTES) {
            vec rows[SPAN][SPAN], column[SPAN];
            load_points(rows, from.data + part, from.point, COLLECT_WEIGHTS);
            EACH (j, 3) {
                EACH (i, SPAN) column[i] = rows[i][j];
                transform(column, COLLECT_WEIGHTS);
                EACH (i, 3) store(to.data + (3 * i + j) * to.point + part, column[i]);
                poison = plus(poison, 0, column[0] + column[1] + column[2]);
            }
        }
    return !vany(poison != poison);
}

const sd_winograd_kernels SD_TYPED(sd_winograd) = {spread_pixels, spread_features, spread_weights,
                                                   collect_features, collect_weights};
