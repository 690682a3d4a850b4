/* The loops of a pass. Built once for each of: float32 float64 int64 uint64 */
#include "kernels/pool/pass.h"
#include "simd/element.h"
#include "simd/folding.h"
#include "simd/lanes.h"
#include "simd/unroll.h"

#if defined(ELEMENT_IS_FLOAT)
#define LEAST (-__builtin_inf())
enum { IS_FLOAT = true };
#elif defined(ELEMENT_IS_INT)
#define LEAST INT64_MIN
enum { IS_FLOAT = false };
#else
#define LEAST 0
enum { IS_FLOAT = false };
#endif

#define NO_KEY SD_PASTE(SD_PASTE(INT, ELEMENT_BITS), _MAX)
typedef SD_PASTE(sd_int, ELEMENT_BITS) position;

enum {
    /* The other builds do without some of the special loops, to keep the compile time down. */
    IS_TUNED = ELEMENT_BITS == 32 && VEC_BYTES > 16,
    UNROLLED = 4, /* targets with up to this many taps have loops of their own */
    STORE_AHEAD = 1024,
    SUM_BLOCK = 64, /* longer sums go in blocks, for accuracy */
};

typedef enum { ADD_WEIGHTED, ADD, TAKE_MAX, FIND_FIRST, FIND_FURTHER } method;
typedef enum { ONE_ELEMENT, PART_OF_A_VECTOR, VECTORS } run_length;

/* One target, with all that is the same along its run. */
typedef struct {
    char *to, *to_indices;
    const char *from, *from_indices;
    int64_t tap_stride, fetch_ahead;
    const elem *numbers;
    vec held[UNROLLED]; /* the first numbers */
    bool divides;
    position index, index_step;
} target;

SD_INLINE vec get(const char *from, int64_t bytes) {
    if (__builtin_constant_p(bytes) && bytes == ITEM) return (vec){*(const elem *)from};
    return bytes == VEC_BYTES ? load(from) : (vec)load_first(from, bytes, ITEM, (vbits){0});
}

SD_INLINE void put(char *to, vec value, int64_t bytes) {
    if (__builtin_constant_p(bytes) && bytes == ITEM) *(elem *)to = value[0];
    else if (bytes == VEC_BYTES) store(to, value);
    else store_first_words(to, (vbits)value, bytes, true);
}

SD_INLINE vec tap(const target *t, int64_t at, int k, int64_t bytes) {
    return get(t->from + at + k * t->tap_stride, bytes);
}

#if defined(ELEMENT_IS_FLOAT)
SD_INLINE vmask is_nan(vec a) { return a != a; }

SD_INLINE vec larger(vec best, vec next) {
    return vunless_nan(vgreater_of(next, best), next, next);
}

SD_INLINE vec block_sum(const target *t, method how, int64_t at, int begin, int end, bool is_held,
                        int64_t bytes) {
    vec sum = tap(t, at, begin, bytes);
    if (how == ADD_WEIGHTED) sum *= is_held ? t->held[0] : splat(t->numbers[begin]);
    for (int k = begin + 1; k < end; k++) {
        const vec term = tap(t, at, k, bytes);
        if (how == ADD) sum += term;
        else sum = vfma(term, is_held ? t->held[k] : splat(t->numbers[k]), sum);
    }
    return sum;
}

SD_INLINE vec sum_of(const target *t, method how, int64_t at, int count, bool is_held,
                     int64_t bytes) {
    vec sum = block_sum(t, how, at, 0, (int)sd_min(count, SUM_BLOCK), is_held, bytes);
    for (int k = SUM_BLOCK; k < count; k += SUM_BLOCK)
        sum += block_sum(t, how, at, k, (int)sd_min(count, k + SUM_BLOCK), false, bytes);
    return how == ADD_WEIGHTED ? sum : t->divides ? sum / t->held[0] : sum * t->held[0];
}
#else
SD_INLINE vmask is_nan(vec a) { return (vmask)a & 0; }
SD_INLINE vec larger(vec best, vec next) { return vselect(next > best, next, best); }
#endif

/* Of two taps that neither exceeds the other, the one with the lower key wins. A key is the index,
 * complemented for a NaN. */
SD_INLINE vmask key_of(const target *t, int64_t at, int k, vec value, int64_t bytes) {
    vmask so_far = {0};
    if (t->from_indices) so_far = (vmask)get(t->from_indices + at + k * t->tap_stride, bytes);
    const vmask index = so_far + (position)(t->index + k * t->index_step);
    return ((index | so_far >> (ELEMENT_BITS - 1)) & NO_KEY) ^ is_nan(value);
}

SD_NOINLINE __attribute__((cold)) void find_by_keys(target t, int64_t at, int count,
                                                    int64_t bytes) {
    vec best = tap(&t, at, 0, bytes);
    vmask key = key_of(&t, at, 0, best, bytes);
    for (int k = 1; k < count; k++) {
        const vec next = tap(&t, at, k, bytes);
        const vmask next_key = key_of(&t, at, k, next, bytes);
        key = vselect((next > best) | (~(next < best) & (next_key < key)), next_key, key);
        best = larger(best, next);
    }
    put(t.to_indices + at, (vec)((key ^ is_nan(best)) | (key == NO_KEY)), bytes);
}

/* Where the maximum is neither NaN nor that of no taps, its index is the lowest among its equals.
 */
