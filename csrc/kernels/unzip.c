/* The transposition of unzip.h, in registers: LANES rows at a time, which are `cols` whole vectors.
 * Built once for each of: uint32 uint64 */
#include "kernels/unzip.h"

#include "simd/element.h"
#include "simd/folding.h"

/* Lanes of `a` followed by `b`, by constant numbers. */
SD_INLINE vec pick(vec a, vec b, vec numbers) {
#ifdef __clang__
    EACH_LANE (numbers) numbers[i] = numbers[i] < LANES ? a[numbers[i]] : b[numbers[i] - LANES];
    return numbers;
#else
    return __builtin_shuffle(a, b, numbers);
#endif
}

/* Each factor 2 of `cols` is a round that parts even from odd elements. With the odd number of
 * columns that is left, a column's elements all lie in different lanes, so blends collect them. */
SD_INLINE void unzip_vectors(char *to, int64_t to_stride, const char *from, int cols) {
    static const elem NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vec lane = load(NUMBERS);
    const int rounds = __builtin_ctz(cols), odd = cols >> rounds;
    vec v[SD_MAX_UNZIPPED], parted[SD_MAX_UNZIPPED];
    EACH (k, cols) v[k] = load(from + k * VEC_BYTES);
    EACH (round, rounds) {
        EACH (k, cols / 2) {
            parted[k] = pick(v[2 * k], v[2 * k + 1], 2 * lane);
            parted[cols / 2 + k] = pick(v[2 * k], v[2 * k + 1], 2 * lane + 1);
        }
        EACH (k, cols) v[k] = parted[k];
    }
    EACH (col, cols) {
        const vec *group = v + col % (1 << rounds) * odd;
        const elem own = (elem)(col >> rounds), period = (elem)odd;
        vec mixed = group[0];
        EACH (k, odd - 1) {
            vec holds = (vec)((lane + (elem)(k + 1) * LANES) % period == own);
            mixed = pick(mixed, group[k + 1], lane + (holds & LANES));
        }
        store(to + col * to_stride, pick(mixed, mixed, (lane * period + own) % LANES));
    }
}

SD_INLINE void unzip(char *to, const char *from, int64_t rows, int cols) {
    for (int64_t r = 0; r < rows; r += LANES) {
        int64_t row = sd_min(r, rows - LANES); /* the last rows move back to fit */
        unzip_vectors(to + row * ITEM, rows * ITEM, from + row * cols * ITEM, cols);
    }
}

void SD_TYPED(sd_unzip)(char *to, const char *from, int64_t rows, int64_t cols) {
    switch (rows < LANES ? 0 : cols) {
    case 2: unzip(to, from, rows, 2); break;
    case 3: unzip(to, from, rows, 3); break;
    case 4: unzip(to, from, rows, 4); break;
    case 5: unzip(to, from, rows, 5); break;
    case 6: unzip(to, from, rows, 6); break;
    case 7: unzip(to, from, rows, 7); break;
    case 8: unzip(to, from, rows, 8); break;
    default:
        sd_copy_block(sd_dense_block(to, rows, ITEM),
                      sd_block_transposed(sd_dense_block((char *)from, cols, ITEM)), cols, rows,
                      ITEM);
    }
}
