/* The features from the image, or the image from the features, as plain sums.
 *
 * Tiles broadcast weights from where they lie against vectors of staged pixels, so the weight is
 * never repacked and the result comes out in its own layout. A 1x1 convolution has one long row per
 * channel, and is then a matrix product.
 *
 * The image is made a phase at a time: the pixels that are a stride apart take the same taps, and
 * are an ordinary convolution of the features with those. No zeros are ever inserted. */
#include "kernels/conv/sweep.h"
#include "runtime/buffers.h"

enum {
    CHAIN = 128, /* the steps of a tile; this fixes the order of arithmetic */
    MAX_STEPS = MAX_TAPS,
    MAX_ROWS = 256,
    PIECE_BYTES = 384 << 10, /* staged pixels and sums, which stay in L2 */
    MAX_PIXELS = 3072,
    PIXEL_UNIT = 48,
};

typedef struct {
    const sd_convolution *conv;
    sd_sweep whole;
    int64_t phases[AXES], period[AXES];
    bool has_holes; /* pixels of the image that no tap reaches */

    sd_grid grid; /* of the windows of a phase */
    int64_t rows, row_blocks, count;
} job;

/* What one item computes. The tensors of `sweep` start at its channels. */
typedef struct {
    sd_sweep sweep;
    sd_box windows;
    int64_t rows;
    const char *bias;
} piece;

typedef struct {
    sd_fetch_queue queue;
    sd_step steps[MAX_STEPS];
    int32_t rows[MAX_ROWS];
} tables;

/* Narrows a piece of the image to the pixels that tap `tap` and those a period on reach. */
static bool select_phase(const job *j, piece *p, const int64_t tap[AXES]) {
    for (int a = 0; a < AXES; a++) {
        const sd_conv_axis axis = j->conv->axis[a];
        const int64_t taps = sd_ceil_div(axis.taps - tap[a], j->period[a]);
        const int64_t last = tap[a] + (taps - 1) * j->period[a];
        const int64_t reach = last * axis.dilation - axis.before;
        const int64_t phase = (reach % axis.stride + axis.stride) % axis.stride;
        const int64_t count =
            axis.pixels > phase ? sd_ceil_div(axis.pixels - phase, axis.stride) : 0;
        p->sweep.axis[a] = (sd_conv_axis){axis.features,
                                          count,
                                          taps,
                                          1,
                                          axis.dilation / (axis.stride / j->period[a]),
                                          (reach - phase) / axis.stride};
        p->sweep.weight.data += last * p->sweep.weight.along[a];
        p->sweep.weight.along[a] *= -j->period[a];
        p->sweep.target.data += phase * p->sweep.target.along[a];
        p->sweep.target.along[a] *= axis.stride;
        p->windows.count[a] = sd_min(p->windows.count[a], count - p->windows.first[a]);
        if (p->windows.count[a] <= 0) return false;
    }
    return true;
}

static bool is_in_reach(const sd_convolution *conv, const sd_conv_tensor *weight, int64_t rows,
                        int64_t channels, const int64_t taps[AXES]) {
    int64_t reach = (rows - 1) * sd_abs(weight->filter) + (channels - 1) * sd_abs(weight->channel);
    for (int a = 0; a < AXES; a++) reach += (taps[a] - 1) * sd_abs(weight->along[a]);
    return weight->dtype == conv->dtype && reach <= INT32_MAX;
}

static void fill_tables(tables *t, const sd_staging *staging, const sd_conv_tensor *weight,
                        int64_t rows, int64_t channels, const int64_t taps[AXES]) {
    int32_t offsets[MAX_TAPS];
    sd_tap_offsets(staging, taps, offsets);
    int64_t at[AXES] = {0}, count = 0;
    do t->steps[count] = (sd_step){(int32_t)sd_offset_of(at, weight->along), offsets[count]};
    while (count++, sd_advance(at, taps, AXES));
    for (int64_t c = 1; c < channels; c++)
        for (int64_t i = 0; i < count; i++)
            t->steps[c * count + i] =
                (sd_step){t->steps[i].a + (int32_t)(c * weight->channel),
                          t->steps[i].b + (int32_t)(c * staging->channel_pitch)};
    for (int64_t r = 0; r < rows; r++) t->rows[r] = (int32_t)(r * weight->filter);
}

/* Whether the target has the pixels of a box just as far apart as the tiles do. */
static bool lies_as_staged(const sd_staging *staging, const sd_conv_tensor *target) {
    for (int a = 0; a < AXES; a++)
        if (staging->windows.count[a] > 1 && target->along[a] != staging->pitch[a]) return false;
    return target->dtype == staging->conv->dtype &&
           staging->span == sd_volume(staging->windows.count);
}

