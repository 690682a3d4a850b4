/* Looking values up in a vector: where they belong, or whether they are there.
 *
 * A block of values goes through the binary search in step. Nothing branches on the data, and the
 * cache misses of a step overlap.
 *
 * Operands: the result, the vector, the values, and perhaps int64 indices that sort the vector.
 * The vector may have leading batch axes, and then all of them have the same.
 * Parameters: the dtype to compare in, and whether to take the right side, or to invert. */
#include "kernels/block.h"
#include "kernels/sort/rows.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "simd/unroll.h"

enum {
    BLOCK = 256,
    GRAIN_STEPS = 8192,
    FEW_MEMBERS = 12,
    SIDE_BY_SIDE = 5,    /* searches whose positions stay in registers */
    MOST_KEYS = 1 << 15, /* of a vector whose keys are all made beforehand */
    /* What a table of members may take, for each element of the operands. */
    TABLE_BITS_PER_ELEMENT = 64,
};

typedef struct search_plan {
    int (*search)(const struct search_plan *plan, char *const *data); /* of one vector */
    sd_axes batch;
    int dtype, vector_dtype, values_dtype;
    bool flag;
    int64_t length, stride, sorter_stride, values;
    bool has_sorter;
    sd_cut block;
    sd_axes blocks; /* of the result and the values */
} search_plan;

typedef struct {
    _Alignas(SD_CACHE_LINE) int64_t word[2][BLOCK];
} key_block;

typedef struct search_job {
    const search_plan *plan;
    char *const *data;
    int (*answer)(const struct search_job *job, char *to, const key_block *values, int64_t count);
    /* Bit i says whether the key `least` + i is in the vector. The bit after `span` is clear. */
    uint64_t *table, least, span;
    const int64_t *few;  /* all the vector's keys, if it is very short */
    const int64_t *keys; /* or those from `list_keys` */
} search_job;

/* The keys of strided elements, in the dtype of the comparison. */
static void read_keys(key_block *keys, const search_plan *plan, const char *from, int64_t stride,
                      int dtype, int64_t count) {
    _Alignas(SD_CACHE_LINE) char converted[BLOCK * SD_MAX_ITEM];
    int item = sd_item_size(plan->dtype);
    if (dtype != plan->dtype || stride != item) {
        sd_convert_block(sd_dense_block(converted, count, item), plan->dtype,
                         (sd_block){(char *)from, 0, stride}, dtype, 1, count);
        from = converted;
    }
    for (int word = 0; word < sd_key_words(plan->dtype); word++)
        sd_make_keys(keys->word[word], from, count, plan->dtype, word, false);
}

/* Reads the block of the vector that starts at `position`, and returns its length. */
static int64_t read_vector(key_block *keys, const search_plan *plan, const char *vector,
                           int64_t position) {
    int64_t count = sd_min(BLOCK, plan->length - position);
    if (count > 0)
        read_keys(keys, plan, vector + position * plan->stride, plan->stride, plan->vector_dtype,
                  count);
    return count;
}

/* The vector's keys at `offset` past each position. False means a bad index in the sorter. */
static bool probe(key_block *keys, const search_job *job, const sd_int64 *positions, int64_t offset,
                  int64_t count) {
    const search_plan *plan = job->plan;
    _Alignas(SD_CACHE_LINE) char items[BLOCK * SD_MAX_ITEM];
    int item = sd_item_size(plan->vector_dtype);
    if (plan->has_sorter) {
        sd_take_items(keys->word[0], job->data[3] + offset * plan->sorter_stride,
                      plan->sorter_stride, positions, count, 8);
        positions = keys->word[0], offset = 0;
        int64_t outside = 0;
        for (int64_t i = 0; i < count; i++)
            outside |= positions[i] | (plan->length - 1 - positions[i]);
        if (outside < 0) return false;
    }
    sd_take_items(items, job->data[1] + offset * plan->stride, plan->stride, positions, count,
                  item);
    read_keys(keys, plan, items, item, plan->vector_dtype, count);
    return true;
}

/* Adds `step` to the positions whose probed key comes before the value. */
static void advance(sd_int64 *restrict positions, const key_block *probed, const key_block *values,
                    int64_t count, int64_t step, int words, bool right) {
    const int64_t *a = probed->word[0], *b = values->word[0];
    if (words > 1)
        for (int64_t i = 0; i < count; i++) {
            bool second = probed->word[1][i] < values->word[1][i] + right;
            positions[i] += step & -(int64_t)(a[i] < b[i] + second);
        }
    else if (right)
        for (int64_t i = 0; i < count; i++) positions[i] += a[i] <= b[i] ? step : 0;
    else
        for (int64_t i = 0; i < count; i++) positions[i] += a[i] < b[i] ? step : 0;
}

