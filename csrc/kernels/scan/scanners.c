/* The inner loops of the scans. float32 is carried in float64.
 *
 * Only real sums along a row are regrouped. Floating products stay in order, since a partial
 * product may overflow where the running one does not.
 * Built once for each of: int64 uint64 float32 float64 complex128 */
#include "kernels/scan/scanner.h"
#include "simd/element.h"

#if defined(ELEMENT_IS_COMPLEX)
typedef struct SD_ANYWHERE {
    elem real, imaginary;
} item, wide;

SD_INLINE bool is_nan(wide a) { return a.real != a.real || a.imaginary != a.imaginary; }
SD_INLINE bool at_most(wide a, wide b) {
    return !is_nan(b) && (a.real < b.real || (a.real == b.real && a.imaginary <= b.imaginary));
}
SD_INLINE bool at_least(wide a, wide b) { return !is_nan(b) && at_most(b, a); }
SD_INLINE wide sum_op(wide a, wide b) { return (wide){a.real + b.real, a.imaginary + b.imaginary}; }
SD_INLINE elem multiply_add(elem a, elem b, elem c) {
    return HAS_FMA ? __builtin_fma(a, b, c) : a * b + c;
}
/* As vmultiply. Written plainly, GCC 12 fuses it in some loops despite -ffp-contract=off. */
SD_INLINE wide prod_op(wide a, wide b) {
    return (wide){multiply_add(a.real, b.real, -(a.imaginary * b.imaginary)),
                  multiply_add(a.real, b.imaginary, a.imaginary * b.real)};
}
#else
typedef elem item;
#ifdef ELEMENT_IS_FLOAT
typedef double wide;
typedef vfloat64 vwide;
SD_INLINE bool is_nan(wide a) { return a != a; }
#else
typedef elem wide;
typedef vec vwide;
SD_INLINE bool is_nan(wide a) { return (void)a, false; }
#endif
SD_INLINE bool at_most(wide a, wide b) { return a <= b; }
SD_INLINE bool at_least(wide a, wide b) { return a >= b; }
SD_INLINE wide sum_op(wide a, wide b) { return a + b; }
SD_INLINE wide prod_op(wide a, wide b) { return a * b; }
#endif

SD_INLINE wide max_op(wide a, wide b) { return is_nan(a) || at_least(a, b) ? a : b; }
SD_INLINE wide min_op(wide a, wide b) { return is_nan(a) || at_most(a, b) ? a : b; }

SD_INLINE void scan_along(sd_scan_tile tile, wide op(wide, wide)) {
    wide *carries = (wide *)tile.carries;
    for (int64_t r = 0; r < tile.rows; r++) {
        item *to = (item *)(tile.to + r * tile.to_stride);
        const item *from = (const item *)(tile.from + r * tile.from_stride);
        wide carry = from[0];
        if (!tile.fresh) carry = op(carries[r], carry);
        to[0] = carry;
        for (int64_t i = 1; i < tile.cols; i++) to[i] = carry = op(carry, from[i]);
        carries[r] = carry;
    }
}

SD_INLINE void step_down(item *restrict to, const item *restrict from, wide *restrict carries,
                         int64_t cols, bool fresh, wide op(wide, wide)) {
    if (fresh)
        for (int64_t i = 0; i < cols; i++) to[i] = carries[i] = from[i];
    else
        for (int64_t i = 0; i < cols; i++) to[i] = carries[i] = op(carries[i], from[i]);
}

SD_INLINE void scan_down(sd_scan_tile tile, wide op(wide, wide)) {
    for (int64_t r = 0; r < tile.rows; r++)
        step_down((item *)(tile.to + r * tile.to_stride),
                  (const item *)(tile.from + r * tile.from_stride), (wide *)tile.carries, tile.cols,
                  tile.fresh && r == 0, op);
}

static void sum_down(const sd_scan_tile *tile) { scan_down(*tile, sum_op); }
static void prod_down(const sd_scan_tile *tile) { scan_down(*tile, prod_op); }
static void max_down(const sd_scan_tile *tile) { scan_down(*tile, max_op); }
static void min_down(const sd_scan_tile *tile) { scan_down(*tile, min_op); }
static void sum_in_order(const sd_scan_tile *tile) { scan_along(*tile, sum_op); }
static void prod_along(const sd_scan_tile *tile) { scan_along(*tile, prod_op); }
static void max_along(const sd_scan_tile *tile) { scan_along(*tile, max_op); }
static void min_along(const sd_scan_tile *tile) { scan_along(*tile, min_op); }

#ifdef ELEMENT_IS_COMPLEX
#define SUM_LOOPS sum_in_order, sum_down
#else
#define SUM_LOOPS sum_along, sum_down, sum_advance, sum_shift
#include "simd/folding.h"

enum { GROUP = 8, GROUP_VECTORS = GROUP / LANES64, MIN_GROUPED = 2 * GROUP };

