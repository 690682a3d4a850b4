/* The weight from the image and the features, as plain sums.
 *
 * Tiles broadcast staged pixels, a row for each tap of each channel, against vectors of transposed
 * features, and step through the windows. Filters that would not fill a vector take dot products
 * along the windows instead. A small weight has too few tiles to go round, so its
 * windows are cut into parts, which are added up at the end. */
#include "kernels/conv/winograd.h"
#include "kernels/gemm/product.h"
#include "runtime/buffers.h"

/* These fix the order of arithmetic. */
enum {
    CHAIN = 128,       /* the steps of a tile */
    BOX_WINDOWS = 512, /* that are staged at a time */
    BOX_TILES = 49,    /* the same for Winograd's method */
    DOT_WINDOWS = 1024,
    DOT_FILTER_BYTES = 32,
    RUN_BOXES = 16, /* that are summed on their own, to keep long sums accurate */
    MAX_PARTS = 32,
    PART_WORK = 400 << 10,
    PARTIAL_BYTES = 2 << 20,
};

enum {
    MAX_ROWS = 576,
    SPREAD_CHANNELS = 48,
    DOT_CHANNELS = 4,
    MAX_FILTER_BYTES = 512,
};

_Static_assert((int)BOX_TILES <= MAX_SPREAD && (int)SPREAD_CHANNELS <= MAX_SPREAD,
               "see winograd.h");

typedef struct {
    const sd_convolution *conv;
    sd_grid grid, tap_grid;
    int64_t parts;
    int64_t channels, filters; /* of a block */
    int64_t channel_blocks, filter_blocks;
    int64_t stride, block_bytes; /* of a block's sums, which have a row of filters for each tap */
    char *partial;               /* the sums of each part of each block */
    int64_t blocks;
    bool by_winograd, by_dots, fetches, fetches_weight;
} job;

typedef struct {
    sd_conv_tensor image, features, weight; /* from the block's first channels on */
    sd_box taps;
    int64_t channels, filters;
} block;

typedef struct {
    sd_fetch_queue queue;
    sd_step steps[BOX_WINDOWS];
    int32_t rows[MAX_ROWS + MAX_HEIGHT];
} tables;

static block find_block(const job *j, int64_t number) {
    const sd_convolution *conv = j->conv;
    const int64_t filter = number % j->filter_blocks * j->filters;
    number /= j->filter_blocks;
    const int64_t channel = number % j->channel_blocks * j->channels;
    number /= j->channel_blocks;
    const int64_t group = number % conv->groups;
    block b = {sd_from_channel(conv->image, group * conv->channels + channel),
               sd_from_channel(conv->features, group * conv->filters + filter),
               sd_from_channel(conv->weight, channel),
               sd_box_number(&j->tap_grid, number / conv->groups),
               sd_min(j->channels, conv->channels - channel),
               sd_min(j->filters, conv->filters - filter)};
    b.weight.data += (group * conv->filters + filter) * b.weight.filter +
                     sd_offset_of(b.taps.first, b.weight.along);
    return b;
}

/* Gives each window a row of filters, and a step that leads to it and to its staged pixels. */
static void turn_features(const job *j, const block *b, const sd_staging *staging, char *to,
                          sd_step *steps) {
    const sd_convolution *conv = j->conv;
    const sd_conv_tensor *from = &b->features;
    const sd_box *box = &staging->windows;
    const int64_t *count = box->count;
    const int64_t lines =
        from->along[HEIGHT] == count[WIDTH] * from->along[WIDTH] ? count[HEIGHT] : 1;
    const bool is_plain =
        from->dtype == conv->dtype && from->along[WIDTH] == conv->item && lines * count[WIDTH] >= 4;
    if (!is_plain && b->filters * conv->item % SD_CACHE_LINE)
        memset(to, 0, (size_t)(sd_volume(count) * j->stride));
    char *corner = from->data + sd_offset_of(box->first, from->along);
    int64_t at[AXES] = {0}, done = 0;
    for (at[BATCH] = 0; at[BATCH] < count[BATCH]; at[BATCH]++)
        for (at[DEPTH] = 0; at[DEPTH] < count[DEPTH]; at[DEPTH]++)
            for (at[HEIGHT] = 0; at[HEIGHT] < count[HEIGHT]; at[HEIGHT]++) {
                const sd_block source = {corner + sd_offset_of(at, from->along), from->along[WIDTH],
                                         from->channel};
                const sd_block target = {to + done * j->stride, j->stride, conv->item};
                const int64_t windows = lines == 1 || !at[HEIGHT] ? lines * count[WIDTH] : 0;
                if (windows && is_plain)
                    conv->kernels->turn(target.data, j->stride, source.data, from->channel,
                                        b->filters, windows, true);
                else if (windows)
                    sd_convert_block(target, conv->dtype, source, from->dtype, windows, b->filters);
                const int64_t pixel = sd_offset_of(at, staging->pitch);
                for (int64_t i = 0; i < count[WIDTH]; i++, done++)
                    steps[done] =
                        (sd_step){(int32_t)(pixel + i * conv->item), (int32_t)(done * j->stride)};
            }
}