/* Finds the last position whose key comes before each value, or 0, and leaves its key in `probed`.
 * The vector is not empty. */
static bool descend(sd_int64 *positions, key_block *probed, const search_job *job,
                    const key_block *values, int64_t count, bool right) {
    memset(positions, 0, (size_t)count * sizeof(int64_t));
    for (int64_t left = job->plan->length; left > 1; left -= left / 2) {
        if (!probe(probed, job, positions, left / 2, count)) return false;
        advance(positions, probed, values, count, left / 2, sd_key_words(job->plan->dtype), right);
    }
    return probe(probed, job, positions, 0, count);
}

static int find_places(const search_job *job, char *to, const key_block *values, int64_t count) {
    const search_plan *plan = job->plan;
    key_block probed;
    if (!descend((sd_int64 *)to, &probed, job, values, count, plan->flag)) return SD_BAD_VALUE;
    advance((sd_int64 *)to, &probed, values, count, 1, sd_key_words(plan->dtype), plan->flag);
    return SD_OK;
}

static int answer_blocks(void *context, int64_t begin, int64_t end) {
    const search_job *job = context;
    const search_plan *plan = job->plan;
    key_block values;
    int status = SD_OK;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->blocks, begin);
    for (; begin < end && status == SD_OK; begin++, sd_cursor_next(&cursor, &plan->blocks)) {
        int64_t count = sd_piece_at(&plan->block, &cursor);
        read_keys(&values, plan, job->data[2] + cursor.offset[1], plan->block.whole.stride[1],
                  plan->values_dtype, count);
        status = job->answer(job, job->data[0] + cursor.offset[0], &values, count);
    }
    return status;
}

static int answer_all(search_job *job) {
    const search_plan *plan = job->plan;
    int64_t steps = job->table || job->few ? 1 : 65 - __builtin_clzll((uint64_t)plan->length);
    int64_t grain = sd_ceil_div(GRAIN_STEPS, steps * plan->block.piece);
    return sd_parallel_for(sd_axes_size(&plan->blocks), grain, answer_blocks, job);
}

static int find_places_in_keys(const search_job *job, char *to, const key_block *values,
                               int64_t count) {
    const int64_t *keys = job->keys, *value = values->word[0];
    const int64_t length = job->plan->length;
    if (count < SIDE_BY_SIDE) return find_places(job, to, values, count);
    for (int64_t next = 0; next < count; next += SIDE_BY_SIDE) {
        const int64_t first = sd_min(next, count - SIDE_BY_SIDE);
        const int64_t *at[SIDE_BY_SIDE];
        EACH (k, SIDE_BY_SIDE) at[k] = keys;
        for (uint64_t left = (uint64_t)length; left > 1; left -= left / 2)
            EACH (k, SIDE_BY_SIDE)
                at[k] = at[k][left / 2] < value[first + k] ? at[k] + left / 2 : at[k];
        EACH (k, SIDE_BY_SIDE)
            ((sd_int64 *)to)[first + k] = at[k] - keys + (*at[k] < value[first + k]);
    }
    return SD_OK;
}

/* For many values and a short vector. On the right side, a key less 1 is below all that equal it,
 * unless it is the least key there is. */
static bool list_keys(int64_t *keys, const search_plan *plan, const char *vector) {
    key_block block;
    bool wraps = false;
    for (int64_t at = 0; at < plan->length; at += BLOCK)
        for (int64_t i = 0, count = read_vector(&block, plan, vector, at); i < count; i++)
            wraps |= __builtin_sub_overflow(block.word[0][i], plan->flag ? 1 : 0, &keys[at + i]);
    return !wraps;
}

static int search_many(const search_plan *plan, char *const *data) {
    const size_t bytes = (size_t)plan->length * sizeof(int64_t);
    int64_t *keys = sd_allocate(bytes);
    if (!keys) return SD_NO_MEMORY;
    search_job job = {plan, data, find_places, .keys = keys};
    if (list_keys(keys, plan, data[1])) job.answer = find_places_in_keys;
    const int status = answer_all(&job);
    sd_release(keys, bytes);
    return status;
}

static int searchsorted(const search_plan *plan, char *const *data) {
    if (plan->length > 0 && plan->length <= sd_min(MOST_KEYS, plan->values / 4) &&
        !plan->has_sorter && sd_key_words(plan->dtype) == 1)
        return search_many(plan, data);
    if (plan->length > 0) return answer_all(&(search_job){plan, data, .answer = find_places});
    memset(data[0], 0, (size_t)plan->values * sizeof(int64_t));
    return SD_OK;
}

