/* The products of winograd.h. Threads share nothing: each spreads what its piece needs, a block
 * of channels at a time, and uses it while it is in L2. The spread weight, four times the size of
 * the weight, so never exists as a whole. */
#include "kernels/conv/winograd.h"

#include "kernels/conv/sweep.h"
#include "runtime/buffers.h"

/* These fix the order of arithmetic. */
enum {
    CHAIN = 32, /* the channels that are spread at a time */
    PANEL_BYTES = 4 * BUNDLE,

    MIN_CHANNELS = 16,
    /* Cycles per bundle, of a tile or of a kernel, against half a cycle per multiply-add. */
    PIXEL_CYCLES = 240,
    FEATURE_CYCLES = 200,
    WEIGHT_CYCLES = 200,
};

enum {
    SUM_BYTES = 512 << 10,
    MAX_TARGETS = 512,
};

typedef struct {
    sd_fetch_queue queue;
    sd_step steps[MAX_SPREAD];
    int32_t rows[MAX_SPREAD + MAX_HEIGHT];
} tables;

typedef struct {
    const sd_convolution *conv;
    sd_sweep sweep;
    sd_conv_axis axis[AXES]; /* from the source to the target */
    sd_grid grid;
    int64_t chain, targets, target_blocks, count;
} job;

typedef struct {
    sd_sweep sweep; /* from the piece's first channels on */
    sd_box tiles, windows;
    int64_t channel, targets;
} piece;

bool sd_suits_winograd(const sd_convolution *conv) {
    for (int a = HEIGHT; a <= WIDTH; a += WIDTH - HEIGHT) {
        const sd_conv_axis *axis = &conv->axis[a];
        if (axis->taps != 3 || axis->stride != 1 || axis->dilation != 1) return false;
        /* A sum of no terms must not get its neighbours' rounding errors. */
        const int64_t after = axis->features + 2 - axis->pixels - axis->before;
        if (axis->before > 2 || after > 2 || after < 0) return false;
    }
    const sd_conv_axis *depth = &conv->axis[DEPTH];
    if (depth->pixels != 1 || depth->features != 1 || depth->taps != 1 || depth->before ||
        sd_min(conv->channels, conv->filters) < MIN_CHANNELS)
        return false;

    const double height = (double)conv->axis[HEIGHT].features,
                 width = (double)conv->axis[WIDTH].features;
    const double batch = (double)conv->axis[BATCH].features, lanes = BUNDLE / conv->item;
    const double tiles = batch * (double)sd_ceil_div((int64_t)height, TILE) *
                         (double)sd_ceil_div((int64_t)width, TILE);
    const double channels = (double)conv->channels, filters = (double)conv->filters;
    const double bundles = (double)sd_ceil_div(conv->filters * conv->item, BUNDLE);
    const double spread = (double)sd_ceil_div(conv->channels * conv->item, BUNDLE) *
                          (double)sd_ceil_div(conv->filters * conv->item, PANEL_BYTES);
    const double cycles = tiles * (0.6 * POINTS * channels * bundles + PIXEL_CYCLES * spread +
                                   FEATURE_CYCLES * bundles) +
                          (1 + tiles / MAX_SPREAD) * WEIGHT_CYCLES * channels * bundles;
    return cycles < 0.5 * 9 * batch * height * width * channels * filters / lanes;
}

/* Room for `rows` rows of `bytes` at each point. Its `data` is an offset in scratch, so far. */
static sd_spectra reserve_points(int64_t *total, int64_t rows, int64_t bytes) {
    const int64_t next = sd_round_up(bytes, BUNDLE), point = sd_odd_lines(rows * next);
    return (sd_spectra){(char *)sd_reserve(total, POINTS * point), point, next};
}

static sd_spectra placed(sd_spectra points, char *scratch) {
    points.data = scratch + (intptr_t)points.data;
    return points;
}

/* One product for each point, whose first is `product`. */
static void multiply_points(const sd_convolution *conv, sd_stepped_product product,
                            const sd_spectra *a, const sd_spectra *b, const sd_spectra *c,
                            int64_t shares) {
    for (int64_t left = POINTS; left; left--) {
        sd_multiply_by_steps(conv->kernels, &product, WIDE_PANEL, (shares - 1) * POINTS + left);
        product.a += a->point, product.b += b->point, product.c += c->point;
    }
}

