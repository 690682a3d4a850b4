/* The features from the image, or the image from the features, as plain sums.
 *
 * Tiles broadcast weights from where they lie against vectors of staged pixels, so the weight is
 * not repacked and the result comes out in its own layout. A 1x1 convolution has one long row per
 * channel, and is then a matrix product that is written in place. */
#include "kernels/conv/phases.h"
#include "runtime/buffers.h"

/* The most steps of a tile, which fix the order of arithmetic. Phases may have far fewer. */
enum { CHAIN = 160, PHASE_CHAIN = 256 };

enum {
    MAX_ROWS = 256,
    PIECE_BYTES = 384 << 10, /* staged pixels and sums, which stay in L2 */
    MIN_PIXELS = 256,
    MAX_PIXELS = 3072,
    TURNED_PIXELS = 80, /* so many repay transposing the weights of a 1x1 convolution */
};

_Static_assert((int)MAX_TAPS <= PHASE_CHAIN, "the taps of one channel must fit the steps");

typedef struct {
    const sd_convolution *conv;
    sd_sweep whole;
    sd_grid phases, grid; /* the second has the windows of a phase */
    bool has_holes;       /* pixels of the image that no tap reaches */
    int64_t rows, row_blocks, count;
} job;

/* What one item computes. The tensors of `sweep` start at its channels. */
typedef struct {
    sd_sweep sweep;
    sd_box windows, written; /* the second has the pixels of all phases */
    int64_t channel, rows;
    const char *bias;
} piece;

typedef struct {
    sd_fetch_queue queue;
    sd_step steps[MAX_PHASES][PHASE_CHAIN];
    int32_t rows[MAX_ROWS + MAX_HEIGHT];
} tables;

/* Whether tiles can read a block of the weight where it lies, and at a good pace. */
static bool reads_in_place(const sd_staging *staging, const sd_conv_tensor *weight, int64_t rows,
                           int64_t channels, const int64_t taps[AXES]) {
    int64_t reach = (rows - 1) * sd_abs(weight->filter) + (channels - 1) * sd_abs(weight->channel);
    for (int a = 0; a < AXES; a++) reach += (taps[a] - 1) * sd_abs(weight->along[a]);
    const bool is_turned = weight->filter == staging->conv->item && sd_volume(taps) == 1 &&
                           weight->channel >= 4 * SD_CACHE_LINE;
    return weight->dtype == staging->conv->dtype && reach <= INT32_MAX &&
           !(is_turned && staging->span >= TURNED_PIXELS);
}

/* For the `taps` of a phase, which are among the `staged` ones. */
static void fill_steps(sd_step *steps, const sd_staging *staging, const sd_box *staged,
                       const sd_box *taps, const sd_conv_tensor *weight, int64_t channels) {
    int32_t offsets[MAX_TAPS];
    sd_tap_offsets(staging, staged->count, offsets);
    int64_t at[AXES] = {0}, count = 0;
    do {
        int64_t number = 0;
        for (int a = 0; a < AXES; a++)
            number = number * staged->count[a] + taps->first[a] - staged->first[a] + at[a];
        steps[count++] = (sd_step){(int32_t)sd_offset_of(at, weight->along), offsets[number]};
    } while (sd_advance(at, taps->count, AXES));
    for (int64_t i = count; i < channels * count; i++)
        steps[i] = (sd_step){steps[i - count].a + (int32_t)weight->channel,
                             steps[i - count].b + (int32_t)staging->channel_pitch};
}

static sd_box overlap(sd_box box, const sd_box *other) {
    for (int a = 0; a < AXES; a++) {
        const int64_t end = sd_min(box.first[a] + box.count[a], other->first[a] + other->count[a]);
        box.first[a] = sd_max(box.first[a], other->first[a]);
        box.count[a] = sd_max(end - box.first[a], 0);
    }
    return box;
}

/* Whether the target has the pixels of a lone phase just as far apart as the tiles do. */
static bool lies_as_staged(const sd_staging *staging, const sd_phases *phases) {
    const sd_phase *phase = phases->phase;
    for (int a = 0; a < AXES; a++)
        if (staging->windows.count[a] > 1 && phase->target.along[a] != staging->pitch[a])
            return false;
    return phases->count == 1 && phase->target.dtype == staging->conv->dtype &&
           staging->span == sd_volume(phase->windows.count);
}

/* Queues what follows the source channels up to `done`. `next` is the next piece, if any. */
static void fetch_ahead(sd_fetch_queue *queue, const piece *p, const piece *next,
                        const sd_conv_axis axis[AXES], int64_t done, int64_t block,
                        bool is_in_place) {
    const int64_t left = p->sweep.sources - done;
    const piece *written = is_in_place ? next : p;
    sd_clear_queue(queue);
    if (left)
        sd_queue_sweep(queue, &p->sweep, axis, &p->windows, p->rows, done, sd_min(block, left));
    else if (next) sd_queue_sweep(queue, &next->sweep, axis, &next->windows, next->rows, 0, block);
    if (!left && written && p->sweep.fetches_target)
        sd_queue_pixels(queue, &written->sweep.target, written->rows, NULL, &written->written);
}