/* Writes a box of `rows` channels from elements that are `pitch` apart. */
static void write_box(const sd_conv_tensor *target, const sd_box *box, int64_t rows, char *from,
                      int dtype, int64_t row_stride, const int64_t pitch[AXES]) {
    char *corner = target->data + sd_offset_of(box->first, target->along);
    int64_t at[AXES] = {0};
    do {
        const sd_block to = {corner + sd_offset_of(at, target->along), target->channel,
                             target->along[WIDTH]};
        const sd_block sums = {from + sd_offset_of(at, pitch), row_stride, pitch[WIDTH]};
        sd_convert_block(to, target->dtype, sums, dtype, rows, box->count[WIDTH]);
    } while (sd_advance(at, box->count, WIDTH));
}

/* `next` is the piece to fetch for, if any. */
static int convolve_piece(const job *j, const piece *p, const piece *next) {
    const sd_convolution *conv = j->conv;
    const sd_sweep *s = &p->sweep;
    int64_t all_taps[AXES];
    for (int a = 0; a < AXES; a++) all_taps[a] = s->axis[a].taps;
    const sd_grid tap_grid = sd_cut_into_boxes(all_taps, MAX_TAPS, 1);
    const int64_t most_taps = sd_volume(tap_grid.size);
    const int64_t block =
        sd_even_piece(j->whole.sources, sd_max(1, (CHAIN + CHAIN / 4) / most_taps), 1);
    const sd_staging staging =
        sd_plan_staging(conv, s->axis, &p->windows, tap_grid.size, (p->rows + 1) / 2);
    const bool is_in_place = lies_as_staged(&staging, &s->target);
    const bool copies_weights = !is_in_reach(conv, &s->weight, p->rows, block, tap_grid.size);
    const int64_t sum_stride = sd_odd_lines(staging.span * conv->item);

    int64_t bytes = 0;
    sd_reserve(&bytes, sizeof(tables));
    const int64_t staged = sd_reserve(&bytes, block * staging.channel_pitch),
                  sums = sd_reserve(&bytes, is_in_place ? 0 : p->rows * sum_stride),
                  weights = sd_reserve(&bytes, copies_weights * p->rows * MAX_STEPS * conv->item);
    char *scratch = sd_scratch((size_t)bytes);
    if (!scratch) return SD_NO_MEMORY;
    tables *t = (tables *)scratch;
    sd_stepped_product product = {
        .b = scratch + staged,
        .c = is_in_place ? s->target.data + sd_offset_of(p->windows.first, s->target.along)
                         : scratch + sums,
        .c_stride = is_in_place ? s->target.channel : sum_stride,
        .rows = t->rows,
        .steps = t->steps,
        .height = p->rows,
        .cols = is_in_place ? staging.span : sd_round_up(staging.span, VEC_BYTES / conv->item),
        .bias = p->bias,
        .queue = &t->queue,
    };
    for (int64_t number = 0; number < sd_volume(tap_grid.boxes); number++) {
        const sd_box taps = sd_box_number(&tap_grid, number);
        for (int64_t c = 0; c < j->whole.sources; c += block) {
            const int64_t channels = sd_min(block, j->whole.sources - c),
                          after = j->whole.sources - c - channels;
            const sd_conv_tensor source = sd_from_channel(s->source, c);
            sd_stage(&staging, scratch + staged, &source, channels, &taps, c > 0);
            sd_conv_tensor weight = sd_from_channel(s->weight, c);
            weight.data += sd_offset_of(taps.first, weight.along);
            if (copies_weights)
                weight =
                    sd_copy_weights(conv, scratch + weights, weight, p->rows, channels, taps.count);
            if (!c || copies_weights)
                fill_tables(t, &staging, &weight, p->rows, channels, taps.count);

            sd_clear_queue(&t->queue);
            if (after)
                sd_queue_sweep(&t->queue, s, &p->windows, p->rows, c + block, sd_min(block, after));
            else if (next)
                sd_queue_sweep(&t->queue, &next->sweep, &next->windows, next->rows, 0, block);
            if (!after && s->fetches_target) {
                const piece *written = is_in_place ? next : p;
                if (written)
                    sd_queue_pixels(&t->queue, &written->sweep.target, written->rows, NULL,
                                    &written->windows);
            }
            product.a = weight.data;
            product.depth = channels * sd_volume(taps.count);
            sd_multiply_by_steps(conv->kernels, &product, NARROW_PANEL, 1);
            product.adds = true;
        }
    }
    if (!is_in_place)
        write_box(&s->target, &p->windows, p->rows, product.c, conv->dtype, sum_stride,
                  staging.pitch);
    return SD_OK;
}