static int find_places_from_end(const search_job *job, char *to, const key_block *values,
                                int64_t count) {
    int status = find_places(job, to, values, count);
    for (int64_t i = 0; i < count; i++)
        ((sd_int64 *)to)[i] = job->plan->length - ((sd_int64 *)to)[i];
    return status;
}

/* As searchsorted, but the vector may also descend, and anything else is refused. */
static int digitize(const search_plan *plan, char *const *data) {
    key_block keys;
    bool rises = false, falls = false;
    for (int64_t at = 0; at + 1 < plan->length; at += BLOCK - 1) {
        int64_t count = read_vector(&keys, plan, data[1], at), *key = keys.word[0];
        for (int64_t i = 1; i < count; i++)
            rises |= key[i] > key[i - 1], falls |= key[i] < key[i - 1];
    }
    if (!falls) return searchsorted(plan, data);
    if (rises) return SD_BAD_VALUE;
    search_plan backwards = *plan;
    backwards.stride = -plan->stride;
    char *operands[] = {data[0], data[1] + (plan->length - 1) * plan->stride, data[2]};
    return answer_all(
        &(search_job){.plan = &backwards, .data = operands, .answer = find_places_from_end});
}

/* The greatest first word of a key that equals itself. */
static int64_t greatest_number(int dtype) {
    return sd_nan_key(dtype) ? sd_nan_key(dtype) - 1 : INT64_MAX;
}

static int find_members(const search_job *job, char *restrict to, const key_block *values,
                        int64_t count) {
    const search_plan *plan = job->plan;
    key_block probed;
    _Alignas(SD_CACHE_LINE) int64_t positions[BLOCK];
    descend(positions, &probed, job, values, count, true);
    int64_t greatest = greatest_number(plan->dtype);
    int last = sd_key_words(plan->dtype) - 1;
    bool invert = plan->flag;
    for (int64_t i = 0; i < count; i++)
        to[i] = invert ^ ((probed.word[0][i] == values->word[0][i]) &
                          (probed.word[last][i] == values->word[last][i]) &
                          (values->word[0][i] <= greatest));
    return SD_OK;
}

static int isin_by_search(const search_plan *plan, char *const *data) {
    int item = sd_item_size(plan->vector_dtype);
    size_t bytes = (size_t)(plan->length * item);
    char *sorted = sd_allocate(bytes);
    if (!sorted) return SD_NO_MEMORY;
    sd_row members = {data[1], plan->length, plan->vector_dtype, item,
                      .threaded = plan->length >= SHARED_ROW};
    int status = sd_sort_rows(sorted, &members, 1);
    char *operands[] = {data[0], sorted, data[2]};
    if (status == SD_OK) status = answer_all(&(search_job){plan, operands, .answer = find_members});
    sd_release(sorted, bytes);
    return status;
}

static int compare_members(const search_job *job, char *restrict to, const key_block *values,
                           int64_t count) {
    _Alignas(SD_CACHE_LINE) int64_t found[BLOCK];
    const int64_t *keys = values->word[0];
    memset(found, 0, (size_t)count * sizeof *found);
    for (int64_t j = 0; j < job->plan->length; j++) {
        int64_t member = job->few[j];
        if (member > greatest_number(job->plan->dtype)) continue;
        for (int64_t i = 0; i < count; i++) found[i] |= -(int64_t)(keys[i] == member);
    }
    bool invert = job->plan->flag;
    for (int64_t i = 0; i < count; i++) to[i] = invert ^ (found[i] & 1);
    return SD_OK;
}

static int look_up_members(const search_job *job, char *restrict to, const key_block *values,
                           int64_t count) {
    const uint64_t *table = job->table, least = job->least, beyond = job->span + 1;
    bool invert = job->plan->flag;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bit = (uint64_t)values->word[0][i] - least;
        bit = bit < beyond ? bit : beyond;
        to[i] = invert ^ (table[bit / 64] >> bit % 64 & 1);
    }
    return SD_OK;
}

static size_t table_bytes(const search_job *job) { return ((job->span + 1) / 64 + 1) * 8; }