static void write_block(const job *j, const block *b, char *sums) {
    const sd_convolution *conv = j->conv;
    const sd_conv_tensor *to = &b->weight;
    const int64_t taps = sd_volume(b->taps.count), rows = b->channels * taps;
    if (sd_volume(j->tap_grid.boxes) == 1 && to->dtype == conv->dtype) {
        conv->kernels->turn(to->data, to->filter, sums, j->stride, rows, b->filters, false);
        return;
    }
    /* The weight is dense, and a box of taps is a run of them. */
    for (int64_t c = 0; c < b->channels; c++)
        sd_convert_block(
            (sd_block){to->data + c * to->channel, sd_item_size(to->dtype), to->filter}, to->dtype,
            (sd_block){sums + c * taps * j->stride, j->stride, conv->item}, conv->dtype, taps,
            b->filters);
}

/* Sums the windows of one box. `scratch` has room for any box. */
static void sum_box(const job *j, const block *b, int64_t number, char *scratch, char *sums,
                    bool adds) {
    const sd_convolution *conv = j->conv;
    const sd_box windows = sd_box_number(&j->grid, number);
    const sd_staging staging = sd_plan_staging(conv, conv->axis, &windows, b->taps.count, 0);
    const int64_t count = sd_volume(windows.count), taps = sd_volume(b->taps.count);
    tables *t = (tables *)scratch;
    char *turned = scratch + sd_round_up(sizeof(tables), SD_CACHE_LINE);
    char *staged = turned + count * j->stride;
    turn_features(j, b, &staging, turned, t->steps);
    sd_stage(&staging, staged, &b->image, b->channels, &b->taps, false);
    sd_tap_offsets(&staging, b->taps.count, t->rows);
    for (int64_t r = taps; r < b->channels * taps; r++)
        t->rows[r] = t->rows[r - taps] + (int32_t)staging.channel_pitch;
    sd_end_rows(t->rows, b->channels * taps);

    sd_clear_queue(&t->queue);
    if (j->fetches && number + 1 < sd_volume(j->grid.boxes)) {
        const sd_box next = sd_box_number(&j->grid, number + 1);
        sd_queue_pixels(&t->queue, &b->features, b->filters, NULL, &next);
        sd_queue_pixels(&t->queue, &b->image, b->channels, conv->axis, &next);
    }
    if (j->fetches_weight && number + 1 == sd_volume(j->grid.boxes))
        sd_queue_rows(&t->queue, b->weight.data, b->weight.filter, b->filters,
                      b->channels * b->weight.channel);
    sd_stepped_product product = {
        .a = staged,
        .b = turned,
        .c = sums,
        .c_stride = j->stride,
        .rows = t->rows,
        .height = b->channels * taps,
        .cols = sd_round_up(b->filters, VEC_BYTES / conv->item),
        .adds = adds,
        .queue = &t->queue,
    };
    const int64_t chain = sd_even_piece(count, CHAIN, 1);
    for (int64_t done = 0; done < count; done += chain, product.adds = true) {
        product.steps = t->steps + done;
        product.depth = sd_min(chain, count - done);
        sd_multiply_by_steps(conv->kernels, &product, WIDE_PANEL, sd_ceil_div(count - done, chain));
    }
}

