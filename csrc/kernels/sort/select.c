/* Selection without sorting everything.
 *
 * A sorted sample gives two keys that very likely enclose the wanted ranks, and little else. One
 * pass counts the elements below, between and above them; a second deals them, in order, into those
 * three piles; and only the middle pile is sorted. The sample depends on the row's length alone,
 * so the arrangement is the same on every CPU.
 *
 * Built once for each of: int64 */
#include <math.h>

#include "kernels/sort/rows.h"
#include "kernels/sort/sorter.h"
#include "runtime/buffers.h"
#include "simd/sorting.h"

enum { BELOW, BETWEEN, ABOVE, PILES };
enum {
    FEW_WANTED = 64,
    SHARED_FEW = 1 << 17, /* a shorter row is done sooner in one pass than in two on threads */
};

typedef struct {
    const sd_row *row;
    int64_t low, high; /* the keys of the middle pile, inclusive */
    int64_t pieces;
    /* How much of each pile comes before each piece of the row, and last the piles' sizes. */
    int64_t before[MOST_PIECES + 1][PILES];
    /* Where each pile goes, and how much of it is wanted. */
    char *to[PILES];
    int64_t wanted[PILES];
    bool as_indices;
} deal;

SD_INLINE int64_t pile_size(const deal *job, int pile) { return job->before[job->pieces][pile]; }

static int count_pieces(void *context, int64_t begin, int64_t end) {
    deal *job = context;
    _Alignas(VEC_BYTES) int64_t keys[KEY_BLOCK];
    int64_t length = job->row->length, low = job->low, high = job->high;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t start = sd_piece_start(length, job->pieces, piece), below = 0, above = 0;
        int64_t stop = sd_piece_start(length, job->pieces, piece + 1);
        for (int64_t at = start; at < stop; at += KEY_BLOCK) {
            int64_t count = sd_min(KEY_BLOCK, stop - at);
            sd_row_keys(keys, job->row, at, count);
            for (int64_t i = 0; i < count; i++) below += keys[i]<low, above += keys[i]> high;
        }
        int64_t *sizes = job->before[piece + 1];
        sizes[BELOW] = below, sizes[BETWEEN] = stop - start - below - above, sizes[ABOVE] = above;
    }
    return SD_OK;
}

static void count_piles(deal *job, const sd_row *row, int64_t low, int64_t high) {
    job->row = row, job->low = low, job->high = high;
    job->pieces = sd_row_pieces(row, row->length);
    sd_parallel_for(job->pieces, 1, count_pieces, job);
    for (int pile = 0; pile < PILES; pile++) {
        job->before[0][pile] = job->wanted[pile] = 0;
        for (int64_t i = 0; i < job->pieces; i++) job->before[i + 1][pile] += job->before[i][pile];
    }
}

/* Lists the indices, from `first` on, whose keys are in [low, high], and counts them. Both arrays
 * have room for whole vectors. */
static int64_t find_between(elem *indices, const elem *keys, int64_t count, int64_t first,
                            int64_t low, int64_t high) {
    /* Shifting `low` to the least int64 leaves one comparison. */
    vec shift = splat(INT64_MIN - low), limit = high + shift, index = lane_numbers() + first;
    int64_t found = 0, i = 0;
    for (; i + LANES <= count; i += LANES, index += LANES)
        found += store_chosen(indices + found, index,
                              lanes_below(limit, load(keys + i) + shift) ^ ALL_LANES);
    for (int64_t rest = count % LANES; rest > 0; rest--, i++)
        indices[found] = first + i, found += keys[i] >= low && keys[i] <= high;
    return found;
}

static void deal_piece(const deal *job, int64_t piece) {
    const sd_row *row = job->row;
    _Alignas(VEC_BYTES) elem keys[KEY_BLOCK], indices[KEY_BLOCK];
    int64_t lows[] = {INT64_MIN, job->low, job->high + 1},
            highs[] = {job->low - 1, job->high, INT64_MAX};
    int64_t item = job->as_indices ? ITEM : row->item, next[PILES], left[PILES];
    for (int pile = 0; pile < PILES; pile++) {
        next[pile] = job->before[piece][pile];
        left[pile] =
            sd_max(sd_min(job->before[piece + 1][pile], job->wanted[pile]) - next[pile], 0);
    }
    int64_t stop = sd_piece_start(row->length, job->pieces, piece + 1);
    for (int64_t at = sd_piece_start(row->length, job->pieces, piece);
         at < stop && (left[BELOW] || left[BETWEEN] || left[ABOVE]); at += KEY_BLOCK) {
        int64_t count = sd_min(KEY_BLOCK, stop - at);
        sd_row_keys(keys, row, at, count);
        for (int pile = 0; pile < PILES; pile++) {
            if (!left[pile]) continue;
            int64_t found =
                sd_min(find_between(indices, keys, count, at, lows[pile], highs[pile]), left[pile]);
            char *to = job->to[pile] + next[pile] * item;
            if (job->as_indices) memcpy(to, indices, (size_t)(found * item));
            else sd_take_items(to, row->data, item, indices, found, row->item);
            next[pile] += found, left[pile] -= found;
        }
    }
    /* A pile comes up short only if the row changed after it was counted. */
    for (int pile = 0; pile < PILES; pile++)
        if (left[pile]) memset(job->to[pile] + next[pile] * item, 0, (size_t)(left[pile] * item));
}

