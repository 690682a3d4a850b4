/* A vector quicksort that ends in sorting networks, and in heapsort if its pivots keep failing.
 *
 * Built once for each of: int32 int64 float32 float64 */
#include "kernels/sort/network.h"
#include "kernels/sort/partition.h"
#include "kernels/sort/sorter.h"

enum {
    SAMPLED_KEYS = 128 * LANES, /* from here on a sorted sample pays for its better pivot */
    LARGEST_SAMPLE = 1024,
    ROW_SPACING = 16,
};

typedef struct {
    elem least, median, greatest;
} summary;

static void sort_keys(elem *keys, int64_t count);

SD_INLINE elem lesser(elem a, elem b) { return a < b ? a : b; }
SD_INLINE elem greater(elem a, elem b) { return a > b ? a : b; }

SD_INLINE summary summary_of(elem a, elem b, elem c) {
    elem low = lesser(a, b), high = greater(b, a);
    return (summary){lesser(low, c), greater(low, lesser(high, c)), greater(high, c)};
}

/* Of the medians of three triples. */
SD_INLINE summary summary_of_nine(const elem *keys, int64_t count) {
    int64_t step = (int64_t)((uint64_t)count / 9);
    const elem *a = keys + step / 2, *b = a + 3 * step, *c = b + 3 * step;
    return summary_of(summary_of(a[0], b[0], c[0]).median,
                      summary_of(a[step], b[step], c[step]).median,
                      summary_of(a[2 * step], b[2 * step], c[2 * step]).median);
}

/* Threads need halves that are closer to equal, so they take a larger sample. */
SD_NOINLINE summary summary_of_sample(const elem *keys, int64_t count, bool threaded) {
    elem sample[LARGEST_SAMPLE];
    int bits = (63 - __builtin_clzll((uint64_t)count)) / 2 + (threaded ? 1 : -1);
    int64_t size = sd_min(INT64_C(1) << bits, LARGEST_SAMPLE), stretch = count / size;
    for (int64_t i = 0; i < size; i++) sample[i] = keys[sd_sample_position(i, stretch)];
    sort_keys(sample, size);
    return (summary){sample[0], sample[size / 2], sample[size - 1]};
}

/* For a key below GREATEST. */
static elem successor(elem key) {
#if defined(ELEMENT_IS_FLOAT)
    return _Generic(key, float: nextafterf, double: nextafter)(key, GREATEST);
#else
    return key + 1;
#endif
}

/* Whether no key of `a` is below its counterpart in `b`. There is at least a vector of them. */
static bool none_below(const elem *a, const elem *b, int64_t count) {
    for (int64_t i = 0; i < count - LANES; i += LANES)
        if (lanes_below(load(a + i), load(b + i))) return false;
    return !lanes_below(load(a + count - LANES), load(b + count - LANES));
}

static bool sort_if_monotonic(void *start, int64_t count) {
    elem *keys = start;
    if (none_below(keys + 1, keys, count - 1)) return true;
    if (!none_below(keys, keys + 1, count - 1)) return false;
    elem *low = keys, *high = keys + count;
    for (; high - low >= 2 * LANES; low += LANES, high -= LANES) {
        vec first = load(low), last = load(high - LANES);
        store(low, shuffle(last, last, LANES - 1 - lane_numbers()));
        store(high - LANES, shuffle(first, first, LANES - 1 - lane_numbers()));
    }
    sort_by_network(low, high - low);
    return true;
}

static int64_t partition_at(void *keys, int64_t count, const void *pivot) {
    return partition(keys, count, *(const elem *)pivot);
}

SD_INLINE int64_t partition_by(elem *keys, int64_t count, elem pivot, bool threaded) {
    return threaded ? sd_partition_on_threads(&SD_TYPED(sd_sorter), keys, count, &pivot)
                    : partition(keys, count, pivot);
}

