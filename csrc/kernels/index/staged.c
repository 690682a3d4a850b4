#include "kernels/index/staged.h"

#include "kernels/block.h"
#include "runtime/buffers.h"

enum {
    STAGE_BYTES = STAGED_ELEMENTS * SD_MAX_ITEM,
    FILTER_BITS = 13,
};

/* Dense copies of a batch, and the offsets of the runs in one. */
typedef struct {
    char raw[STAGE_BYTES], operand[3][STAGE_BYTES];
    int64_t packed_at[BATCH_RUNS], other_at[BATCH_RUNS];
} stage;

static uint64_t hash(int64_t offset, int bits) {
    uint64_t mixed = (uint64_t)offset * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits);
}

static void convert(char *to, int to_dtype, char *from, int from_dtype, int64_t count) {
    sd_convert_block(sd_dense_block(to, count, sd_item_size(to_dtype)), to_dtype,
                     sd_dense_block(from, count, sd_item_size(from_dtype)), from_dtype, 1, count);
}

/* Packs the runs on the table's side of `batch`, which hold `dtype`, into `to` as `to_dtype`. */
static void load(stage *stage, char *to, int to_dtype, sd_batch batch, int dtype) {
    batch.values = dtype == to_dtype ? to : stage->raw;
    batch.item = sd_item_size(dtype);
    sd_pick(&batch);
    if (dtype != to_dtype) convert(to, to_dtype, stage->raw, dtype, batch.count * batch.length);
}

static sd_batch values_side(sd_batch batch) {
    batch.table = batch.values, batch.table_at = batch.values_at, batch.far = false;
    return batch;
}

/* `batch`, with values that lie one after another at `values`. */
static sd_batch with_packed(stage *stage, sd_batch batch, char *values, int item) {
    for (int64_t i = 0; i < batch.count; i++) stage->packed_at[i] = i * batch.length * item;
    batch.values = values, batch.values_at = stage->packed_at;
    batch.value_step = batch.item = item;
    return batch;
}

static void store(stage *stage, sd_batch batch, int dtype, char *from, int from_dtype) {
    if (dtype != from_dtype)
        convert(stage->raw, dtype, from, from_dtype, batch.count * batch.length);
    batch = with_packed(stage, batch, dtype == from_dtype ? from : stage->raw, batch.item);
    sd_put(&batch);
}

/* Float32 sums of the runs that have been reached, found through a hash table by their offsets. So
 * time and memory follow the window, however big the table is. */
typedef struct {
    stage *stage;
    char *table;
    int dtype, bits;
    bool direct; /* there is a slot for each element of the table, so none collide */
    int64_t length, used;
    int64_t *slots;   /* 0, or one more than a run's number */
    int64_t *offsets; /* by number */
    float *sums;
} wide_sums;

/* Copies the sums from number `first` on from the table, or back to it. */
static void transfer(const wide_sums *wide, int64_t first, bool back) {
    const int64_t most = sd_min(BATCH_RUNS, STAGED_ELEMENTS / wide->length);
    for (; first < wide->used; first += most) {
        sd_batch batch = {.table = wide->table,
                          .table_at = wide->offsets + first,
                          .count = sd_min(most, wide->used - first),
                          .length = wide->length,
                          .item = sd_item_size(wide->dtype)};
        char *sums = (char *)(wide->sums + first * wide->length);
        if (back) store(wide->stage, batch, wide->dtype, sums, SD_float32);
        else load(wide->stage, sums, SD_float32, batch, wide->dtype);
    }
}

