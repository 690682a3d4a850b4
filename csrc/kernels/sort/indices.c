/* Sorting indices stably, within the result's own memory.
 *
 * An index shares a word with a digit: as many leading bits of its key as fit above it. The words
 * are sorted as plain numbers. If the digit was not the whole key, each run of equal digits is
 * sorted again by the next digit. Keys count from the least, so one digit is usually all it takes.
 *
 * Built once for each of: int64 */
#include "kernels/sort/counting.h"
#include "kernels/sort/sorter.h"
#include "simd/sorting.h"

/* With this added, a word of WORD_BITS is also a normal float64 of the same order, and most CPUs
 * have faster minima for those than for int64. */
#define WORD_BASE (INT64_C(1) << 61)

enum {
    WORD_BITS = 62,
    SHORT_ROW = 128, /* rows up to this long are packed and unpacked together */
};

typedef struct {
    int index_bits;
    int word, shift; /* the digit is this word of the key, less `least`, from this bit up */
    int64_t least;
    int idle_bits; /* so many low bits are the same in all keys of this word */
} digit;

static int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

static digit leading_digit(int index_bits, int word, int64_t least, int64_t greatest) {
    int spare = bit_length((uint64_t)greatest - (uint64_t)least) - (WORD_BITS - index_bits);
    return (digit){index_bits, word, (int)sd_max(spare, 0), least, 0};
}

static digit first_digit(const sd_row *row, int64_t least, int64_t greatest) {
    return leading_digit(bit_length((uint64_t)row->length - 1), 0, least, greatest);
}

static bool is_last(digit at, const sd_row *row) {
    return at.shift <= at.idle_bits && at.word + 1 == sd_key_words(row->dtype);
}

static digit next_digit(digit at, const sd_row *row) {
    int64_t greatest = row->dtype == SD_complex64 ? INT32_MAX : INT64_MAX;
    if (at.shift <= at.idle_bits)
        return leading_digit(at.index_bits, at.word + 1, ~greatest, greatest);
    at.shift = (int)sd_max(at.shift - (WORD_BITS - at.index_bits), 0);
    return at;
}

SD_INLINE vec packed(vec keys, vec indices, digit at) {
    vunsigned bits = (vunsigned)(keys - at.least) >> at.shift << at.index_bits;
    return ((vec)(bits & ((UINT64_C(1) << WORD_BITS) - 1)) | indices) + WORD_BASE;
}

/* Stores a vector at `position`, or as much of it as lies before `end`. */
SD_INLINE void store_before(elem *to, int64_t position, int64_t end, vec value) {
    if (position + LANES <= end) store(to + position, value);
    else store_first(to + position, value, end - position);
}

/* The words of some rows, or some of the words of one. */
typedef struct {
    const sd_row *row;
    elem *words;
    int64_t count;
    digit at;
} word_list;

/* Makes the words of all elements, from the first row's start on. */
static int pack_elements(void *context, int64_t begin, int64_t end) {
    const word_list list = *(const word_list *)context;
    _Alignas(VEC_BYTES) elem keys[KEY_BLOCK];
    int64_t length = list.row->length, step = length > LANES ? LANES : LANES % length;
    vec column = lane_numbers() + begin;
    if (length < LANES) column %= length;
    for (int64_t start = begin; start < end; start += KEY_BLOCK) {
        int64_t count = sd_min(KEY_BLOCK, end - start);
        sd_row_keys(keys, list.row, start, count);
        for (int64_t i = 0; i < count; i += LANES) {
            store_before(list.words + start, i, count, packed(load(keys + i), column, list.at));
            column += step;
            column -= (column >= length) & length;
        }
    }
    return SD_OK;
}

/* Turns indices into words. */
static int pack_indices(void *context, int64_t begin, int64_t end) {
    const word_list list = *(const word_list *)context;
    _Alignas(VEC_BYTES) elem keys[KEY_BLOCK];
    for (int64_t start = begin; start < end; start += KEY_BLOCK) {
        int64_t count = sd_min(KEY_BLOCK, end - start);
        elem *words = list.words + start;
        sd_row_keys_at(keys, list.row, words, count, list.at.word);
        for (int64_t i = 0; i < count; i += LANES) {
            vec indices =
                (vec)load_first(words + i, sd_min(count - i, LANES) * ITEM, ITEM, (vbits){0});
            store_before(words, i, count, packed(load(keys + i), indices, list.at));
        }
    }
    return SD_OK;
}

static int strip_digits(void *context, int64_t begin, int64_t end) {
    const word_list list = *(const word_list *)context;
    int64_t mask = (INT64_C(1) << list.at.index_bits) - 1;
    for (int64_t i = begin; i < end; i++) list.words[i] &= mask;
    return SD_OK;
}

static void sort_by_digits(word_list list);

/* Most runs are one repeated value, and this is the quick way to tell. */
static bool repeats_one_item(const sd_row *row, const elem *indices, int64_t count) {
    if (row->item != ITEM) return false;
    const elem *items = (const elem *)row->data;
    for (int64_t i = 1, first = items[indices[0]]; i < count; i++)
        if (items[indices[i]] != first) return false;
    return true;
}

/* Turns sorted words into sorted indices. No run of equal digits crosses `begin` or `end`. Runs
 * that are longer than `shared` get all threads. */