/* The same with both operands staged, without gaps. */
static void sum_box_by_dots(const job *j, const block *b, int64_t number, char *scratch, char *sums,
                            bool adds) {
    static const sd_box ONE_TAP = {.count = {1, 1, 1, 1}};
    const sd_convolution *conv = j->conv;
    const sd_box windows = sd_box_number(&j->grid, number);
    sd_conv_axis same[AXES];
    for (int a = 0; a < AXES; a++)
        same[a] = (sd_conv_axis){conv->axis[a].features, conv->axis[a].features, 1, 1, 1, 0};
    const sd_staging features = sd_plan_staging(conv, same, &windows, ONE_TAP.count, NO_GAPS),
                     pixels = sd_plan_staging(conv, conv->axis, &windows, b->taps.count, NO_GAPS);
    char *staged = scratch + b->filters * features.channel_pitch;
    sd_stage(&features, scratch, &b->features, b->filters, &ONE_TAP, false);
    int32_t offsets[MAX_TAPS];
    sd_tap_offsets(&pixels, b->taps.count, offsets);
    const int64_t taps = sd_volume(b->taps.count);
    const sd_tile_family *family =
        conv->item == 8 ? SD_ISA(sd_tiles_float64) : SD_ISA(sd_tiles_float32);
    for (int64_t c = 0; c < b->channels; c += DOT_CHANNELS) {
        const int64_t channels = sd_min(DOT_CHANNELS, b->channels - c);
        const sd_conv_tensor image = sd_from_channel(b->image, c);
        sd_stage(&pixels, staged, &image, channels, &b->taps, c > 0);
        for (int64_t t = 0; t < taps; t++) {
            sd_tiles tiles = {
                .a = {staged + offsets[t], pixels.channel_pitch, conv->item},
                .b = {scratch, conv->item, features.channel_pitch},
                .c = {sums + (c * taps + t) * j->stride, taps * j->stride, conv->item},
                .depth = pixels.span,
                .adds = adds ? SD_ADDS_C : SD_ADDS_NOTHING};
            sd_cover_block(family + SD_DOT_TILES, &tiles, channels, b->filters, false);
        }
    }
}

/* At worst each tap has a plane of its own. */
static int64_t plain_run_bytes(const job *j) {
    const int64_t windows = sd_volume(j->grid.size);
    const int64_t plane_bytes = sd_round_up(windows * j->conv->item, SD_CACHE_LINE);
    const int64_t channel_bytes =
        sd_volume(j->tap_grid.size) * (plane_bytes + 2 * SD_CACHE_LINE) + 2 * SD_CACHE_LINE;
    return sd_round_up(sizeof(tables), SD_CACHE_LINE) + windows * j->stride +
           (j->by_dots ? sd_min(j->channels, DOT_CHANNELS) : j->channels) * channel_bytes;
}

static int sum_part(const job *j, int64_t number) {
    const block b = find_block(j, number % j->blocks);
    const int64_t part = number / j->blocks, boxes = sd_volume(j->grid.boxes);
    const int64_t first = boxes / j->parts * part + boxes % j->parts * part / j->parts;
    const int64_t end = boxes / j->parts * (part + 1) + boxes % j->parts * (part + 1) / j->parts;
    sd_weight_run run = {.conv = j->conv,
                         .image = b.image,
                         .features = b.features,
                         .channels = b.channels,
                         .filters = b.filters,
                         .grid = &j->grid,
                         .stride = j->stride,
                         .fetches = j->fetches};
    int64_t bytes = 0;
    sd_reserve(&bytes, j->by_winograd ? sd_tiled_run_bytes(&run) : plain_run_bytes(j));
    const int64_t own = sd_reserve(&bytes, j->block_bytes),
                  later = sd_reserve(&bytes, j->block_bytes);
    char *scratch = sd_scratch((size_t)bytes);
    if (!scratch) return SD_NO_MEMORY;
    char *sums = j->partial ? j->partial + number * j->block_bytes : scratch + own;
    if (first == end) memset(sums, 0, (size_t)j->block_bytes);
    for (run.first = first; run.first < end; run.first += RUN_BOXES) {
        run.count = sd_min(RUN_BOXES, end - run.first);
        run.sums = run.first == first ? sums : scratch + later;
        if (j->by_dots) memset(run.sums, 0, (size_t)j->block_bytes);
        if (!j->by_winograd)
            for (int64_t i = 0; i < run.count; i++)
                (j->by_dots ? sum_box_by_dots : sum_box)(j, &b, run.first + i, scratch, run.sums,
                                                         i);
        else if (sd_sum_tiled_run(&run, scratch)) return SD_BAD_VALUE;
        if (run.first > first) j->conv->kernels->add(sums, run.sums, j->block_bytes);
    }
    if (!j->partial) write_block(j, &b, sums);
    return SD_OK;
}

static int sum_parts(void *context, int64_t begin, int64_t end) {
    int status = SD_OK;
    for (int64_t number = begin; number < end && !status; number++)
        status = sum_part(context, number);
    return status;
}