static void add_widened(const sd_batch *batch, void *context) {
    wide_sums *wide = context;
    stage *stage = wide->stage;
    const int64_t known = wide->used;
    wide->length = batch->length;
    for (int64_t i = 0; i < batch->count; i++) {
        const int64_t offset = batch->table - wide->table + batch->table_at[i];
        const uint64_t last = (UINT64_C(1) << wide->bits) - 1;
        uint64_t slot = wide->direct ? (uint64_t)(offset >> 1) & last : hash(offset, wide->bits);
        while (wide->slots[slot] && wide->offsets[wide->slots[slot] - 1] != offset)
            slot = (slot + 1) & last;
        if (!wide->slots[slot]) {
            wide->offsets[wide->used] = offset;
            wide->slots[slot] = ++wide->used;
        }
        stage->other_at[i] = (wide->slots[slot] - 1) * batch->length * (int64_t)sizeof(float);
    }
    transfer(wide, known, false);
    load(stage, stage->operand[0], SD_float32, values_side(*batch), wide->dtype);
    sd_batch widened = with_packed(stage, *batch, stage->operand[0], sizeof(float));
    widened.table = (char *)wide->sums, widened.table_at = stage->other_at;
    sd_adder(SD_float32)(&widened);
}

int sd_add_widened(const sd_window *window, char *const *data, int64_t begin, int64_t end,
                   int dtype, int64_t distinct, int64_t span) {
    wide_sums wide = {.stage = sd_scratch(sizeof(stage)),
                      .table = data[window->table],
                      .dtype = dtype,
                      .bits = 65 - __builtin_clzll((uint64_t)distinct)};
    wide.direct = 63 - __builtin_clzll((uint64_t)span) <= wide.bits;
    const size_t slot_bytes = sizeof(int64_t) << wide.bits;
    const size_t bytes =
        slot_bytes +
        (size_t)distinct * (sizeof(int64_t) + sizeof(float) * (size_t)window->run.piece);
    if (!wide.stage || wide.bits > 48 || !(wide.slots = sd_allocate(bytes))) return SD_NO_MEMORY;
    memset(wide.slots, 0, slot_bytes);
    wide.offsets = wide.slots + (INT64_C(1) << wide.bits);
    wide.sums = (float *)(wide.offsets + distinct);
    int status = sd_window_walk(window, data, begin, end, add_widened, &wide);
    if (status == SD_OK) transfer(&wide, 0, true);
    sd_release(wide.slots, bytes);
    return status;
}

typedef struct {
    stage *stage;
    const sd_application *application;
} loop_job;

static void apply_to_distinct(const loop_job *job, sd_batch batch) {
    const sd_application *how = job->application;
    const sd_loop *loop = how->loop;
    stage *stage = job->stage;
    const int64_t count = batch.count * batch.length;
    sd_run run = {
        sd_max(count, loop->lanes), 0, {stage->operand[0], stage->operand[1], stage->operand[2]}};
    for (int i = 1; i <= 2 && count < loop->lanes; i++)
        memset(run.data[i], 0, (size_t)(loop->lanes * sd_item_size(loop->dtype[i])));
    load(stage, run.data[1], loop->dtype[1], batch, how->table_dtype);
    load(stage, run.data[2], loop->dtype[2], values_side(batch), how->values_dtype);
    loop->run(&run);
    store(stage, batch, how->table_dtype, run.data[0], loop->dtype[0]);
}

/* The loop takes as many runs at once as are sure to be distinct. */
static void apply_loop(const sd_batch *batch, void *context) {
    for (sd_batch rest = *batch; rest.count > 0;) {
        uint64_t seen[1 << (FILTER_BITS - 6)] = {0};
        sd_batch part = rest;
        for (part.count = 0; part.count < rest.count; part.count++) {
            uint64_t bit = hash(rest.table_at[part.count], FILTER_BITS);
            if (seen[bit / 64] >> bit % 64 & 1) break;
            seen[bit / 64] |= UINT64_C(1) << bit % 64;
        }
        apply_to_distinct(context, part);
        rest.table_at += part.count, rest.values_at += part.count, rest.count -= part.count;
    }
}

int sd_apply_loop(const sd_window *window, char *const *data, int64_t begin, int64_t end,
                  const sd_application *application) {
    loop_job job = {sd_scratch(sizeof(stage)), application};
    return job.stage ? sd_window_walk(window, data, begin, end, apply_loop, &job) : SD_NO_MEMORY;
}