static int deal_pieces(void *context, int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; piece++) deal_piece(context, piece);
    return SD_OK;
}

/* The first position from `low` on whose key is at least `key`. */
static int64_t first_not_below(const sd_row *sorted, int64_t low, int64_t key) {
    for (int64_t high = sorted->length, probed; low < high;) {
        int64_t middle = low + (high - low) / 2;
        sd_row_keys(&probed, sorted, middle, 1);
        if (probed < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

void sd_place_equals(char *to, const sd_row *row, int64_t key, bool is_marked) {
    deal job;
    if (is_marked && !row->threaded) {
        sd_row sorted = *row;
        sorted.data = to;
        int64_t begin = first_not_below(&sorted, 0, key);
        job.row = row, job.low = job.high = key, job.pieces = 1;
        memset(job.before, 0, 2 * sizeof job.before[0]);
        memset(job.wanted, 0, sizeof job.wanted);
        job.before[1][BELOW] = begin;
        job.before[1][BETWEEN] = first_not_below(&sorted, begin, key + 1) - begin;
    } else {
        count_piles(&job, row, key, key);
    }
    job.as_indices = false;
    job.to[BETWEEN] = to + pile_size(&job, BELOW) * row->item;
    job.wanted[BETWEEN] = pile_size(&job, BETWEEN);
    sd_parallel_for(job.pieces, 1, deal_pieces, &job);
}

typedef struct {
    elem *keys; /* sorted */
    int64_t size;
    elem few[KEY_BLOCK];
} sample;

/* Takes about length ^ exponent keys, as a power of two. The exponent is in twelfths. */
static bool take_sample(sample *taken, const sd_row *row, int exponent) {
    int bits = (63 - __builtin_clzll((uint64_t)row->length)) * exponent / 12;
    int64_t size = taken->size = INT64_C(1) << bits, stretch = row->length >> bits;
    elem *keys = taken->keys = size <= KEY_BLOCK ? taken->few : sd_allocate((size_t)size * ITEM);
    if (!keys) return false;
    for (int64_t i = 0; i < size; i++) keys[i] = sd_sample_position(i, stretch);
    for (int64_t i = 0; i < size; i += KEY_BLOCK)
        sd_row_keys_at(keys + i, row, keys + i, sd_min(KEY_BLOCK, size - i), 0);
    sd_sort_numbers(&SD_ISA(sd_sorter_int64), keys, 1, size, row->threaded);
    return true;
}

static void drop_sample(sample *taken) {
    if (taken->keys != taken->few) sd_release(taken->keys, (size_t)taken->size * ITEM);
}

/* The key that lies `deviations` standard deviations from where the sample puts this rank. */
static int64_t key_near(const sample *taken, const sd_row *row, int64_t rank, double deviations) {
    double share = ((double)rank + 0.5) / (double)row->length, size = (double)taken->size;
    double place = share * size + deviations * sqrt(size * share * (1 - share) + 1);
    return place < 0 ? INT64_MIN : place >= size ? INT64_MAX : taken->keys[(int64_t)place];
}

/* A miss costs one more count. The margin then grows, in the end beyond the sample. */
#define FIRST_MARGIN 2.5
#define MARGIN_GROWTH 4

int sd_partition_row(char *to, const sd_row *row, int64_t first, int64_t last, bool as_indices) {
    sample taken;
    if (!take_sample(&taken, row, 8)) return SD_NO_MEMORY;
    deal job;
    int64_t begin, end;
    for (double margin = FIRST_MARGIN;; margin *= MARGIN_GROWTH) {
        count_piles(&job, row, key_near(&taken, row, first, -margin),
                    key_near(&taken, row, last, margin));
        begin = pile_size(&job, BELOW), end = begin + pile_size(&job, BETWEEN);
        if (begin <= first && last < end) break;
    }
    drop_sample(&taken);
    int64_t starts[] = {0, begin, end}, item = as_indices ? ITEM : row->item;
    for (int pile = 0; pile < PILES; pile++)
        job.to[pile] = to + starts[pile] * item, job.wanted[pile] = pile_size(&job, pile);
    job.as_indices = as_indices;
    sd_parallel_for(job.pieces, 1, deal_pieces, &job);
    if (job.low == job.high) return SD_OK;
    if (!as_indices) return sd_sort_stretch(to, row, begin, end);
    sd_sort_indices((elem *)to + begin, end - begin, row, job.low, job.high);
    return SD_OK;
}

/* A key that at least `count` of these do not exceed: of the minima of `groups` interleaved groups,
 * the one of that rank. */
static int64_t limit_by_groups(const elem *keys, int64_t size, int64_t groups, int64_t count) {
    _Alignas(VEC_BYTES) elem minima[2 * FEW_WANTED];
    for (int64_t group = 0; group < groups; group += LANES) {
        vec least = load(keys + group);
        for (int64_t i = groups + group; i + LANES <= size; i += groups) {
            vec other = load(keys + i);
            order_lanes(&least, &other);
        }
        store(minima + group, least);
    }
    SD_ISA(sd_sorter_int64).sort_rows(minima, 1, groups);
    return minima[count - 1];
}

/* `find_between` for keys up to `limit`, when most stretches have none. */
static int64_t find_rare(elem *indices, const elem *keys, int64_t count, int64_t first,
                         int64_t limit) {
    enum { STRETCH = 32 };
    int64_t found = 0, i = 0;
    for (; i + STRETCH <= count; i += STRETCH) {
        lane_set beyond = ALL_LANES;
        for (int j = 0; j < STRETCH; j += LANES)
            beyond &= lanes_below(splat(limit), load(keys + i + j));
        if (beyond != ALL_LANES)
            found += find_between(indices + found, keys + i, STRETCH, first + i, INT64_MIN, limit);
    }
    return found + find_between(indices + found, keys + i, count - i, first + i, INT64_MIN, limit);
}

/* One pass, which keeps the elements that are within a limit and tightens that as it goes. */
static void first_few(elem *to, const sd_row *row, int64_t count) {
    _Alignas(VEC_BYTES) elem keys[KEY_BLOCK], kept[2 * KEY_BLOCK];
    int64_t groups = sd_round_up(2 * count, 16), size = 0, limit = INT64_MAX;
    bool is_crowded = true; /* whether the last block had many within the limit */
    for (int64_t at = 0; at < row->length; at += KEY_BLOCK) {
        int64_t block = sd_min(KEY_BLOCK, row->length - at), earlier = limit;
        sd_row_keys(keys, row, at, block);
        if (is_crowded && block >= groups)
            limit = sd_min(limit, limit_by_groups(keys, block, groups, count));
        int64_t found = find_rare(kept + size, keys, block, at, limit);
        size += found, is_crowded = found > groups || (at > 0 && limit < earlier);
        if (size < 3 * groups) continue;
        sd_sort_indices(kept, size, row, INT64_MIN, INT64_MAX);
        size = count;
        sd_row_keys_at(keys, row, kept + count - 1, 1, 0);
        if (keys[0] == INT64_MIN) break;
        limit = keys[0] - 1; /* later ties lose */
    }
    sd_sort_indices(kept, size, row, INT64_MIN, INT64_MAX);
    memcpy(to, kept, (size_t)count * ITEM);
}

/* The middle pile is the ties at one key. They are in order, so only the first few are dealt. */
int sd_first_of_row(sd_int64 *to, const sd_row *row, int64_t count) {
    if (count <= FEW_WANTED && (!row->threaded || row->length < SHARED_FEW)) {
        first_few(to, row, count);
        return SD_OK;
    }
    sample taken;
    if (!take_sample(&taken, row, 7)) return SD_NO_MEMORY;
    deal job;
    for (double margin = FIRST_MARGIN;; margin *= MARGIN_GROWTH) {
        int64_t limit = key_near(&taken, row, count - 1, margin);
        count_piles(&job, row, limit, limit);
        if (pile_size(&job, BELOW) + pile_size(&job, BETWEEN) >= count) break;
    }
    drop_sample(&taken);
    int64_t below = pile_size(&job, BELOW);
    elem *best = below <= count       ? to
                 : below <= KEY_BLOCK ? taken.few
                                      : sd_allocate((size_t)below * ITEM);
    if (!best) return SD_NO_MEMORY;
    job.to[BELOW] = (char *)best, job.wanted[BELOW] = below;
    if (below < count) job.to[BETWEEN] = (char *)(to + below), job.wanted[BETWEEN] = count - below;
    job.as_indices = true;
    sd_parallel_for(job.pieces, 1, deal_pieces, &job);
    sd_sort_indices(best, below, row, INT64_MIN, job.low);
    if (best != to) memcpy(to, best, (size_t)count * ITEM);
    if (best != to && best != taken.few) sd_release(best, (size_t)below * ITEM);
    return SD_OK;
}