static int convolve_phases(const sd_convolution *conv, const piece *p, sd_phases *phases,
                           const piece *next) {
    const int64_t sources = p->sweep.sources;
    int64_t all_taps[AXES], most_taps = 1;
    for (int a = 0; a < AXES; a++) all_taps[a] = phases->axis[a].taps;
    for (int i = 0; i < phases->count; i++)
        most_taps = sd_max(most_taps, sd_volume(phases->phase[i].taps.count));
    const sd_grid tap_grid = sd_cut_into_boxes(all_taps, p->sweep.has_far_taps ? 1 : MAX_TAPS, 1);
    most_taps = sd_min(most_taps, sd_volume(tap_grid.size));
    const int64_t chain = phases->count > 1 ? PHASE_CHAIN : CHAIN;
    const int64_t block = sd_even_piece(sources, sd_clamp(chain / most_taps, 1, CHAIN), 1);
    const sd_staging staging = sd_plan_staging(conv, phases->axis, &p->windows, tap_grid.size,
                                               (p->rows * phases->count + 1) / 2);
    const bool is_in_place = lies_as_staged(&staging, phases);
    const bool copies_weights =
        !reads_in_place(&staging, &phases->phase[0].weight, p->rows, block, tap_grid.size);
    const int64_t stride = sd_odd_lines(staging.span * conv->item);

    int64_t bytes = 0;
    sd_reserve(&bytes, sizeof(tables));
    const int64_t staged = sd_reserve(&bytes, block * staging.channel_pitch),
                  sums = sd_reserve(&bytes,
                                    is_in_place ? 0 : phases->count * p->rows * stride + VEC_BYTES),
                  weights = sd_reserve(
                      &bytes,
                      copies_weights ? sd_copied_weight_bytes(conv, p->rows, block, most_taps) : 0);
    char *scratch = sd_scratch((size_t)bytes);
    if (!scratch) return SD_NO_MEMORY;
    tables *t = (tables *)scratch;
    sd_phase *phase = phases->phase;
    for (int i = 0; i < phases->count; i++) phase[i].sums = scratch + sums + i * p->rows * stride;
    if (is_in_place)
        phase->sums = phase->target.data + sd_offset_of(p->windows.first, phase->target.along);
    sd_stepped_product product = {
        .b = scratch + staged,
        .c_stride = is_in_place ? phase->target.channel : stride,
        .rows = t->rows,
        .height = p->rows,
        .cols = is_in_place ? staging.span : sd_round_up(staging.span, VEC_BYTES / conv->item),
        .bias = p->bias,
        .queue = &t->queue,
    };
    bool is_begun[MAX_PHASES] = {0};
    for (int64_t number = 0; number < sd_volume(tap_grid.boxes); number++) {
        const sd_box shared = sd_box_number(&tap_grid, number);
        const bool is_last = number + 1 == sd_volume(tap_grid.boxes);
        for (int64_t c = 0; c < sources; c += block) {
            const int64_t channels = sd_min(block, sources - c);
            const sd_conv_tensor source = sd_from_channel(p->sweep.source, c);
            sd_stage(&staging, scratch + staged, &source, channels, &shared, c > 0);
            fetch_ahead(&t->queue, p, is_last ? next : NULL, phases->axis, c + channels, block,
                        is_in_place);
            for (int i = 0; i < phases->count; i++) {
                const sd_box taps = overlap(phase[i].taps, &shared);
                if (!sd_volume(taps.count)) continue;
                sd_conv_tensor weight = sd_from_channel(phase[i].weight, c);
                weight.data += sd_offset_of(taps.first, weight.along);
                if (p->sweep.has_far_taps && c + block < sources)
                    sd_queue_weights(&t->queue, sd_from_channel(weight, block), p->rows,
                                     sd_min(block, sources - c - block));
                if (copies_weights)
                    weight = sd_copy_weights(conv, scratch + weights, weight, p->rows, channels,
                                             taps.count);
                if (!c || copies_weights) {
                    fill_steps(t->steps[i], &staging, &shared, &taps, &weight, channels);
                    for (int64_t r = 0; r < p->rows; r++) t->rows[r] = (int32_t)(r * weight.filter);
                    sd_end_rows(t->rows, p->rows);
                }
                product.a = weight.data, product.c = phase[i].sums, product.steps = t->steps[i];
                product.depth = channels * sd_volume(taps.count), product.adds = is_begun[i];
                sd_multiply_by_steps(conv->kernels, &product, NARROW_PANEL, phases->count - i);
                is_begun[i] = true;
            }
        }
    }
    if (!is_in_place) sd_write_phases(phases, &staging, p->rows, stride);
    return SD_OK;
}