static sd_division divide(void *start, int64_t count, bool threaded) {
    elem *keys = start;
    summary seen = count < SAMPLED_KEYS ? summary_of_nine(keys, count)
                                        : summary_of_sample(keys, count, threaded);
    if (seen.least < seen.greatest) {
        elem pivot = seen.least < seen.median ? seen.median : successor(seen.median);
        int64_t below = partition_by(keys, count, pivot, threaded);
        return (sd_division){below, below};
    }
    /* One value dominates. Often it is the only one; otherwise its copies are set apart. */
    if (sort_if_monotonic(keys, count)) return (sd_division){0, count};
    int64_t below = partition_by(keys, count, seen.median, threaded);
    if (seen.median == GREATEST) return (sd_division){below, count};
    int64_t equal = partition_by(keys + below, count - below, successor(seen.median), threaded);
    return (sd_division){below, below + equal};
}

static void sift_down(elem *heap, int64_t count, int64_t hole, elem key) {
    for (int64_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && heap[child] < heap[child + 1];
        if (heap[child] <= key) break;
        heap[hole] = heap[child];
    }
    heap[hole] = key;
}

__attribute__((cold)) static void heapsort_keys(elem *keys, int64_t count) {
    for (int64_t i = count / 2; i-- > 0;) sift_down(keys, count, i, keys[i]);
    while (--count > 0) {
        elem last = keys[count];
        keys[count] = keys[0];
        sift_down(keys, count, 0, last);
    }
}

SD_NOINLINE void quicksort(elem *keys, int64_t count, int steps_left) {
    while (count > NETWORK_KEYS) {
        if (steps_left-- == 0) {
            heapsort_keys(keys, count);
            return;
        }
        sd_division parts = divide(keys, count, false);
        quicksort(keys, parts.low, steps_left);
        keys += parts.high, count -= parts.high;
    }
    sort_by_network(keys, count);
}

static void sort_keys(elem *keys, int64_t count) {
    if (count > 4 * LANES && sort_if_monotonic(keys, count)) return;
    if (count <= NETWORK_KEYS) sort_by_network(keys, count);
    else quicksort(keys, count, 2 * (64 - __builtin_clzll((uint64_t)count)));
}

/* Short rows are taken out of turn: a load stalls on a recent masked store to the same vector. */
static void sort_rows(void *keys, int64_t rows, int64_t length) {
    int64_t spacing = length < LANES ? ROW_SPACING : 1;
    for (int64_t first = 0; first < spacing; first++)
        for (int64_t row = first; row < rows; row += spacing)
            sort_keys((elem *)keys + row * length, length);
}

SD_INLINE vec admitted(vec value, vunsigned toggle, vmask *nans, vmask *negative_zeros) {
#if defined(ELEMENT_IS_FLOAT)
    vec given = value;
    value = vlesser_of(value, splat(GREATEST));
    *nans |= (vmask)value ^ (vmask)given;
    *negative_zeros |= (vmask)value ^ (vmask)(value + splat(0));
#else
    (void)nans, (void)negative_zeros;
#endif
    return (vec)((vunsigned)value ^ toggle);
}

static unsigned admit(void *target, const void *source, int64_t count, uint64_t toggle) {
    elem *to = target;
    const elem *from = source;
    vunsigned bits = (vunsigned)splat_item(&toggle, ITEM);
    vmask nans = {0}, zeros = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(to + i, admitted(load(from + i), bits, &nans, &zeros));
    if (i < count) {
        vec last = (vec)load_first(from + i, (count - i) * ITEM, ITEM, (vbits){0});
        store_first(to + i, admitted(last, bits, &nans, &zeros), count - i);
    }
    return (vany(nans != 0) ? MET_NAN : 0) | (vany(zeros != 0) ? MET_NEGATIVE_ZERO : 0);
}

const sd_sorter SD_TYPED(sd_sorter) = {ITEM,   admit,       sort_rows, sort_if_monotonic,
                                       divide, partition_at};