/* Spreads the kernels of `sources` by up to a bundle of `targets`. */
static void spread_weights(const sd_convolution *conv, const sd_spectra *to, sd_conv_tensor weight,
                           int64_t sources, int64_t targets, char *scratch) {
    const int item = sd_item_size(weight.dtype);
    const bool is_flipped = conv->gives == SD_GIVES_IMAGE;
    const bool has_dense_taps = weight.along[WIDTH] == item && weight.along[HEIGHT] == 3 * item;
    const bool is_plain = has_dense_taps && weight.dtype == conv->dtype;
    if (targets * conv->item < BUNDLE) memset(scratch, 0, (size_t)(sources * 9 * BUNDLE));
    if (is_plain && weight.channel == 9 * item) {
        conv->kernels->turn(scratch, BUNDLE, weight.data, weight.filter, targets, 9 * sources,
                            true);
    } else if (is_plain) {
        for (int64_t s = 0; s < sources; s++)
            conv->kernels->turn(scratch + s * 9 * BUNDLE, BUNDLE, weight.data + s * weight.channel,
                                weight.filter, targets, 9, true);
    } else if (has_dense_taps && weight.channel == 9 * item) {
        sd_convert_block((sd_block){scratch, BUNDLE, conv->item}, conv->dtype,
                         (sd_block){weight.data, item, weight.filter}, weight.dtype, 9 * sources,
                         targets);
    } else {
        for (int t = 0; t < 9; t++) {
            char *tap = weight.data + t / 3 * weight.along[HEIGHT] + t % 3 * weight.along[WIDTH];
            sd_convert_block((sd_block){scratch + t * BUNDLE, 9 * BUNDLE, conv->item}, conv->dtype,
                             (sd_block){tap, weight.channel, weight.filter}, weight.dtype, sources,
                             targets);
        }
    }
    const sd_spectra taps = {scratch + is_flipped * 8 * BUNDLE, is_flipped ? -BUNDLE : BUNDLE,
                             9 * BUNDLE};
    sd_winograd_for(conv)->spread_weights(to, &taps, sources);
}

static piece find_piece(const job *j, int64_t number) {
    const int64_t boxes = sd_volume(j->grid.boxes), first = number % j->target_blocks * j->targets;
    const int64_t group = number / j->target_blocks / boxes;
    piece p = {.sweep = sd_sweep_from(&j->sweep, group, first),
               .tiles = sd_box_number(&j->grid, number / j->target_blocks % boxes),
               .channel = group * j->sweep.targets + first,
               .targets = sd_min(j->targets, j->sweep.targets - first)};
    p.windows = sd_windows_of_tiles(j->axis, &p.tiles);
    return p;
}