/* Gives all pixels of a piece, of every phase, the bias or zero. */
static void fill_piece(const job *j, const piece *p) {
    static const int64_t NOWHERE[AXES], ZERO;
    sd_box box = p->windows;
    if (j->conv->gives == SD_GIVES_IMAGE)
        for (int a = 0; a < AXES; a++) {
            const sd_conv_axis *axis = &j->conv->axis[a];
            box.first[a] *= axis->stride;
            box.count[a] = sd_min(box.count[a] * axis->stride, axis->pixels - box.first[a]);
        }
    write_box(&p->sweep.target, &box, p->rows, (char *)(p->bias ? p->bias : (const char *)&ZERO),
              j->conv->dtype, p->bias ? j->conv->item : 0, NOWHERE);
}

/* Gives the number of the piece's first target channel. */
static int64_t find_piece(const job *j, int64_t number, piece *p) {
    const int64_t boxes = sd_volume(j->grid.boxes);
    const int64_t row = number % j->row_blocks * j->rows, group = number / j->row_blocks / boxes;
    *p = (piece){sd_sweep_from(&j->whole, group, row),
                 sd_box_number(&j->grid, number / j->row_blocks % boxes),
                 sd_min(j->rows, j->whole.targets - row), NULL};
    return group * j->whole.targets + row;
}

static int run_pieces(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    const sd_convolution *conv = j->conv;
    double bias[MAX_ROWS];
    int status = SD_OK;
    for (int64_t number = begin; number < end && !status; number++) {
        piece p, next;
        const int64_t channel = find_piece(j, number, &p);
        if (conv->bias.data) {
            sd_read_bias(conv, bias, channel, p.rows);
            p.bias = (const char *)bias;
        }
        if (j->has_holes || !j->whole.sources) fill_piece(j, &p);
        if (!j->whole.sources) continue;
        if (conv->gives == SD_GIVES_FEATURES) {
            const bool is_last = number + 1 == j->count;
            if (!is_last) find_piece(j, number + 1, &next);
            status = convolve_piece(j, &p, is_last ? NULL : &next);
            continue;
        }
        int64_t tap[AXES] = {0};
        do {
            piece phase = p;
            if (select_phase(j, &phase, tap)) status = convolve_piece(j, &phase, NULL);
        } while (!status && sd_advance(tap, j->phases, AXES));
    }
    return status;
}

/* Cuts the work to fit the cache, and then further until the threads have equal shares. */
static int64_t cut_into_pieces(job *j, const int64_t windows[AXES], int64_t taps, int64_t threads) {
    const int64_t staged = sd_min(j->whole.sources * taps, CHAIN);
    j->rows = sd_even_piece(j->whole.targets, MAX_ROWS, MAX_HEIGHT);
    int64_t pixels = sd_min(MAX_PIXELS, PIECE_BYTES / j->conv->item / (j->rows + staged));
    for (;;) {
        j->grid = sd_cut_into_boxes(windows, pixels, PIXEL_UNIT);
        j->row_blocks = sd_ceil_div(j->whole.targets, j->rows);
        const int64_t count = j->conv->groups * sd_volume(j->grid.boxes) * j->row_blocks;
        if (sd_is_balanced(count, threads)) return count;
        pixels = sd_min(pixels, sd_volume(j->grid.size));
        if (pixels > sd_max(2 * j->rows, 2 * PIXEL_UNIT)) pixels -= sd_max(1, pixels / 8);
        else if (j->rows > 2 * MAX_HEIGHT)
            j->rows =
                sd_min(j->rows - MAX_HEIGHT,
                       sd_round_up(sd_ceil_div(j->whole.targets, j->row_blocks + 1), MAX_HEIGHT));
        else return count;
    }
}

int sd_convolve_directly(const sd_convolution *conv) {
    const bool is_transposed = conv->gives == SD_GIVES_IMAGE;
    job j = {.conv = conv, .whole = sd_sweep_of(conv)};
    int64_t windows[AXES], taps = 1;
    for (int a = 0; a < AXES; a++) {
        const sd_conv_axis axis = conv->axis[a];
        windows[a] = is_transposed ? sd_ceil_div(axis.pixels, axis.stride) : axis.features;
        taps *= axis.taps;
        if (!is_transposed) continue;
        j.period[a] = axis.stride / sd_gcd(axis.dilation, axis.stride);
        j.phases[a] = sd_min(j.period[a], axis.taps);
        j.has_holes |= j.phases[a] < axis.stride;
    }
    const int64_t threads = sd_threads_for(j.whole.work);
    j.count = cut_into_pieces(&j, windows, taps, threads);
    return sd_share_out(j.count, threads, run_pieces, &j);
}