SD_INLINE void find(const target *t, method how, vec best, int64_t at, int count, int64_t bytes) {
    if (!IS_FLOAT || SD_UNLIKELY(vany(~(best > splat(LEAST))))) {
        find_by_keys(*t, at, count, bytes);
        return;
    }
    vmask lowest = (vmask){0} + NO_KEY;
    for (int k = count - 1; k >= 0; k--) {
        vmask index = (vmask){0} + (position)(t->index + k * t->index_step);
        if (how == FIND_FURTHER)
            index += (vmask)get(t->from_indices + at + k * t->tap_stride, bytes);
        const vmask is_best = tap(t, at, k, bytes) == best;
        lowest = vselect(how == FIND_FIRST ? is_best : is_best & (index < lowest), index, lowest);
    }
    put(t->to_indices + at, (vec)lowest, bytes);
}

SD_INLINE void combine(const target *t, method how, int64_t at, int count, bool is_held,
                       int64_t bytes) {
    if (how >= TAKE_MAX) {
        vec best = tap(t, at, 0, bytes);
        for (int k = 1; k < count; k++) best = larger(best, tap(t, at, k, bytes));
        put(t->to + at, best, bytes);
        if (how >= FIND_FIRST) find(t, how, best, at, count, bytes);
    } else {
#if defined(ELEMENT_IS_FLOAT)
        put(t->to + at, sum_of(t, how, at, count, is_held, bytes), bytes);
#endif
    }
    (void)is_held;
}

/* The last vector moves back to fit, and makes some elements again. */
SD_INLINE void along_run(target *t, method how, int count, bool is_held, int64_t bytes) {
    if (how == ADD_WEIGHTED && is_held)
        EACH (k, count) t->held[k] = splat(t->numbers[k]);
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        if (IS_TUNED && is_held && t->fetch_ahead)
            for (int k = 0; k < count; k++)
                __builtin_prefetch(t->from + at + k * t->tap_stride + t->fetch_ahead, 0, 2);
        /* Enlarging is bound by its stores, for which processors fetch ahead too little. */
        if (how == ADD_WEIGHTED && is_held) __builtin_prefetch(t->to + at + STORE_AHEAD, 1);
        combine(t, how, sd_min(at, bytes - VEC_BYTES), count, is_held, VEC_BYTES);
    }
}

SD_NOINLINE __attribute__((cold)) void fill(char *to, vec value, int64_t bytes) {
    for (; bytes > VEC_BYTES; bytes -= VEC_BYTES, to += VEC_BYTES) store(to, value);
    put(to, value, bytes);
}

SD_INLINE void apply(const sd_pass *pass, method how, run_length length) {
    const sd_pass p = *pass;
    const sd_tap_table table = *p.table;
    const int64_t bytes = p.run_bytes;
    const bool unrolls =
        length == VECTORS && (IS_TUNED || (IS_FLOAT && VEC_BYTES > 16 && how <= TAKE_MAX));
    target t = {.tap_stride = p.dilation * p.from.step,
                .divides = table.weighing == DIVIDED,
                .index_step = (position)(p.dilation * p.index_step)};
    for (int64_t row = 0; row < p.rows; row++)
        for (int64_t i = 0; i < sd_span_length(table.targets); i++) {
            const sd_taps taps = table.taps[i];
            const int64_t to = row * p.to.row_stride + i * p.to.step;
            const int64_t from = row * p.from.row_stride + taps.first * p.from.step;
            t.to = p.to.values + to, t.from = p.from.values + from;
            if (how >= FIND_FIRST) t.to_indices = p.to.indices + to;
            if (how == FIND_FURTHER) t.from_indices = p.from.indices + from;
            if (SD_UNLIKELY(taps.count == 0)) {
                fill(t.to, splat(how >= TAKE_MAX ? LEAST : 0), bytes);
                if (how >= FIND_FIRST) fill(t.to_indices, (vec)((vmask){0} - 1), bytes);
                continue;
            }
            t.index = (position)((table.sources.begin + taps.first) * p.index_step);
            if (IS_TUNED && unrolls && p.fetch_ahead)
                t.fetch_ahead = i + 1 < sd_span_length(table.targets)
                                    ? (table.taps[i + 1].first - taps.first) * p.from.step
                                    : p.fetch_ahead;
            t.numbers = (const elem *)table.numbers + taps.weight;
            if (how == ADD) t.held[0] = splat(t.numbers[0]);
            if (length == ONE_ELEMENT) combine(&t, how, 0, taps.count, false, ITEM);
            else if (length == PART_OF_A_VECTOR) combine(&t, how, 0, taps.count, false, bytes);
            else if (unrolls && taps.count == 2) along_run(&t, how, 2, true, bytes);
            else if (unrolls && taps.count == 3) along_run(&t, how, 3, true, bytes);
            else if (IS_TUNED && unrolls && taps.count == 1 && how <= TAKE_MAX)
                along_run(&t, how, 1, true, bytes);
            else if (IS_TUNED && unrolls && taps.count == 4 && how <= ADD)
                along_run(&t, how, 4, true, bytes);
            else along_run(&t, how, taps.count, false, bytes);
        }
}

SD_INLINE void apply_by(const sd_pass *pass, method how) {
    if (IS_FLOAT && VEC_BYTES > 16 && how != FIND_FURTHER && pass->run_bytes == ITEM)
        apply(pass, how, ONE_ELEMENT);
    else if (pass->run_bytes < VEC_BYTES) apply(pass, how, PART_OF_A_VECTOR);
    else apply(pass, how, VECTORS);
}

void SD_TYPED(sd_pass)(const sd_pass *pass) {
    if (pass->operation == POOL_MAX) apply_by(pass, TAKE_MAX);
    else if (pass->operation == POOL_ARGMAX && pass->from.indices) apply_by(pass, FIND_FURTHER);
    else if (pass->operation == POOL_ARGMAX) apply_by(pass, FIND_FIRST);
    else if (IS_FLOAT && pass->table->weighing == WEIGHTED) apply_by(pass, ADD_WEIGHTED);
    else if (IS_FLOAT) apply_by(pass, ADD);
}
