/* Threefry-2x32 with 20 rounds, the source of all random bits.
 *
 * A key, a counter and a block of output are each two 32-bit words, held here in one uint64_t with
 * the first word in its low half. docs/random.md says which blocks each sampler uses: that and all
 * the arithmetic in this folder fix what a seed gives, and so must never change. */
#pragma once

#include "runtime/plan.h"

#define sd_blocks_from SD_ISA(sd_blocks_from)
#define sd_blocks_at SD_ISA(sd_blocks_at)
#define sd_substream SD_ISA(sd_substream)

/* Work is done in batches. Arrays of counters and blocks hold a whole one, since the functions
 * below round `count` up to whole vectors. */
enum { BATCH = 512 };

#define SD_ALIGNED _Alignas(SD_CACHE_LINE)

/* The blocks for counters first, first + 1 and so on. */
void sd_blocks_from(uint64_t key, uint64_t first, int count, uint64_t blocks[BATCH]);

void sd_blocks_at(uint64_t key, const uint64_t counters[BATCH], int count, uint64_t blocks[BATCH]);

/* The key of a further stream, for samplers that need more bits. Number 0 is `key` itself. */
uint64_t sd_substream(uint64_t key, uint64_t number);

/* An operand that is either one row, or has several along the first of its two axes. */
typedef struct {
    int64_t count, stride;
} sd_rows;

SD_INLINE sd_rows sd_rows_of(const sd_layout *layout) {
    return layout->ndim == 2 ? (sd_rows){layout->shape[0], layout->strides[0]} : (sd_rows){1, 0};
}
