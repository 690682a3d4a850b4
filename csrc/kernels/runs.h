/* Feeding an inner loop: what the elementwise engine and fusions have in common. */
#pragma once

#include "kernels/block.h"
#include "kernels/loop.h"
#include "simd/vec.h"

#define sd_run_padded SD_ISA(sd_run_padded)

/* A run shorter than one step goes through padded copies. */
void sd_run_padded(const sd_loop *loop, const sd_run *run);

SD_INLINE void sd_run_loop(const sd_loop *loop, const sd_run *run) {
    if (run->count >= loop->lanes) loop->run(run);
    else sd_run_padded(loop, run);
}

/* Stores one value `lanes` times, and on to the end of a vector. */
SD_INLINE void sd_load_scalar(char *to, int to_dtype, char *from, int from_dtype, int lanes) {
    const int item = sd_item_size(to_dtype);
    char converted[SD_MAX_ITEM];
    if (from_dtype != to_dtype) {
        sd_convert_block((sd_block){converted, 0, 0}, to_dtype, (sd_block){from, 0, 0}, from_dtype,
                         1, 1);
        from = converted;
    }
    vbits value = splat_item(from, item);
    for (int at = 0; at < lanes * item; at += VEC_BYTES) store_bits(to + at, value);
}
