/* Quicksort of one long row on all threads, in place.
 *
 * The row is divided in rounds until there are a few parts for each thread, and those are sorted
 * independently. While there are fewer parts than threads, all threads share each partition. */
#include "kernels/sort/sorter.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum {
    PARTS_PER_THREAD = 4,
    MOST_PARTS = 512,
    MOST_ROUNDS = 16,
    LEAST_ROW_BYTES = 32 << 10,
    LEAST_PART_BYTES = 96 << 10, /* unless each thread would not get one */
    LEAST_SHARE_BYTES = SHARED_PASS_BYTES / 2,
    SWAP_GRAIN_BYTES = 8 << 10,
};

typedef struct {
    char *start;
    int64_t count;
} span;

typedef struct {
    const sd_sorter *sorter;
    const void *pivot;
    span shares[SD_MAX_THREADS];
    int64_t below[SD_MAX_THREADS];
    /* After each share's own partition, the bytes on the wrong side of the whole one's border. */
    span too_early[SD_MAX_THREADS], too_late[SD_MAX_THREADS];
} shared_partition;

static int partition_shares(void *context, int64_t begin, int64_t end) {
    shared_partition *job = context;
    for (int64_t i = begin; i < end; i++)
        job->below[i] =
            job->sorter->partition(job->shares[i].start, job->shares[i].count, job->pivot);
    return SD_OK;
}

static void swap_bytes(char *a, char *b, int64_t bytes) {
    int64_t i = 0;
    for (; i + VEC_BYTES <= bytes; i += VEC_BYTES) {
        vbits kept = load_bits(a + i);
        store_bits(a + i, load_bits(b + i));
        store_bits(b + i, kept);
    }
    char kept[VEC_BYTES];
    memcpy(kept, a + i, (size_t)(bytes - i));
    memcpy(a + i, b + i, (size_t)(bytes - i));
    memcpy(b + i, kept, (size_t)(bytes - i));
}

/* What is left of the span that holds byte `position` of all the spans together. */
static span rest_at(const span *spans, int64_t position) {
    for (; position >= spans->count; spans++) position -= spans->count;
    return (span){spans->start + position, spans->count - position};
}

static int swap_strays(void *context, int64_t begin, int64_t end) {
    const shared_partition *job = context;
    while (begin < end) {
        span early = rest_at(job->too_early, begin), late = rest_at(job->too_late, begin);
        int64_t bytes = sd_min(end - begin, sd_min(early.count, late.count));
        swap_bytes(early.start, late.start, bytes);
        begin += bytes;
    }
    return SD_OK;
}

int64_t sd_partition_on_threads(const sd_sorter *sorter, void *keys, int64_t count,
                                const void *pivot) {
    int64_t item = sorter->item;
    int64_t shares = sd_clamp(count * item / LEAST_SHARE_BYTES, 1, sd_get_threads());
    shared_partition job;
    job.sorter = sorter, job.pivot = pivot;
    for (int64_t i = 0, each = count / shares; i < shares; i++)
        job.shares[i] =
            (span){(char *)keys + i * each * item, i + 1 < shares ? each : count - i * each};
    sd_parallel_for(shares, 1, partition_shares, &job);

    int64_t below = 0, strays = 0;
    for (int64_t i = 0; i < shares; i++) below += job.below[i];
    char *border = (char *)keys + below * item;
    for (int64_t i = 0; i < shares; i++) {
        char *start = job.shares[i].start, *middle = start + job.below[i] * item;
        int64_t early = sd_clamp(border - middle, 0, (job.shares[i].count - job.below[i]) * item);
        int64_t late = sd_clamp(middle - border, 0, middle - start);
        job.too_early[i] = (span){middle, early};
        job.too_late[i] = (span){middle - late, late};
        strays += early;
    }
    sd_parallel_for(strays, SWAP_GRAIN_BYTES, swap_strays, &job);
    return below;
}

typedef struct {
    const sd_sorter *sorter;
    int64_t small_enough;
    bool shares_partitions;
    span parts[MOST_PARTS];
    sd_division divisions[MOST_PARTS];
} shared_sort;

static int divide_parts(void *context, int64_t begin, int64_t end) {
    shared_sort *job = context;
    for (int64_t i = begin; i < end; i++) {
        span part = job->parts[i];
        job->divisions[i] =
            part.count <= job->small_enough
                ? (sd_division){0, 0}
                : job->sorter->divide(part.start, part.count, job->shares_partitions);
    }
    return SD_OK;
}

static int sort_parts(void *context, int64_t begin, int64_t end) {
    const shared_sort *job = context;
    for (int64_t i = begin; i < end; i++)
        job->sorter->sort_rows(job->parts[i].start, 1, job->parts[i].count);
    return SD_OK;
}

/* Replaces each part with what its division leaves to sort, in order, and counts the new parts. */
static int64_t apply_divisions(shared_sort *job, int64_t parts) {
    span *next = job->parts + MOST_PARTS;
    while (parts-- > 0) {
        span part = job->parts[parts];
        sd_division at = job->divisions[parts];
        if (at.high < part.count)
            *--next = (span){part.start + at.high * job->sorter->item, part.count - at.high};
        if (at.low > 0) *--next = (span){part.start, at.low};
    }
    parts = job->parts + MOST_PARTS - next;
    memmove(job->parts, next, (size_t)parts * sizeof(span));
    return parts;
}

SD_NOINLINE void sort_on_threads(const sd_sorter *sorter, char *keys, int64_t count) {
    if (sorter->sort_if_monotonic(keys, count)) return;
    int64_t threads = sd_get_threads(), parts = 1;
    shared_sort job;
    job.sorter = sorter;
    job.parts[0] = (span){keys, count};
    /* Half as much again as an even part, since divisions are never quite even. */
    int64_t even = sd_clamp(LEAST_PART_BYTES / sorter->item, count / threads / PARTS_PER_THREAD,
                            count / threads);
    job.small_enough = sd_max(even + even / 2, LEAST_ROW_BYTES / 2 / sorter->item);
    for (int round = 0; round < MOST_ROUNDS && parts <= MOST_PARTS / 2; round++) {
        int64_t large = 0;
        for (int64_t i = 0; i < parts; i++) large += job.parts[i].count > job.small_enough;
        if (large == 0) break;
        job.shares_partitions =
            2 * large <= threads && count / parts * sorter->item >= SHARED_PASS_BYTES;
        sd_parallel_for(parts, job.shares_partitions ? parts : 1, divide_parts, &job);
        parts = apply_divisions(&job, parts);
    }
    sd_parallel_for(parts, 1, sort_parts, &job);
}

void sd_sort_numbers(const sd_sorter *sorter, void *keys, int64_t rows, int64_t length,
                     bool threaded) {
    if (!threaded || length * sorter->item < LEAST_ROW_BYTES) sorter->sort_rows(keys, rows, length);
    else
        for (int64_t row = 0; row < rows; row++)
            sort_on_threads(sorter, (char *)keys + row * length * sorter->item, length);
}
