/* Sorting plain numbers in place: int32, int64, and float32 and float64 without NaN. The two zeros
 * come out in no particular order; but for that a result cannot depend on how it was reached. */
#pragma once

#include "runtime/base.h"

#define sd_sort_numbers SD_ISA(sd_sort_numbers)
#define sd_partition_on_threads SD_ISA(sd_partition_on_threads)

/* What `admit` met. Either means that equal numbers may differ in their bits. */
enum { MET_NAN = 1, MET_NEGATIVE_ZERO = 2 };

/* Threads share one pass over fewer bytes than this at a loss: the keys must cross between cores.
 */
enum { SHARED_PASS_BYTES = 256 << 10 };

/* Keys before `low` are below those from `high` on, and any between them are in their places. */
typedef struct {
    int64_t low, high;
} sd_division;

typedef struct {
    int item;
    /* Copies numbers, with infinity for NaN, and then inverts the bits of `toggle` in each. */
    unsigned (*admit)(void *to, const void *from, int64_t count, uint64_t toggle);
    void (*sort_rows)(void *keys, int64_t rows, int64_t length);
    /* Sorts keys that ascend or descend already, and says whether they did. */
    bool (*sort_if_monotonic)(void *keys, int64_t count);
    /* One step of quicksort. */
    sd_division (*divide)(void *keys, int64_t count, bool threaded);
    /* Moves the keys below the pivot to the front, and counts them. */
    int64_t (*partition)(void *keys, int64_t count, const void *pivot);
} sd_sorter;

extern const sd_sorter SD_ISA(sd_sorter_int32), SD_ISA(sd_sorter_int64), SD_ISA(sd_sorter_float32),
    SD_ISA(sd_sorter_float64);

/* Sorts each row. If `threaded`, threads share the work of each. */
void sd_sort_numbers(const sd_sorter *sorter, void *keys, int64_t rows, int64_t length,
                     bool threaded);

int64_t sd_partition_on_threads(const sd_sorter *sorter, void *keys, int64_t count,
                                const void *pivot);

/* Where to take sample `number` when there is one in each `stretch` of elements. Its place
 * in the stretch is scrambled, so that periodic data do not fool the sample. */
SD_INLINE int64_t sd_sample_position(int64_t number, int64_t stretch) {
    uint64_t scrambled = (uint64_t)(number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return number * stretch + (int64_t)((unsigned __int128)scrambled * (uint64_t)stretch >> 64);
}