static int convolve_piece(const job *j, piece p, const piece *next) {
    static const int64_t NOWHERE[AXES], ZERO;
    const sd_convolution *conv = j->conv;
    double bias[MAX_ROWS];
    if (conv->bias.data) sd_read_bias(conv, bias, p.channel, p.rows), p.bias = (const char *)bias;
    if (j->has_holes || !p.sweep.sources)
        sd_write_box(&p.sweep.target, &p.written, p.rows, p.bias ? (char *)bias : (char *)&ZERO,
                     conv->dtype, p.bias ? conv->item : 0, NOWHERE);
    int status = SD_OK;
    const int64_t rounds = p.sweep.sources ? sd_volume(j->phases.boxes) : 0;
    for (int64_t round = 0; round < rounds && !status; round++) {
        const sd_box first_taps = sd_box_number(&j->phases, round);
        sd_phases phases;
        sd_find_phases(&phases, conv, &p.sweep, &first_taps, &p.windows);
        status = convolve_phases(conv, &p, &phases, round + 1 == rounds ? next : NULL);
        p.sweep.fetches_source = p.sweep.fetches_target = false;
    }
    return status;
}

static piece find_piece(const job *j, int64_t number) {
    const int64_t boxes = sd_volume(j->grid.boxes);
    const int64_t row = number % j->row_blocks * j->rows, group = number / j->row_blocks / boxes;
    piece p = {.sweep = sd_sweep_from(&j->whole, group, row),
               .windows = sd_box_number(&j->grid, number / j->row_blocks % boxes),
               .channel = group * j->whole.targets + row,
               .rows = sd_min(j->rows, j->whole.targets - row)};
    p.written = p.windows;
    if (j->conv->gives == SD_GIVES_IMAGE)
        for (int a = 0; a < AXES; a++) {
            const sd_conv_axis *axis = &j->conv->axis[a];
            p.written.first[a] *= axis->stride;
            p.written.count[a] =
                sd_min(p.windows.count[a] * axis->stride, axis->pixels - p.written.first[a]);
        }
    return p;
}

static int run_pieces(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    piece next = find_piece(j, begin);
    int status = SD_OK;
    for (int64_t number = begin; number < end && !status; number++) {
        const piece p = next;
        const bool is_last = number + 1 == j->count;
        if (!is_last) next = find_piece(j, number + 1);
        status = convolve_piece(j, p, is_last ? NULL : &next);
    }
    return status;
}

/* Cuts the work to fit the cache, and then further until the threads have equal shares. */
static void cut_into_pieces(job *j, const int64_t windows[AXES], int64_t taps, int64_t threads) {
    const int64_t targets = j->whole.targets, phases = sd_volume(j->phases.size);
    const int64_t staged = sd_min(j->whole.sources * taps, CHAIN);
    j->rows = sd_even_piece(targets, MAX_ROWS / phases / MAX_HEIGHT * MAX_HEIGHT, MAX_HEIGHT);
    int64_t pixels = sd_min(MAX_PIXELS, PIECE_BYTES / j->conv->item / (phases * j->rows + staged));
    for (;;) {
        j->grid = sd_cut_into_boxes(windows, pixels, pixels > 2 * MIN_PIXELS ? 48 : 16);
        j->row_blocks = sd_ceil_div(targets, j->rows);
        j->count = j->conv->groups * sd_volume(j->grid.boxes) * j->row_blocks;
        if (sd_is_balanced(j->count, threads)) return;
        pixels = sd_min(pixels, sd_volume(j->grid.size));
        const bool has_rows = j->rows > 2 * MAX_HEIGHT;
        if (pixels > (has_rows ? sd_max(2 * j->rows, MIN_PIXELS) : MIN_PIXELS / 2))
            pixels -= pixels / 8;
        else if (has_rows)
            j->rows = sd_min(j->rows - MAX_HEIGHT,
                             sd_round_up(sd_ceil_div(targets, j->row_blocks + 1), MAX_HEIGHT));
        else return;
    }
}

int sd_convolve_directly(const sd_convolution *conv) {
    const bool is_transposed = conv->gives == SD_GIVES_IMAGE;
    job j = {.conv = conv, .whole = sd_sweep_of(conv), .phases = sd_cut_phases(conv)};
    int64_t windows[AXES], taps = 1;
    for (int a = 0; a < AXES; a++) {
        const sd_conv_axis axis = conv->axis[a];
        windows[a] = is_transposed ? sd_ceil_div(axis.pixels, axis.stride) : axis.features;
        taps *= axis.taps;
        j.has_holes |= is_transposed && j.phases.whole[a] < axis.stride;
    }
    const int64_t threads = sd_threads_for(j.whole.work);
    cut_into_pieces(&j, windows, taps, threads);
    return sd_share_out(j.count, threads, run_pieces, &j);
}
