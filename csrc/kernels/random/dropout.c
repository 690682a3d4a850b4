/* Dropout, fused with its draw.
 *
 * Operands: the output, a key, the probability of dropping as a float64, and the input. Both
 * tensors are C-contiguous in one floating dtype. Without an input, the output is the boolean mask.
 *
 * Element n is dropped if a uniform fraction is below that probability. The fraction's first 8 bits
 * are byte n of stream 0, and they settle all but one case in 256. Only then are the next 64 drawn,
 * as block n of stream 1. */
#include "kernels/block.h"
#include "kernels/random/threefry.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum { OUT, KEY, PROBABILITY, INPUT };
enum { CHUNK = 8 * BATCH, STAGED = 1024, GRAIN_CHUNKS = 2 };

typedef struct {
    int64_t size;
    int dtype;
} dropout_plan;

typedef struct {
    dropout_plan plan;
    char *out, *input;
    uint64_t key, second_key;
    uint8_t first_bits; /* of the probability */
    uint64_t next_bits;
    double scale; /* 0 if all is dropped */
} dropout_job;

static void settle_ties(const dropout_job *job, int64_t first, const uint64_t *ties, int count,
                        uint8_t *kept) {
    SD_ALIGNED uint64_t blocks[BATCH];
    sd_blocks_at(job->second_key, ties, count, blocks);
    for (int i = 0; i < count; i++) kept[ties[i] - first] = blocks[i] >= job->next_bits;
}

/* Sets `count` bytes to 1 or 0, and others after them up to a whole vector. */
static void draw_mask(const dropout_job *job, int64_t first, int count, uint8_t kept[CHUNK]) {
    if (!job->scale) {
        memset(kept, 0, CHUNK);
        return;
    }
    SD_ALIGNED uint64_t ties[BATCH];
    int tied = 0;
    const vuint8 limit = (vuint8){0} + job->first_bits;
    const bool ties_matter = job->next_bits;
    vuint8 lanes = {0};
    EACH_LANE (lanes) lanes[i] = (uint8_t)i;
    sd_blocks_from(job->key, (uint64_t)first / 8, (count + 7) / 8, (uint64_t *)kept);
    for (int at = 0; at < count; at += VEC_BYTES) {
        const vuint8 drawn = (vuint8)load_bits(kept + at);
        store_bits(kept + at, (vbits)((drawn >= limit) & 1));
        if (!ties_matter) continue;
        vint8 open = (vint8)(drawn == limit);
        for (int lane; (lane = first_set_byte((vbits)open)) < VEC_BYTES;) {
            ties[tied++] = (uint64_t)(first + at + lane);
            open &= (vint8)(lanes != (uint8_t)lane);
        }
        if (tied > BATCH - VEC_BYTES) settle_ties(job, first, ties, tied, kept), tied = 0;
    }
    settle_ties(job, first, ties, tied, kept);
}

SD_NOINLINE void scale_float32(sd_float32 *restrict out, const sd_float32 *restrict x,
                               const uint8_t *restrict kept, int count, float scale) {
    for (int i = 0; i < count; i++) {
        float scaled = x[i] * scale;
        out[i] = kept[i] ? scaled : 0;
    }
}

SD_NOINLINE void scale_float64(sd_float64 *restrict out, const sd_float64 *restrict x,
                               const uint8_t *restrict kept, int count, double scale) {
    for (int i = 0; i < count; i++) {
        double scaled = x[i] * scale;
        out[i] = kept[i] ? scaled : 0;
    }
}

static void convert(void *to, int to_dtype, void *from, int from_dtype, int count) {
    sd_convert_block(sd_dense_block(to, count, sd_item_size(to_dtype)), to_dtype,
                     sd_dense_block(from, count, sd_item_size(from_dtype)), from_dtype, 1, count);
}

static void apply_mask(const dropout_job *job, int64_t first, int count, const uint8_t *kept) {
    const int dtype = job->plan.dtype, item = sd_item_size(dtype);
    const int work = item == 2 ? SD_float32 : dtype;
    SD_ALIGNED double before[STAGED], after[STAGED];
    for (int done = 0; done < count; done += STAGED) {
        const int part = (int)sd_min(STAGED, count - done);
        void *x = job->input + (first + done) * item, *out = job->out + (first + done) * item;
        if (work != dtype || x == out) convert(before, work, x, dtype, part), x = before;
        void *to = work == dtype ? out : after;
        if (work == SD_float64) scale_float64(to, x, kept + done, part, job->scale);
        else scale_float32(to, x, kept + done, part, (float)job->scale);
        if (to != out) convert(out, dtype, to, work, part);
    }
}

static int drop_chunks(void *context, int64_t begin, int64_t end) {
    const dropout_job *job = context;
    SD_ALIGNED uint8_t kept[CHUNK];
    for (int64_t first = begin * CHUNK; first < end * CHUNK; first += CHUNK) {
        const int count = (int)sd_min(CHUNK, job->plan.size - first);
        draw_mask(job, first, count, kept);
        if (job->plan.dtype == SD_boolean) memcpy(job->out + first, kept, (size_t)count);
        else apply_mask(job, first, count, kept);
    }
    return SD_OK;
}

static int run_dropout(const sd_plan *base, char *const *data) {
    const double p = *(const sd_float64 *)data[PROBABILITY];
    dropout_job job = {.plan = *(const dropout_plan *)base->state,
                       .out = data[OUT],
                       .input = data[INPUT],
                       .key = *(const sd_uint64 *)data[KEY]};
    if (p >= 0 && p < 1) {
        job.first_bits = (uint8_t)(p * 256);
        job.next_bits = (uint64_t)((p * 256 - job.first_bits) * 0x1p64);
        job.second_key = sd_substream(job.key, 1);
        job.scale = 1 / (1 - p);
    }
    return sd_parallel_for(sd_ceil_div(job.plan.size, CHUNK), GRAIN_CHUNKS, drop_chunks, &job);
}

static int prepare_dropout(sd_plan *base, const sd_request *request) {
    const sd_layout *out = &request->operand[OUT];
    *(dropout_plan *)base->state = (dropout_plan){sd_layout_size(out), out->dtype};
    base->may_be_output = 1u << INPUT;
    base->run = run_dropout;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_dropout_kernel) = {prepare_dropout, sizeof(dropout_plan)};
