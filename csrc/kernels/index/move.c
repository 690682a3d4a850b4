/* Copying the runs of a batch, by size alone. */
#include "kernels/block.h"
#include "kernels/index/batch.h"
#include "simd/vec.h"

enum {
    LONG = 64,
    VERY_LONG = 2048, /* memcpy can then overwrite whole lines without reading them */
};

/* `width` to 2 * `width` bytes as two moves that may overlap, or any more from LONG on. */
SD_INLINE void move(char *to, const char *from, int64_t bytes, int width) {
    if (width == VERY_LONG) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    if (width == LONG) {
        store_bits(to, load_bits(from));
        /* A store that crosses lines costs more than a load that does. */
        for (int64_t at = VEC_BYTES - (int64_t)((uintptr_t)to % VEC_BYTES); at + VEC_BYTES < bytes;
             at += VEC_BYTES)
            store_bits(to + at, load_bits(from + at));
        store_bits(to + bytes - VEC_BYTES, load_bits(from + bytes - VEC_BYTES));
        return;
    }
    memcpy(to, from, width);
    if (bytes != width) memcpy(to + bytes - width, from + bytes - width, width);
}

SD_INLINE void read_run(char *run, char *values, int64_t bytes, int64_t step, int width) {
    (void)step;
    move(values, run, bytes, width);
}

SD_INLINE void stream_run(char *run, char *values, int64_t bytes, int64_t step, int variant) {
    (void)step, (void)variant;
    sd_stream_bytes(values, run, bytes);
}

SD_INLINE void write_run(char *run, char *values, int64_t bytes, int64_t step, int width) {
    (void)step;
    move(run, values, bytes, width);
}

static void move_strided_runs(const sd_batch *b, bool writes) {
    const int64_t bytes = b->length * b->item, ahead = AHEAD_BYTES / RUN_START_BYTES;
    for (int64_t i = 0; i < b->count; i++) {
        if (b->far && i + ahead < b->count)
            sd_prefetch_run(b->table + b->table_at[i + ahead], bytes);
        const sd_block run = {b->table + b->table_at[i], 0, b->item + b->table_gap};
        const sd_block values = {b->values + (writes ? b->values_at[i] : i * bytes), 0,
                                 b->value_step};
        sd_copy_block(writes ? run : values, writes ? values : run, 1, b->length, b->item);
    }
}

SD_INLINE void move_runs(const sd_batch *batch, bool packed, sd_run_visitor visit) {
    const int64_t bytes = batch->length * batch->item;
    if (bytes == 1) sd_each_run(batch, 1, packed, 1, visit);
    else if (bytes == 2) sd_each_run(batch, 2, packed, 2, visit);
    else if (bytes == 4) sd_each_run(batch, 4, packed, 4, visit);
    else if (bytes == 8) sd_each_run(batch, 8, packed, 8, visit);
    else if (bytes == 16) sd_each_run(batch, 16, packed, 16, visit);
    else if (bytes < 4) sd_each_run(batch, bytes, packed, 2, visit);
    else if (bytes < 8) sd_each_run(batch, bytes, packed, 4, visit);
    else if (bytes < 16) sd_each_run(batch, bytes, packed, 8, visit);
    else if (bytes <= 32) sd_each_run(batch, bytes, packed, 16, visit);
    else if (bytes < LONG) sd_each_run(batch, bytes, packed, 32, visit);
    else if (bytes < VERY_LONG) sd_each_run(batch, bytes, packed, LONG, visit);
    else sd_each_run(batch, bytes, packed, VERY_LONG, visit);
}

void sd_pick(const sd_batch *batch) {
    if (batch->table_gap) move_strided_runs(batch, false);
    else move_runs(batch, true, read_run);
}

void sd_pick_streaming(const sd_batch *batch) {
    sd_each_run(batch, batch->length * batch->item, true, 0, stream_run);
}

void sd_put(const sd_batch *batch) {
    const bool adjacent = batch->value_step == batch->item && !batch->table_gap;
    if (batch->length == 1 || adjacent) move_runs(batch, false, write_run);
    else move_strided_runs(batch, true);
}
