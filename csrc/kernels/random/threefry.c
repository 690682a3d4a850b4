/* The block function, and its kernel. Operands: the output, keys and counters, all uint32 with
 * pairs along the last axis. The other axes broadcast. */
#include "kernels/random/threefry.h"

#include "kernels/random/flat.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum {
    CHAINS = 4, /* each round waits for the last, so several vectors take turns */
    GROUP = CHAINS * LANES32,
    GRAIN_BATCHES = 8,
};

/* LANES32 pairs, as a vector of first words and one of second words. */
typedef struct {
    vuint32 word[2];
} pairs;

/* Trades the high halves of `a` for the low halves of `b`. This parts first words from second
 * ones without a shuffle, and doing it again restores the pairs. */
SD_INLINE pairs traded(vbits a, vbits b) {
    return (pairs){
        {(vuint32)((a & UINT32_MAX) | b << 32), (vuint32)(a >> 32 | (b & ~(uint64_t)UINT32_MAX))}};
}

SD_INLINE pairs load_pairs(const uint64_t *from) {
    return traded(load_bits(from), load_bits(from + LANES64));
}

SD_INLINE void store_pairs(uint64_t *to, pairs x) {
    x = traded((vbits)x.word[0], (vbits)x.word[1]);
    store_bits(to, (vbits)x.word[0]);
    store_bits(to + LANES64, (vbits)x.word[1]);
}

SD_INLINE pairs splat_pair(uint64_t pair) {
    return (pairs){{(vuint32){0} + (uint32_t)pair, (vuint32){0} + (uint32_t)(pair >> 32)}};
}

SD_INLINE void encrypt(pairs *x, int chains, pairs key) {
    static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const vuint32 schedule[3] = {key.word[0], key.word[1], key.word[0] ^ key.word[1] ^ 0x1bd11bda};
#pragma GCC unroll 21
    for (uint32_t round = 0; round <= 20; round++) {
        const int turn = rotations[round % 8];
#pragma GCC unroll 4
        for (int c = 0; c < chains; c++) {
            vuint32 *word = x[c].word;
            if (round % 4 == 0) {
                word[0] += schedule[round / 4 % 3];
                word[1] += schedule[(round / 4 + 1) % 3] + round / 4;
            }
            if (round == 20) continue;
            word[0] += word[1];
            word[1] = (word[1] << turn | word[1] >> (32 - turn)) ^ word[0];
        }
    }
}

void sd_blocks_at(uint64_t key, const uint64_t counters[BATCH], int count, uint64_t blocks[BATCH]) {
    for (int i = 0; i < count; i += GROUP) {
        pairs x[CHAINS];
        for (int c = 0; c < CHAINS; c++) x[c] = load_pairs(counters + i + c * LANES32);
        encrypt(x, CHAINS, splat_pair(key));
        for (int c = 0; c < CHAINS; c++) store_pairs(blocks + i + c * LANES32, x[c]);
    }
}

void sd_blocks_from(uint64_t key, uint64_t first, int count, uint64_t blocks[BATCH]) {
    vbits counters = {0};
    EACH_LANE (counters) counters[i] = first + i;
    for (int i = 0; i < count; i += GROUP) {
        pairs x[CHAINS];
        for (int c = 0; c < CHAINS; c++, counters += LANES32)
            x[c] = traded(counters, counters + LANES64);
        encrypt(x, CHAINS, splat_pair(key));
        for (int c = 0; c < CHAINS; c++) store_pairs(blocks + i + c * LANES32, x[c]);
    }
}

SD_NOINLINE pairs encrypted(pairs key, pairs x) {
    encrypt(&x, 1, key);
    return x;
}

static uint64_t one_block(uint64_t key, uint64_t counter) {
    pairs x = encrypted(splat_pair(key), splat_pair(counter));
    return x.word[0][0] | (uint64_t)x.word[1][0] << 32;
}

/* No element's number has its top bit set, so these keys are nobody's random bits. */
uint64_t sd_substream(uint64_t key, uint64_t number) {
    return number ? one_block(key, UINT64_C(1) << 63 | number) : key;
}

enum { OUT, KEY, COUNTER, OPERANDS };

typedef struct {
    int64_t size, word_stride[OPERANDS];
    bool one_key;
    sd_axes axes;
} threefry_plan;

typedef struct {
    const threefry_plan *plan;
    char *const *data;
} threefry_job;

static void move_pairs(const threefry_job *job, int operand, int64_t first, int count,
                       uint64_t *buffer) {
    int64_t word_stride = job->plan->word_stride[operand];
    int dtype = word_stride == 4 ? SD_uint64 : SD_uint32;
    for (int word = 0; word < 8 / sd_item_size(dtype); word++)
        sd_move_range(
            (sd_strided){&job->plan->axes, operand, dtype, job->data[operand] + word * word_stride},
            first, count, operand == OUT ? FROM_BUFFER : TO_BUFFER,
            (sd_buffer){(char *)buffer + 4 * word, dtype, 8});
}

static uint64_t first_pair(const threefry_job *job, int operand) {
    const char *from = job->data[operand];
    uint64_t second = *(const sd_uint32 *)(from + job->plan->word_stride[operand]);
    return *(const sd_uint32 *)from | second << 32;
}

static int encrypt_batches(void *context, int64_t begin, int64_t end) {
    const threefry_job *job = context;
    SD_ALIGNED uint64_t keys[BATCH], blocks[BATCH];
    for (int64_t first = begin * BATCH; first < end * BATCH; first += BATCH) {
        int count = (int)sd_min(BATCH, job->plan->size - first);
        move_pairs(job, COUNTER, first, count, blocks);
        if (job->plan->one_key) {
            sd_blocks_at(first_pair(job, KEY), blocks, count, blocks);
        } else {
            move_pairs(job, KEY, first, count, keys);
            for (int i = 0; i < count; i += LANES32)
                store_pairs(blocks + i, encrypted(load_pairs(keys + i), load_pairs(blocks + i)));
        }
        move_pairs(job, OUT, first, count, blocks);
    }
    return SD_OK;
}

static int run_threefry(const sd_plan *base, char *const *data) {
    threefry_job job = {(const threefry_plan *)base->state, data};
    if (job.plan->size != 1)
        return sd_parallel_for(sd_ceil_div(job.plan->size, BATCH), GRAIN_BATCHES, encrypt_batches,
                               &job);
    /* Every draw of a generator starts with this case. */
    uint64_t block = one_block(first_pair(&job, KEY), first_pair(&job, COUNTER));
    *(sd_uint32 *)data[OUT] = (uint32_t)block;
    *(sd_uint32 *)(data[OUT] + job.plan->word_stride[OUT]) = (uint32_t)(block >> 32);
    return SD_OK;
}

static int prepare_threefry(sd_plan *base, const sd_request *request) {
    threefry_plan *plan = (threefry_plan *)base->state;
    sd_layout layouts[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        layouts[i] = request->operand[i];
        plan->word_stride[i] = layouts[i].strides[--layouts[i].ndim];
    }
    sd_axes_broadcast(&plan->axes, layouts, OPERANDS);
    sd_axes_merge(&plan->axes, 2);
    plan->size = sd_axes_size(&plan->axes);
    plan->one_key = sd_steps_by(&plan->axes, KEY, 0);
    base->run = run_threefry;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_threefry_kernel) = {prepare_threefry, sizeof(threefry_plan)};