static int convolve_piece(const job *j, const piece *p, const piece *next) {
    const sd_convolution *conv = j->conv;
    const sd_sweep *s = &p->sweep;
    const int64_t item = conv->item, lanes = BUNDLE / item, panel = PANEL_BYTES / item;
    const int64_t tiles = sd_volume(p->tiles.count), chain = j->chain;
    const int64_t panels = sd_ceil_div(p->targets, panel), wide = sd_min(p->targets, panel);
    int64_t bytes = 0;
    sd_reserve(&bytes, sizeof(tables));
    const int64_t strip = sd_reserve(&bytes, sd_max(sd_strip_bytes(&j->grid), chain * 9 * BUNDLE));
    sd_spectra pixels = reserve_points(&bytes, tiles, chain * item),
               weights = reserve_points(&bytes, chain, wide * item),
               sums = reserve_points(&bytes, tiles, wide * item);
    sd_reserve(&bytes, (panels - 1) * POINTS * sums.point);
    char *scratch = sd_scratch((size_t)bytes);
    if (!scratch) return SD_NO_MEMORY;
    pixels = placed(pixels, scratch), weights = placed(weights, scratch),
    sums = placed(sums, scratch);
    tables *t = (tables *)scratch;
    for (int64_t c = 0; c < chain; c++)
        t->steps[c] = (sd_step){(int32_t)(c * item), (int32_t)(c * weights.next)};
    for (int64_t i = 0; i < tiles; i++) t->rows[i] = (int32_t)(i * pixels.next);
    sd_end_rows(t->rows, tiles);

    for (int64_t c = 0; c < s->sources; c += chain) {
        const int64_t sources = sd_min(chain, s->sources - c), after = s->sources - c - sources;
        const sd_conv_tensor source = sd_from_channel(s->source, c);
        sd_spread_box(conv, j->axis, pixels, &source, true, sources, &p->tiles, scratch + strip);
        sd_clear_queue(&t->queue);
        if (!after && s->fetches_target)
            sd_queue_pixels(&t->queue, &s->target, p->targets, NULL, &p->windows);
        if (after)
            sd_queue_sweep(&t->queue, s, j->axis, &p->windows, p->targets, c + chain,
                           sd_min(chain, after));
        else if (next)
            sd_queue_sweep(&t->queue, &next->sweep, j->axis, &next->windows, next->targets, 0,
                           chain);
        for (int64_t i = 0; i < panels; i++) {
            const int64_t cols = sd_round_up(sd_min(panel, p->targets - i * panel), lanes);
            for (int64_t k = 0; k < cols; k += lanes) {
                sd_conv_tensor weight = sd_from_channel(s->weight, c);
                weight.data += (i * panel + k) * weight.filter;
                const sd_spectra to = {weights.data + k * item, weights.point, weights.next};
                spread_weights(conv, &to, weight, sources,
                               sd_min(lanes, p->targets - i * panel - k), scratch + strip);
            }
            const sd_stepped_product product = {
                .a = pixels.data,
                .b = weights.data,
                .c = sums.data + i * POINTS * sums.point,
                .rows = t->rows,
                .steps = t->steps,
                .height = tiles,
                .cols = cols,
                .depth = sources,
                .c_stride = sums.next,
                .adds = c > 0,
                .queue = &t->queue,
            };
            multiply_points(conv, product, &pixels, &weights, &sums, panels - i);
        }
    }
    for (int64_t k = 0; k < p->targets; k += panel, sums.data += POINTS * sums.point) {
        const int64_t targets = sd_min(panel, p->targets - k);
        char bias[PANEL_BYTES] = {0};
        if (conv->bias.data) sd_read_bias(conv, bias, p->channel + k, targets);
        const sd_conv_tensor target = sd_from_channel(s->target, k);
        if (!sd_collect_box(conv, j->axis, &target, sums, targets, bias, &p->tiles,
                            scratch + strip))
            return SD_BAD_VALUE;
    }
    return SD_OK;
}

static int run_pieces(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    int status = SD_OK;
    for (int64_t number = begin; number < end && !status; number++) {
        const piece p = find_piece(j, number), next = find_piece(j, (number + 1) % j->count);
        status = convolve_piece(j, &p, number + 1 < j->count ? &next : NULL);
    }
    return status;
}

int sd_convolve_by_winograd(const sd_convolution *conv) {
    job j = {.conv = conv, .sweep = sd_sweep_of(conv)};
    memcpy(j.axis, conv->axis, sizeof j.axis);
    if (conv->gives == SD_GIVES_IMAGE)
        for (int a = HEIGHT; a <= WIDTH; a += WIDTH - HEIGHT) {
            const sd_conv_axis axis = conv->axis[a];
            j.axis[a] = (sd_conv_axis){axis.features, axis.pixels, 3, 1, 1, 2 - axis.before};
        }
    const int64_t lanes = BUNDLE / conv->item, panel = PANEL_BYTES / conv->item;
    const int64_t threads = sd_threads_for(j.sweep.work / 2), all = j.sweep.targets;
    j.chain = sd_even_piece(j.sweep.sources, CHAIN, lanes);
    int64_t most_tiles = MAX_SPREAD, most_targets = MAX_TARGETS;
    for (;;) {
        j.grid = sd_tile_grid(j.axis, most_tiles);
        const int64_t tiles = sd_volume(j.grid.size);
        const int64_t fitting = sd_max(1, SUM_BYTES / (POINTS * PANEL_BYTES * tiles)) * panel;
        const int64_t most = sd_min(most_targets, fitting);
        j.targets = sd_even_piece(all, most, most >= panel ? panel : lanes);
        j.target_blocks = sd_ceil_div(all, j.targets);
        j.count = conv->groups * sd_volume(j.grid.boxes) * j.target_blocks;
        if (sd_is_balanced(j.count, threads)) break;
        if (j.targets > panel && j.targets > tiles) most_targets = (j.targets - 1) / panel * panel;
        else if (tiles > 2 * MAX_HEIGHT) most_tiles = tiles - 1;
        else if (j.targets > 2 * lanes) most_targets = 2 * lanes;
        else break;
    }
    return sd_share_out(j.count, threads, run_pieces, &j);
}