static const wide NOTHING = (wide)-0.0; /* adding it keeps the sign of a zero */

SD_INLINE vwide load_wide(const item *from) {
    return ITEM == 4 ? (vwide)load_widened(from) : (vwide)load_bits(from);
}

SD_INLINE void store_wide(item *to, vwide value) {
    if (ITEM == 4) store_narrowed(to, (vfloat64)value);
    else store_bits(to, (vbits)value);
}

SD_INLINE vwide last_lane(vwide a) { return (vwide)spread_lane((vbits)a, LANES64, LANES64 - 1); }

/* Sklansky's scan: at each level, the upper half of a span adds the last result of the lower half.
 * Every result thus builds on the very value that its predecessor got or builds on, so rounding
 * never makes a sum of nonnegative numbers fall, nor a zero change it. */
SD_INLINE void scan_group(vwide group[GROUP_VECTORS]) {
    vint64 lane = {0};
    EACH_LANE (lane) lane[i] = (int64_t)i;
    EACH (level, __builtin_ctz(LANES64))
        EACH (k, GROUP_VECTORS) {
            int half = 1 << level;
            vwide lower = (vwide)spread_lane((vbits)group[k], 2 * half, half - 1);
            group[k] = vselect((lane & half) != 0, group[k] + lower, group[k]);
        }
    EACH (level, __builtin_ctz(GROUP_VECTORS))
        EACH (k, GROUP_VECTORS)
            if (k >> level & 1) group[k] += last_lane(group[(k >> level << level) - 1]);
}

SD_INLINE wide sum_row(item *to, const item *from, int64_t count, wide carry) {
    vwide carried = carry - (vwide){0}, group[GROUP_VECTORS];
    int64_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        EACH (k, GROUP_VECTORS) group[k] = load_wide(from + i + k * LANES64);
        scan_group(group);
        EACH (k, GROUP_VECTORS) store_wide(to + i + k * LANES64, carried + group[k]);
        carried += last_lane(group[GROUP_VECTORS - 1]);
    }
    for (carry = carried[0]; i < count; i++) to[i] = carry += from[i];
    return carry;
}

/* Whole lines of a constant length, back to back. */
SD_INLINE void sum_short_rows(item *restrict to, const item *restrict from, int64_t rows,
                              int cols) {
    for (int64_t r = 0; r < rows; r++, to += cols, from += cols) {
        wide carry = to[0] = from[0];
        EACH (i, cols - 1) to[i + 1] = carry += from[i + 1];
    }
}

static void sum_along(const sd_scan_tile *tile) {
    item *to = (item *)tile->to;
    const item *from = (const item *)tile->from;
    bool dense = tile->to_stride == tile->cols * ITEM && tile->from_stride == tile->to_stride;
    switch (dense && tile->fresh && tile->ends ? tile->cols : 0) {
    case 2: sum_short_rows(to, from, tile->rows, 2); return;
    case 3: sum_short_rows(to, from, tile->rows, 3); return;
    case 4: sum_short_rows(to, from, tile->rows, 4); return;
    case 5: sum_short_rows(to, from, tile->rows, 5); return;
    case 6: sum_short_rows(to, from, tile->rows, 6); return;
    case 7: sum_short_rows(to, from, tile->rows, 7); return;
    case 8: sum_short_rows(to, from, tile->rows, 8); return;
    }
    if (tile->cols < MIN_GROUPED) {
        sum_in_order(tile);
        return;
    }
    wide *carries = (wide *)tile->carries;
    for (int64_t r = 0; r < tile->rows; r++)
        carries[r] = sum_row((item *)(tile->to + r * tile->to_stride),
                             (const item *)(tile->from + r * tile->from_stride), tile->cols,
                             tile->fresh ? NOTHING : carries[r]);
}

static void sum_advance(const sd_scan_tile *tile) {
    wide *carries = (wide *)tile->carries;
    for (int64_t r = 0; r < tile->rows; r++)
        carries[r] = (tile->fresh ? NOTHING : carries[r]) +
                     ((const item *)(tile->from + r * tile->from_stride))[tile->cols - 1];
}

static void sum_shift(const sd_scan_tile *tile) {
    for (int64_t r = 0, cols = tile->cols; r < tile->rows; r++) {
        item *restrict to = (item *)(tile->to + r * tile->to_stride);
        const item *restrict from = (const item *)(tile->from + r * tile->from_stride);
        wide carry = tile->fresh ? NOTHING : ((const wide *)tile->carries)[r];
        for (int64_t i = 0; i < cols; i++) to[i] = carry + from[i];
    }
}
#endif

const sd_scanner SD_TYPED(sd_scanners)[SD_SCAN_COUNT] = {
    [SD_SCAN_SUM] = {.along = SUM_LOOPS},
    [SD_SCAN_PROD] = {.along = prod_along, prod_down},
    [SD_SCAN_MAX] = {.along = max_along, max_down},
    [SD_SCAN_MIN] = {.along = min_along, min_down},
};