/* Makes the table, if the vector's integers lie close enough together. */
static bool tabulate(search_job *job) {
    const search_plan *plan = job->plan;
    key_block keys;
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (int64_t at = 0; at < plan->length; at += BLOCK)
        for (int64_t i = 0, count = read_vector(&keys, plan, job->data[1], at); i < count; i++)
            least = sd_min(least, keys.word[0][i]), greatest = sd_max(greatest, keys.word[0][i]);
    uint64_t span = job->span = (uint64_t)greatest - (job->least = (uint64_t)least);
    if (span / TABLE_BITS_PER_ELEMENT > (uint64_t)(plan->length + plan->values)) return false;
    uint64_t *table = job->table = sd_allocate(table_bytes(job));
    if (!table) return false;
    memset(table, 0, table_bytes(job));
    for (int64_t at = 0; at < plan->length; at += BLOCK)
        for (int64_t i = 0, count = read_vector(&keys, plan, job->data[1], at); i < count; i++) {
            uint64_t bit = (uint64_t)keys.word[0][i] - (uint64_t)least;
            if (bit <= span) table[bit / 64] |= UINT64_C(1) << bit % 64;
        }
    return true;
}

/* Here the vector is in any order, and contiguous. */
static int isin(const search_plan *plan, char *const *data) {
    if (plan->length == 0 || (plan->length <= FEW_MEMBERS && sd_key_words(plan->dtype) == 1)) {
        key_block few;
        read_vector(&few, plan, data[1], 0);
        return answer_all(&(search_job){plan, data, compare_members, .few = few.word[0]});
    }
    search_job job = {plan, data, .answer = look_up_members};
    if (sd_nan_key(plan->dtype) || !tabulate(&job)) return isin_by_search(plan, data);
    int status = answer_all(&job);
    sd_release(job.table, table_bytes(&job));
    return status;
}

static int search_examples(void *context, int64_t begin, int64_t end) {
    const search_job *job = context;
    const sd_axes *batch = &job->plan->batch;
    int status = SD_OK;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, batch, begin);
    for (; begin < end && status == SD_OK; begin++, sd_cursor_next(&cursor, batch)) {
        char *example[SD_MAX_OPERANDS];
        for (int i = 0; i < batch->operands; i++) example[i] = job->data[i] + cursor.offset[i];
        status = job->plan->search(job->plan, example);
    }
    return status;
}

static int run_search(const sd_plan *base, char *const *data) {
    const search_plan *plan = (const search_plan *)base->state;
    if (plan->batch.count == 0) return plan->search(plan, data);
    return sd_parallel_for(sd_axes_size(&plan->batch), GRAIN_STEPS / 16 / (plan->values + 1),
                           search_examples, &(search_job){.plan = plan, .data = data});
}

/* The result is dense in C order. */
static int prepare_search(sd_plan *base, const sd_request *request,
                          int (*search)(const search_plan *, char *const *)) {
    search_plan *plan = (search_plan *)base->state;
    int batch_axes = request->operand[1].ndim - 1;
    sd_layout leading[SD_MAX_OPERANDS], own[SD_MAX_OPERANDS];
    for (int i = 0; i < request->count; i++) {
        sd_layout whole = request->operand[i];
        leading[i] = (sd_layout){whole.dtype, batch_axes, whole.shape, whole.strides};
        own[i] = (sd_layout){whole.dtype, whole.ndim - batch_axes, whole.shape + batch_axes,
                             whole.strides + batch_axes};
    }
    sd_axes_broadcast(&plan->batch, leading, request->count);
    plan->search = search;
    plan->dtype = (int)request->params[0], plan->flag = request->params[1] != 0;
    plan->vector_dtype = own[1].dtype, plan->values_dtype = own[2].dtype;
    plan->length = own[1].shape[0], plan->stride = own[1].strides[0];
    plan->has_sorter = request->count > 3;
    if (plan->has_sorter) plan->sorter_stride = own[3].strides[0];
    plan->values = sd_layout_size(&own[2]);
    sd_axes_broadcast(&plan->blocks, (sd_layout[]){own[0], own[2]}, 2);
    sd_axes_merge(&plan->blocks, 1);
    plan->block = sd_axes_cut(&plan->blocks, 0, BLOCK);
    base->run = run_search;
    bool is_contiguous = plan->length < 2 || plan->stride == sd_item_size(plan->vector_dtype);
    return search != isin || is_contiguous ? SD_OK : SD_UNSUPPORTED;
}

static int prepare_searchsorted(sd_plan *base, const sd_request *request) {
    return prepare_search(base, request, searchsorted);
}

static int prepare_digitize(sd_plan *base, const sd_request *request) {
    return prepare_search(base, request, digitize);
}

static int prepare_isin(sd_plan *base, const sd_request *request) {
    return prepare_search(base, request, isin);
}

const sd_kernel SD_ISA(sd_searchsorted_kernel) = {prepare_searchsorted, sizeof(search_plan)};
const sd_kernel SD_ISA(sd_digitize_kernel) = {prepare_digitize, sizeof(search_plan)};
const sd_kernel SD_ISA(sd_isin_kernel) = {prepare_isin, sizeof(search_plan)};