typedef struct {
    int64_t strip, bytes;
    sd_spectra pixels, features, sums;
} run_layout;

static run_layout lay_out_run(const sd_weight_run *run) {
    const int64_t item = run->conv->item, tiles = sd_volume(run->grid->size);
    run_layout at = {0};
    sd_reserve(&at.bytes, sizeof(tables));
    at.strip = sd_reserve(&at.bytes, sd_strip_bytes(run->grid));
    at.pixels = reserve_points(&at.bytes, tiles, run->channels * item);
    at.features = reserve_points(&at.bytes, tiles, run->filters * item);
    at.sums = reserve_points(&at.bytes, run->channels, run->filters * item);
    return at;
}

int64_t sd_tiled_run_bytes(const sd_weight_run *run) { return lay_out_run(run).bytes; }

int sd_sum_tiled_run(const sd_weight_run *run, char *scratch) {
    const sd_convolution *conv = run->conv;
    const run_layout at = lay_out_run(run);
    const sd_spectra pixels = placed(at.pixels, scratch), features = placed(at.features, scratch),
                     sums = placed(at.sums, scratch);
    tables *t = (tables *)scratch;
    for (int64_t i = 0; i < sd_volume(run->grid->size); i++)
        t->steps[i] = (sd_step){(int32_t)(i * pixels.next), (int32_t)(i * features.next)};
    for (int64_t c = 0; c < run->channels; c++) t->rows[c] = (int32_t)(c * conv->item);
    sd_end_rows(t->rows, run->channels);

    for (int64_t number = run->first; number < run->first + run->count; number++) {
        const sd_box tiles = sd_box_number(run->grid, number);
        char *strip = scratch + at.strip;
        sd_spread_box(conv, conv->axis, pixels, &run->image, true, run->channels, &tiles, strip);
        sd_spread_box(conv, conv->axis, features, &run->features, false, run->filters, &tiles,
                      strip);
        sd_clear_queue(&t->queue);
        if (run->fetches && number + 1 < sd_volume(run->grid->boxes)) {
            const sd_box next = sd_box_number(run->grid, number + 1);
            const sd_box windows = sd_windows_of_tiles(conv->axis, &next);
            sd_queue_pixels(&t->queue, &run->image, run->channels, conv->axis, &windows);
            sd_queue_pixels(&t->queue, &run->features, run->filters, NULL, &windows);
        }
        const sd_stepped_product product = {
            .a = pixels.data,
            .b = features.data,
            .c = sums.data,
            .rows = t->rows,
            .steps = t->steps,
            .height = run->channels,
            .cols = sums.next / conv->item,
            .depth = sd_volume(tiles.count),
            .c_stride = sums.next,
            .adds = number > run->first,
            .queue = &t->queue,
        };
        multiply_points(conv, product, &pixels, &features, &sums, 1);
    }
    for (int64_t bundle = 0; bundle < sums.next; bundle += BUNDLE) {
        const sd_spectra taps = {run->sums + bundle, run->stride, 9 * run->stride},
                         points = {sums.data + bundle, sums.point, sums.next};
        if (!sd_winograd_for(conv)->collect_weights(&taps, &points, run->channels))
            return SD_BAD_VALUE;
    }
    return SD_OK;
}
