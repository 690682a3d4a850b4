/* Quicksort's partition, in place and a vector at a time. */
#pragma once

#include "simd/sorting.h"

enum { BATCH_VECTORS = 4, BATCH = BATCH_VECTORS * LANES, PREFETCH_BYTES = 2048 };

/* Keys below the pivot are written from `low` up, and the others down from `width` keys later. */
typedef struct {
    elem *low;
    int64_t width;
    vec pivot;
} gap;

SD_INLINE void place(gap *into, vec value) {
    into->low +=
        store_apart(into->low, into->low + into->width, value, lanes_below(value, into->pivot));
    into->width -= LANES;
}

SD_INLINE void load_batch(vec *batch, const elem *from) {
    UNROLLED
    for (int i = 0; i < BATCH_VECTORS; i++) batch[i] = load(from + i * LANES);
}

SD_INLINE void place_batch(gap *into, const vec *batch) {
    UNROLLED
    for (int i = 0; i < BATCH_VECTORS; i++) place(into, batch[i]);
}

/* Moves the keys below `pivot` to the front and counts them. There must be 3 * BATCH keys.
 *
 * Holding a batch from each end in registers makes room to write. The next batch comes from the
 * end with less room, and is read before the last is placed, so that the choice is made early. */
SD_NOINLINE int64_t partition_batches(elem *keys, int64_t count, elem pivot) {
    gap into = {keys, count, splat(pivot)};
    elem *front = keys + BATCH, *back = keys + count - BATCH; /* between them keys are unread */
    vec held[BATCH_VECTORS], current[BATCH_VECTORS], next[BATCH_VECTORS];
    load_batch(held, keys);
    load_batch(current, back);
    while (back - front >= BATCH) {
        /* Arithmetic, since a branch would be a coin toss. */
        int64_t forward = -(int64_t)(front <= into.low + BATCH);
        const char *last = (const char *)(back - BATCH);
        const char *from = last + (((const char *)front - last) & forward);
        front += BATCH & forward, back += (BATCH & forward) - BATCH;
        load_batch(next, (const elem *)from);
        const char *ahead = from - PREFETCH_BYTES + (2 * PREFETCH_BYTES & forward);
        for (int line = 0; line < BATCH * ITEM; line += SD_CACHE_LINE)
            __builtin_prefetch(ahead + line);
        place_batch(&into, current);
        UNROLLED
        for (int i = 0; i < BATCH_VECTORS; i++) current[i] = next[i];
    }
    /* Less than a batch is unread. Lanes beyond it count as below the pivot, which puts them in
     * the gap, where later keys overwrite them. */
    int64_t unread = back - front;
    load_batch(next, front);
    UNROLLED
    for (int i = 0; i < BATCH_VECTORS; i++) {
        int64_t valid = sd_clamp(unread - i * LANES, 0, LANES);
        lane_set chosen = (lanes_below(next[i], into.pivot) | ALL_LANES << valid) & ALL_LANES;
        into.low += store_apart(into.low, into.low + into.width, next[i], chosen) - (LANES - valid);
        into.width -= valid;
    }
    place_batch(&into, current);
    place_batch(&into, held);
    return into.low - keys;
}

/* The same for any count. */
static int64_t partition(elem *keys, int64_t count, elem pivot) {
    if (count >= 3 * BATCH) return partition_batches(keys, count, pivot);
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        elem key = keys[i];
        keys[i] = keys[below], keys[below] = key;
        below += key < pivot;
    }
    return below;
}