static void settle_runs(const word_list *list, int64_t begin, int64_t end, int64_t shared) {
    elem *words = list->words;
    int64_t mask = (INT64_C(1) << list->at.index_bits) - 1, length = list->row->length;
    for (int64_t i = begin; i < end;) {
        for (; i + LANES < end; i += LANES) {
            vec here = load(words + i);
            if (lanes_below(here ^ load(words + i + 1), splat(mask + 1))) break;
            store(words + i, here & mask);
        }
        for (; i + 1 < end && (words[i] ^ words[i + 1]) > mask; i++) words[i] &= mask;
        int64_t number = list->count > length ? i / length : 0;
        int64_t start = i, first = words[i], limit = sd_min(end, (number + 1) * length);
        for (; i < limit && (words[i] ^ first) <= mask; i++) words[i] &= mask;
        if (i - start < 2) continue;
        sd_row row = sd_later_row(list->row, number);
        if (repeats_one_item(&row, words + start, i - start)) continue;
        row.threaded = i - start > shared;
        sort_by_digits((word_list){&row, words + start, i - start, next_digit(list->at, &row)});
    }
}

typedef struct {
    const word_list *list;
    int64_t longest; /* of the pieces that one thread settles alone */
    int64_t starts[MOST_PIECES + 1];
} settlement;

static int settle_pieces(void *context, int64_t begin, int64_t end) {
    const settlement *job = context;
    for (const int64_t *start = job->starts + begin; start < job->starts + end; start++)
        if (start[1] - start[0] <= job->longest)
            settle_runs(job->list, start[0], start[1], INT64_MAX);
    return SD_OK;
}

/* The first position from `low` on whose digit is not that of the word before `low`. */
static int64_t end_of_run(const word_list *list, int64_t low) {
    int64_t last = list->words[low - 1] | ((INT64_C(1) << list->at.index_bits) - 1);
    for (int64_t high = list->words[low] > last ? low : list->count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (list->words[middle] <= last) low = middle + 1;
        else high = middle;
    }
    return low;
}

SD_NOINLINE void settle_on_threads(const word_list *list) {
    int64_t pieces = sd_row_pieces(list->row, list->count);
    settlement job = {list, sd_max(list->count / 2, 2 * PASS_GRAIN), {0}};
    for (int64_t i = 1; i < pieces; i++)
        job.starts[i] = end_of_run(list, sd_piece_start(list->count, pieces, i));
    job.starts[pieces] = list->count;
    sd_parallel_for(pieces, 1, settle_pieces, &job);
    for (int64_t i = 0; i < pieces; i++)
        if (job.starts[i + 1] - job.starts[i] > job.longest)
            settle_runs(list, job.starts[i], job.starts[i + 1], 2 * PASS_GRAIN);
}

static void sort_words(word_list *list, int64_t rows, int64_t length) {
    const sd_row *row = list->row;
    sd_sort_numbers(&SD_ISA(sd_sorter_float64), list->words, rows, length, row->threaded);
    if (is_last(list->at, row)) sd_row_pass(row, list->count, strip_digits, list);
    else if (row->threaded) settle_on_threads(list);
    else settle_runs(list, 0, list->count, INT64_MAX);
}

/* Sorts indices by this digit and all later ones. */
static void sort_by_digits(word_list list) {
    sd_row_pass(list.row, list.count, pack_indices, &list);
    sort_words(&list, 1, list.count);
}

void sd_sort_indices(sd_int64 *indices, int64_t count, const sd_row *row, int64_t low,
                     int64_t high) {
    if (row->item <= 4) low = sd_max(low, INT32_MIN), high = sd_min(high, INT32_MAX);
    if (count > 1) sort_by_digits((word_list){row, indices, count, first_digit(row, low, high)});
}

static int count_up(void *context, int64_t begin, int64_t end) {
    elem *indices = ((const word_list *)context)->words;
    for (int64_t i = begin; i < end; i++) indices[i] = i;
    return SD_OK;
}

static int count_down(void *context, int64_t begin, int64_t end) {
    const word_list list = *(const word_list *)context;
    for (int64_t i = begin; i < end; i++) list.words[i] = list.count - 1 - i;
    return SD_OK;
}

static void argsort_together(elem *to, const sd_row *first, int64_t rows) {
    int64_t count = rows * first->length;
    sd_survey keys = sd_survey_keys(first, count);
    word_list list = {first, to, count, first_digit(first, keys.least, keys.greatest)};
    list.at.idle_bits = sd_idle_bits(keys);
    bool is_one_real_row = rows == 1 && sd_key_words(first->dtype) == 1;
    if (is_one_real_row && keys.falls == 0) sd_row_pass(first, count, count_up, &list);
    else if (rows == 1 && keys.falls == count - 1) sd_row_pass(first, count, count_down, &list);
    else if (!is_one_real_row || !sd_argsort_by_counting(to, first, keys)) {
        sd_row_pass(first, count, pack_elements, &list);
        sort_words(&list, rows, first->length);
    }
}

void sd_argsort_rows(sd_int64 *to, const sd_row *first, int64_t rows) {
    int64_t together = first->length <= SHORT_ROW ? rows : 1;
    for (int64_t r = 0; r < rows; r += together) {
        sd_row row = sd_later_row(first, r);
        argsort_together(to + r * row.length, &row, together);
    }
}
