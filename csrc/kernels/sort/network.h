/* Sorting up to NETWORK_KEYS keys in registers.
 *
 * While the network runs, a key's rank is lane * vectors + vector. So each lane is first sorted on
 * its own with no shuffle at all, and most steps of the bitonic merges that follow need none. */
#pragma once

#include <math.h>

#include "simd/sorting.h"

#if defined(ELEMENT_IS_FLOAT)
#define GREATEST ((elem)INFINITY)
#else
#define GREATEST SD_PASTE(SD_PASTE(INT, ELEMENT_BITS), _MAX)
#endif

enum { NETWORK_VECTORS = 16, NETWORK_KEYS = NETWORK_VECTORS * LANES };

/* Batcher's odd-even merge sort of 16 inputs, with a comparator's two inputs in a byte. Its first
 * 1, 5 and 19 comparators sort 2, 4 and 8 inputs. */
static const uint8_t COMPARATORS[] = {
    0x01, 0x23, 0x02, 0x13, 0x12, 0x45, 0x67, 0x46, 0x57, 0x56, 0x04, 0x26, 0x24, 0x15, 0x37, 0x35,
    0x12, 0x34, 0x56, 0x89, 0xab, 0x8a, 0x9b, 0x9a, 0xcd, 0xef, 0xce, 0xdf, 0xde, 0x8c, 0xae, 0xac,
    0x9d, 0xbf, 0xbd, 0x9a, 0xbc, 0xde, 0x08, 0x4c, 0x48, 0x2a, 0x6e, 0x6a, 0x24, 0x68, 0xac, 0x19,
    0x5d, 0x59, 0x3b, 0x7f, 0x7b, 0x35, 0x79, 0xbd, 0x12, 0x34, 0x56, 0x78, 0x9a, 0xbc, 0xde};

/* Within each group of lanes, interleaves the lower halves of a and b into a, and the upper halves
 * into b, backwards if `mirror`. After log2(group) + 1 zips every key is back where it was, and on
 * the way keys that were half a group apart, then a quarter, and so on, have faced each other. */
SD_INLINE void zip(vec *a, vec *b, int group, bool mirror) {
    vmask lane = lane_numbers(), within = lane & (group - 1);
    vmask back = mirror ? within ^ (group - 1) : within;
    vec low = shuffle(*a, *b, lane - within + (within >> 1) + (within & 1) * LANES);
    *b = shuffle(*a, *b, lane - within + (back >> 1) + (back & 1) * LANES + group / 2);
    *a = low;
}

/* Merges the two sorted halves of each group of 2^level lanes. */
SD_INLINE void merge_lanes(vec *v, int vectors, int level) {
    if (1 << level > LANES) return;
    UNROLLED
    for (int i = 0; i < vectors / 2; i++) {
        vec *a = &v[i], *b = &v[vectors - 1 - i];
        zip(a, b, 1 << level, true);
        UNROLLED
        for (int step = 0; step < level; step++) order_lanes(a, b), zip(a, b, 1 << level, false);
    }
    UNROLLED
    for (int step = __builtin_ctz(vectors) - 1; step >= 0; step--) {
        UNROLLED
        for (int pair = 0; pair < vectors / 2; pair++) {
            int i = pair + (pair >> step << step);
            order_lanes(&v[i], &v[i + (1 << step)]);
        }
    }
}

SD_INLINE void sort_vectors(vec *v, int vectors) {
    const int comparators = vectors == 2 ? 1 : vectors == 4 ? 5 : vectors == 8 ? 19 : 63;
    UNROLLED
    for (int i = 0; i < comparators; i++)
        order_lanes(&v[COMPARATORS[i] >> 4], &v[COMPARATORS[i] & 15]);
    merge_lanes(v, vectors, 1);
    merge_lanes(v, vectors, 2);
    merge_lanes(v, vectors, 3);
    merge_lanes(v, vectors, 4);
    /* Perfect shuffles bring the ranks into the order of memory. */
    UNROLLED
    for (int round = 0; round < __builtin_ctz(vectors); round++) {
        vec next[NETWORK_VECTORS];
        UNROLLED
        for (int i = 0; i < vectors / 2; i++) {
            next[2 * i] = v[i], next[2 * i + 1] = v[i + vectors / 2];
            zip(&next[2 * i], &next[2 * i + 1], LANES, false);
        }
        UNROLLED
        for (int i = 0; i < vectors; i++) v[i] = next[i];
    }
}

/* For keys that fill at least half of the vectors. No branch depends on how many more there are:
 * a vector that would pass the end moves back, and the keys that it sees again are replaced. */
SD_INLINE void sort_in_vectors(elem *keys, int64_t count, int vectors) {
    vec v[NETWORK_VECTORS];
    vmask beyond = lane_numbers() + (SD_PASTE(sd_int, ELEMENT_BITS))(count - LANES);
    UNROLLED
    for (int i = 0; i < vectors; i++)
        v[i] = i < vectors / 2 ? load(keys + i * LANES)
                               : vselect(beyond < i * LANES, splat(GREATEST),
                                         load(keys + sd_min(i * LANES, count - LANES)));
    sort_vectors(v, vectors);
    _Alignas(VEC_BYTES) elem sorted[NETWORK_KEYS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        if (i < vectors / 2) store(keys + i * LANES, v[i]);
        if (i >= vectors / 2 - 1) store(sorted + i * LANES, v[i]);
    }
    UNROLLED
    for (int i = vectors / 2; i < vectors; i++) {
        int64_t at = sd_min(i * LANES, count - LANES);
        store(keys + at, load(sorted + at));
    }
}

SD_NOINLINE void sort_by_network(elem *keys, int64_t count) {
    if (count > 8 * LANES) sort_in_vectors(keys, count, 16);
    else if (count > 4 * LANES) sort_in_vectors(keys, count, 8);
    else if (count > 2 * LANES) sort_in_vectors(keys, count, 4);
    else if (count > LANES) sort_in_vectors(keys, count, 2);
    else if (count > 1) {
        vec filler = splat(GREATEST);
        vec v[] = {(vec)load_first(keys, count * ITEM, ITEM, (vbits)filler), filler};
        sort_vectors(v, 2);
        store_first(keys, v[0], count);
    }
}
