#include "kernels/sort/counting.h"
#include "runtime/buffers.h"

typedef struct {
    const sd_row *row;
    int64_t count, pieces;
    sd_survey found[MOST_PIECES];
} surveying;

static sd_survey survey_piece(const surveying *job, int64_t piece) {
    _Alignas(SD_CACHE_LINE) int64_t keys[KEY_BLOCK + 1];
    int64_t least = INT64_MAX, greatest = INT64_MIN, falls = 0, varying = 0;
    int64_t stop = sd_piece_start(job->count, job->pieces, piece + 1);
    for (int64_t at = sd_piece_start(job->count, job->pieces, piece); at < stop; at += KEY_BLOCK) {
        int64_t count = sd_min(KEY_BLOCK, stop - at), more = at + count < job->count;
        sd_row_keys(keys, job->row, at, count + more);
        if (!more) keys[count] = keys[count - 1];
        for (int64_t i = 0; i < count; i++) {
            least = sd_min(least, keys[i]), greatest = sd_max(greatest, keys[i]);
            falls += keys[i + 1] < keys[i], varying |= keys[i + 1] ^ keys[i];
        }
    }
    return (sd_survey){least, greatest, falls, (uint64_t)varying};
}

static int survey_pieces(void *context, int64_t begin, int64_t end) {
    surveying *job = context;
    for (int64_t piece = begin; piece < end; piece++) job->found[piece] = survey_piece(job, piece);
    return SD_OK;
}

sd_survey sd_survey_keys(const sd_row *row, int64_t count) {
    surveying job;
    job.row = row, job.count = count, job.pieces = sd_row_pieces(row, count);
    sd_parallel_for(job.pieces, 1, survey_pieces, &job);
    sd_survey all = job.found[0];
    for (const sd_survey *piece = job.found + 1; piece < job.found + job.pieces; piece++) {
        all.least = sd_min(all.least, piece->least),
        all.greatest = sd_max(all.greatest, piece->greatest);
        all.falls += piece->falls, all.varying |= piece->varying;
    }
    return all;
}

enum {
    MOST_BINS = 1 << 14, /* beyond this the scattered writes miss the caches */
    SHORTEST_COUNTED_ROW = 512,
    LEAST_PIECE = 1 << 14, /* threads with less would mostly write to each other's cache lines */
};

/* Each element's bin is noted as it is counted, so that the row is read only once. */
typedef struct {
    const sd_row *row;
    sd_int64 *to;
    int64_t least, bins, pieces;
    int shift;
    uint16_t *bin_of;
    int64_t *tallies, tally_stride; /* for each piece and bin a count, and then the next place */
} counting;

static int count_pieces(void *context, int64_t begin, int64_t end) {
    const counting job = *(const counting *)context;
    _Alignas(SD_CACHE_LINE) int64_t keys[KEY_BLOCK];
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t *tally = job.tallies + piece * job.tally_stride;
        int64_t stop = sd_piece_start(job.row->length, job.pieces, piece + 1);
        memset(tally, 0, (size_t)job.bins * sizeof *tally);
        for (int64_t at = sd_piece_start(job.row->length, job.pieces, piece); at < stop;
             at += KEY_BLOCK) {
            int64_t count = sd_min(KEY_BLOCK, stop - at);
            uint16_t *bin_of = job.bin_of + at, last = (uint16_t)(job.bins - 1);
            sd_row_keys(keys, job.row, at, count);
            for (int64_t i = 0; i < count; i++) {
                uint16_t bin = (uint16_t)((uint64_t)(keys[i] - job.least) >> job.shift);
                bin_of[i] = bin < last ? bin : last;
            }
            for (int64_t i = 0; i < count; i++) tally[bin_of[i]]++;
        }
    }
    return SD_OK;
}

static int place_pieces(void *context, int64_t begin, int64_t end) {
    const counting job = *(const counting *)context;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t *next = job.tallies + piece * job.tally_stride;
        int64_t stop = sd_piece_start(job.row->length, job.pieces, piece + 1);
        for (int64_t i = sd_piece_start(job.row->length, job.pieces, piece); i < stop; i++) {
            sd_int64 *place = job.to + next[job.bin_of[i]]++;
            *place = i;
            __builtin_prefetch(place + SD_CACHE_LINE / sizeof *place, 1);
        }
    }
    return SD_OK;
}

bool sd_argsort_by_counting(sd_int64 *to, const sd_row *row, sd_survey keys) {
    counting job = {.row = row, .to = to, .least = keys.least, .shift = sd_idle_bits(keys)};
    uint64_t last_bin = ((uint64_t)keys.greatest - (uint64_t)keys.least) >> job.shift;
    if (row->length < SHORTEST_COUNTED_ROW ||
        last_bin >= (uint64_t)sd_min(MOST_BINS, row->length / 2))
        return false;
    job.bins = (int64_t)last_bin + 1;
    job.pieces =
        row->threaded ? sd_clamp(row->length / (LEAST_PIECE + job.bins), 1, sd_get_threads()) : 1;
    job.tally_stride = sd_round_up(job.bins, 2 * SD_CACHE_LINE / sizeof *job.tallies);
    size_t bytes = (size_t)(job.pieces * job.tally_stride) * sizeof *job.tallies +
                   (size_t)row->length * sizeof *job.bin_of;
    if (!(job.tallies = sd_allocate(bytes))) return false;
    job.bin_of = (uint16_t *)(job.tallies + job.pieces * job.tally_stride);
    sd_parallel_for(job.pieces, 1, count_pieces, &job);
    for (int64_t bin = 0, place = 0; bin < job.bins; bin++)
        for (int64_t piece = 0; piece < job.pieces; piece++) {
            int64_t *tally = job.tallies + piece * job.tally_stride + bin, count = *tally;
            *tally = place, place += count;
        }
    sd_parallel_for(job.pieces, 1, place_pieces, &job);
    sd_release(job.tallies, bytes);
    return true;
}
