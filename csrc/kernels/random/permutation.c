/* The first elements of a random permutation of 0..n-1, by Fisher and Yates's shuffle: step i
 * swaps place i with a random one from i on.
 *
 * Operands: a dense int64 output, and a key or rows of keys, each of which fills an equal part of
 * the output. The parameter is n. */
#include "kernels/random/sampler.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum {
    SPARSE_RATIO = 8, /* from this many places per step on, a hash table holds those that changed */
    LOOK_AHEAD = 16,
    GRAIN_STEPS = 8192,
    STEPS_PER_START = 32, /* what it costs to begin on a key */
};

typedef struct {
    int64_t steps, population;
    sd_rows keys;
} permutation_plan;

typedef struct {
    const permutation_plan *plan;
    char *const *data;
} permutation_job;

typedef struct {
    int64_t place, value; /* place 0 is always listed, and so marks a free entry */
} entry;

/* The first `listed` places are in an array. Of the others, a table has those that changed. */
typedef struct {
    sd_int64 *list;
    int64_t listed;
    entry *table;
    int table_bits;
} deck;

SD_INLINE uint64_t home_of(const deck *cards, int64_t place) {
    return (uint64_t)place * UINT64_C(0x9e3779b97f4a7c15) >> (64 - cards->table_bits);
}

SD_INLINE sd_int64 *card_at(const deck *cards, int64_t place) {
    if (place < cards->listed) return cards->list + place;
    uint64_t slot = home_of(cards, place), mask = (UINT64_C(1) << cards->table_bits) - 1;
    while (cards->table[slot].place && cards->table[slot].place != place) slot = (slot + 1) & mask;
    if (!cards->table[slot].place) cards->table[slot] = (entry){place, place};
    return &cards->table[slot].value;
}

static void shuffle(deck cards, permutation_plan plan, uint64_t key) {
    SD_ALIGNED uint64_t low[BATCH], width[BATCH], places[BATCH];
    for (int64_t i = 0; i < cards.listed; i++) cards.list[i] = i;
    for (int64_t first = 0; first < plan.steps; first += BATCH) {
        int count = (int)sd_min(BATCH, plan.steps - first);
        for (int i = 0; i < count; i++)
            low[i] = (uint64_t)(first + i), width[i] = (uint64_t)(plan.population - 1 - first - i);
        sd_draw_bounded(key, first, count, (sd_ranges){low, width, width, false, places});
        for (int i = 0; i < count; i++) {
            int64_t soon = (int64_t)places[sd_min(i + LOOK_AHEAD, count - 1)];
            if (soon < cards.listed) __builtin_prefetch(cards.list + soon);
            else __builtin_prefetch(cards.table + home_of(&cards, soon));
            sd_int64 *other = card_at(&cards, (int64_t)places[i]);
            int64_t drawn = *other;
            *other = cards.list[first + i];
            cards.list[first + i] = drawn;
        }
    }
}

static int permute(permutation_plan plan, uint64_t key, sd_int64 *out) {
    deck cards = {.list = out, .listed = plan.steps};
    if (plan.steps == plan.population) {
        shuffle(cards, plan, key);
        return SD_OK;
    }
    bool sparse = plan.population / SPARSE_RATIO >= plan.steps;
    cards.table_bits = 65 - __builtin_clzll((uint64_t)plan.steps); /* under half full */
    size_t bytes =
        sparse ? sizeof(entry) << cards.table_bits : sizeof(int64_t) * (size_t)plan.population;
    void *memory = sd_allocate(bytes);
    if (!memory) return SD_NO_MEMORY;
    if (sparse) cards.table = memset(memory, 0, bytes);
    else cards.list = memory, cards.listed = plan.population;
    shuffle(cards, plan, key);
    if (!sparse) memcpy(out, memory, sizeof(int64_t) * (size_t)plan.steps);
    sd_release(memory, bytes);
    return SD_OK;
}

static int permute_rows(void *context, int64_t begin, int64_t end) {
    const permutation_job *job = context;
    permutation_plan plan = *job->plan;
    int status = SD_OK;
    for (int64_t row = begin; row < end && status == SD_OK; row++)
        status = permute(plan, *(const sd_uint64 *)(job->data[1] + row * plan.keys.stride),
                         (sd_int64 *)job->data[0] + row * plan.steps);
    return status;
}

static int run_permutation(const sd_plan *base, char *const *data) {
    permutation_job job = {(const permutation_plan *)base->state, data};
    int64_t grain = sd_ceil_div(GRAIN_STEPS, job.plan->steps + STEPS_PER_START);
    return sd_parallel_for(job.plan->keys.count, grain, permute_rows, &job);
}

static int prepare_permutation(sd_plan *base, const sd_request *request) {
    sd_rows keys = sd_rows_of(&request->operand[1]);
    int64_t steps = keys.count ? sd_layout_size(&request->operand[0]) / keys.count : 0;
    *(permutation_plan *)base->state = (permutation_plan){steps, request->params[0], keys};
    base->run = steps ? run_permutation : sd_run_nothing;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_permutation_kernel) = {prepare_permutation, sizeof(permutation_plan)};