static int join_parts(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (int64_t number = begin; number < end; number++) {
        char *sums = j->partial + number * j->block_bytes;
        for (int64_t part = 1; part < j->parts; part++)
            j->conv->kernels->add(sums, sums + part * j->blocks * j->block_bytes, j->block_bytes);
        const block b = find_block(j, number);
        write_block(j, &b, sums);
    }
    return SD_OK;
}

/* Cuts the weight to fit the cache, and then further until the threads have equal shares. */
static int64_t cut_into_blocks(job *j, int64_t threads) {
    const sd_convolution *conv = j->conv;
    const int64_t taps = sd_volume(j->tap_grid.size), panel = 4 * SD_CACHE_LINE / conv->item;
    j->channels = sd_even_piece(conv->channels, sd_min(MAX_ROWS / taps, 96), 2);
    j->channels = sd_min(j->channels, MAX_ROWS / taps);
    j->filters = sd_even_piece(conv->filters, MAX_FILTER_BYTES / conv->item, panel);
    if (j->by_winograd) {
        j->channels = sd_even_piece(conv->channels, SPREAD_CHANNELS, SD_CACHE_LINE / conv->item);
        j->filters = sd_min(conv->filters, panel);
    }
    for (;;) {
        j->channel_blocks = sd_ceil_div(conv->channels, j->channels);
        j->filter_blocks = sd_ceil_div(conv->filters, j->filters);
        const int64_t blocks =
            sd_volume(j->tap_grid.boxes) * conv->groups * j->channel_blocks * j->filter_blocks;
        const int64_t count = blocks * j->parts;
        if (sd_is_balanced(count, threads)) return blocks;
        if (j->filters > panel) j->filters = panel;
        else if (j->channels > 1 && j->channels * taps > 4 * MAX_HEIGHT)
            j->channels =
                sd_min(j->channels - 1, sd_ceil_div(conv->channels, j->channel_blocks + 1));
        else return blocks;
    }
}

int sd_correlate(const sd_convolution *conv, bool by_winograd) {
    int64_t windows[AXES], taps[AXES];
    for (int a = 0; a < AXES; a++)
        windows[a] = conv->axis[a].features, taps[a] = conv->axis[a].taps;
    const bool by_dots = conv->filters * conv->item <= DOT_FILTER_BYTES;
    job j = {.conv = conv,
             .by_winograd = by_winograd,
             .by_dots = by_dots,
             .grid = by_winograd
                         ? sd_tile_grid(conv->axis, BOX_TILES)
                         : sd_cut_into_boxes(windows, by_dots ? DOT_WINDOWS : BOX_WINDOWS, 1),
             .tap_grid = sd_cut_into_boxes(taps, MAX_TAPS, 1)};
    const int64_t rows = conv->groups * conv->channels * sd_volume(taps);
    const double weights = (double)rows * (double)sd_round_up(conv->filters, 16);
    const double work = weights * (double)sd_volume(windows);
    j.parts = 1;
    while (2 * j.parts <= sd_min(MAX_PARTS, sd_volume(j.grid.boxes) / 2) &&
           2 * (double)j.parts * weights * conv->item <= PARTIAL_BYTES &&
           2 * (double)j.parts * PART_WORK <= work)
        j.parts *= 2;
    j.fetches = (double)sd_volume(windows) * (double)(conv->channels + conv->filters) >
                FAR_BYTES / conv->item;

    j.fetches_weight = j.parts == 1 && weights * conv->item > FAR_BYTES;

    const int64_t threads = sd_threads_for(work);
    j.blocks = cut_into_blocks(&j, threads);
    const int64_t count = j.blocks * j.parts;
    j.stride = sd_round_up(j.filters * conv->item, SD_CACHE_LINE);
    if (j.stride > 4 * SD_CACHE_LINE) j.stride |= SD_CACHE_LINE;
    j.block_bytes = j.channels * sd_volume(j.tap_grid.size) * j.stride;
    const size_t partial_bytes = (size_t)(count * j.block_bytes);
    if (j.parts > 1 && !(j.partial = sd_allocate(partial_bytes))) return SD_NO_MEMORY;
    const int status = sd_share_out(count, threads, sum_parts, &j);
    if (j.partial) {
        if (!status) sd_parallel_for(j.blocks, 1, join_parts, &j);
        sd_release(j.partial, partial_bytes);
    }
    return status;
}
