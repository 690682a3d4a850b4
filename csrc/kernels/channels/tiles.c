#include "kernels/channels/tiles.h"

#include "kernels/block.h"
#include "kernels/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum {
    MOST_TILE_BYTES = 16 << 10,
    RUN_BYTES = 4 << 10, /* of contiguous memory, over which a processor fetches ahead */
    WIDEST_STRIP = 512,  /* of interleaved channels, whose factors must stay in L1 */
    LEAST_SLABS = 8,     /* fewer would share badly between threads */
    PART_POSITIONS = 64, /* the fewest that make up for a part's own sums */
    MOST_PARTS = 64,
    MOST_PART_CHANNELS = 1 << 16, /* over all parts */
};

/* The length of about equal pieces of `size`, as a multiple of `unit` if it is not all of it. */
static int64_t even_piece(int64_t size, int64_t longest, int64_t unit) {
    if (size <= longest) return size;
    const int64_t pieces = sd_ceil_div(size, sd_max(longest / unit, 1) * unit);
    return sd_round_up(sd_ceil_div(size, pieces), unit);
}

static sd_axis take_slowest(sd_axes *axes) { return axes->axis[--axes->count]; }

static void split_axes(tiling *tiles, const sd_layout *tensors, bool set_per_example) {
    sd_axes *spots = &tiles->spots;
    sd_axes_broadcast(spots, tensors, TILED_COUNT);
    const sd_axis examples = take_slowest(spots);
    tiles->channels = take_slowest(spots);
    tiles->sets = set_per_example ? examples : (sd_axis){.size = 1};
    if (!set_per_example) spots->axis[spots->count++] = examples;
    sd_axes_sort(spots, INPUT);
    sd_axes_merge(spots, 2);
    tiles->positions = sd_axes_size(spots);
    const int64_t across = sd_abs(tiles->channels.stride[INPUT]);
    const int64_t along = sd_abs(spots->axis[0].stride[INPUT]);
    tiles->is_interleaved = tiles->channels.size > 1 && (!along || (across && across < along));
}

void sd_plan_tiles(tiling *tiles, const sd_layout *tensors, int work, bool set_per_example,
                   int64_t group_size, bool stays_cached) {
    split_axes(tiles, tensors, set_per_example);
    const sd_axis *fastest = &tiles->spots.axis[0], *next = &tiles->spots.axis[1];
    const sd_axis *cols = tiles->is_interleaved ? &tiles->channels : fastest;
    const int item = sd_item_size(work);
    const int64_t room = MOST_TILE_BYTES / item, line = SD_CACHE_LINE / item;
    const int64_t channels = tiles->channels.size;
    tiles->work = work;
    tiles->loops = &(work == SD_float32 ? SD_ISA(sd_channel_loops_float32)
                                        : SD_ISA(sd_channel_loops_float64))[tiles->is_interleaved];
    for (int i = 0; i < TILED_COUNT; i++) {
        tiles->dtypes[i] = tensors[i].dtype;
        tiles->is_direct[i] = tensors[i].dtype == work && cols->stride[i] == item;
    }

    int64_t length = even_piece(fastest->size, room, line), depth = 1, widest = WIDEST_STRIP;
    if (!tiles->is_interleaved)
        widest = sd_max(sd_max(room / next->size, RUN_BYTES / item) / length, 1);
    const int64_t unit = group_size == 1 && tiles->is_interleaved ? line : group_size;
    tiles->strip =
        unit <= widest ? even_piece(channels, widest, unit) : even_piece(group_size, widest, 1);
    if (tiles->is_interleaved) length = even_piece(fastest->size, room / tiles->strip, 1);
    else depth = even_piece(next->size, room / (tiles->strip * length), 1);
    tiles->length = sd_axes_cut(&tiles->spots, 0, length);
    tiles->depth = sd_axes_cut(&tiles->spots, 1, depth);
    tiles->spot_count = sd_axes_size(&tiles->spots);

    tiles->slab = sd_max(tiles->strip, group_size);
    if (!stays_cached || tiles->sets.size * sd_ceil_div(channels, tiles->slab) < LEAST_SLABS)
        tiles->slab = channels;
    const int64_t parts = sd_min(tiles->spot_count / 2, tiles->positions / PART_POSITIONS);
    tiles->parts = sd_clamp(sd_min(parts, MOST_PART_CHANNELS / tiles->slab), 1, MOST_PARTS);
}

/* One tile, of all the tensors. */
typedef struct {
    const slab_view *slab;
    tile_shape shape;
    int64_t offset[TILED_COUNT];
    char *stage;
} tile;

static tile tile_at(const slab_view *slab, int64_t channel, const sd_cursor *spot, char *stage) {
    const tiling *tiles = slab->tiles;
    const int64_t length = sd_piece_at(&tiles->length, spot);
    const int64_t channels = sd_min(tiles->strip, slab->channels - channel);
    tile t = {slab, {sd_piece_at(&tiles->depth, spot), channels, length}, {0}, stage};
    if (tiles->is_interleaved) t.shape.rows = length, t.shape.cols = channels;
    for (int i = 0; i < TILED_COUNT; i++)
        t.offset[i] = spot->offset[i] + channel * tiles->channels.stride[i];
    return t;
}

static sd_block layer_in_memory(const tile *t, int tensor, int64_t layer) {
    const tiling *tiles = t->slab->tiles;
    const sd_block planar = {t->slab->data[tensor] + t->offset[tensor] +
                                 layer * tiles->depth.whole.stride[tensor],
                             tiles->channels.stride[tensor], tiles->length.whole.stride[tensor]};
    return tiles->is_interleaved ? sd_block_transposed(planar) : planar;
}

/* Where the loops find a tensor's tile: in place, or else on the stage. */
static tile_view view_of(const tile *t, int tensor) {
    const tiling *tiles = t->slab->tiles;
    if (tiles->is_direct[tensor]) {
        const sd_block first = layer_in_memory(t, tensor, 0);
        return (tile_view){first.data, tiles->depth.whole.stride[tensor], first.row_stride};
    }
    const int64_t row = t->shape.cols * sd_item_size(tiles->work);
    return (tile_view){t->stage + tensor * MOST_TILE_BYTES, t->shape.rows * row, row};
}

/* Copies a tile that is not in place: an input to the stage, and the output from it. */
static void transfer(const tile *t, int tensor, tile_view view) {
    const tiling *tiles = t->slab->tiles;
    if (tiles->is_direct[tensor]) return;
    const int work = tiles->work, dtype = tiles->dtypes[tensor];
    for (int64_t layer = 0; layer < t->shape.depth; layer++) {
        const sd_block own = layer_in_memory(t, tensor, layer);
        const sd_block staged = {view.data + layer * view.layer_stride, view.row_stride,
                                 sd_item_size(work)};
        if (tensor == OUTPUT)
            sd_convert_block(own, dtype, staged, work, t->shape.rows, t->shape.cols);
        else sd_convert_block(staged, work, own, dtype, t->shape.rows, t->shape.cols);
    }
}

/* Readies an input in `view`, and gives NULL if there is no such input. */
static const tile_view *fetch(const tile *t, int tensor, tile_view *view) {
    if (!t->slab->data[tensor]) return NULL;
    *view = view_of(t, tensor);
    transfer(t, tensor, *view);
    return view;
}

typedef struct {
    const slab_view *slab;
    int64_t strips;
    const double *pivots;
    channel_table table;
} pass;

static int sum_count(const slab_view *slab) {
    return slab->data[COTANGENT] ? SUM_COUNT : FORWARD_SUMS;
}

/* An item is a strip of a part. */
static int sum_items(void *context, int64_t begin, int64_t end) {
    const pass *p = context;
    const tiling *tiles = p->slab->tiles;
    const int64_t pitch = p->table.pitch;
    char *stage = sd_scratch(TILED_COUNT * MOST_TILE_BYTES);
    if (!stage) return SD_NO_MEMORY;
    for (int64_t item = begin; item < end; item++) {
        const int64_t part = item / p->strips, channel = item % p->strips * tiles->strip;
        const int64_t each = tiles->spot_count / tiles->parts;
        const int64_t spare = tiles->spot_count % tiles->parts;
        double *sums = (double *)p->table.data + part * SUM_COUNT * pitch + channel;
        for (int k = 0; k < sum_count(p->slab); k++)
            memset(sums + k * pitch, 0,
                   8 * (size_t)sd_min(tiles->strip, p->slab->channels - channel));
        sd_cursor spot;
        sd_cursor_seek(&spot, &tiles->spots, part * each + sd_min(part, spare));
        for (int64_t left = each + (part < spare); left > 0; left--) {
            const tile t = tile_at(p->slab, channel, &spot, stage);
            tile_view x, g;
            tiles->loops->sum(t.shape, fetch(&t, INPUT, &x), fetch(&t, COTANGENT, &g),
                              p->pivots + channel, (channel_table){sums, pitch});
            sd_cursor_next(&spot, &tiles->spots);
        }
    }
    return SD_OK;
}

/* An item is a tile. They are numbered in the order of memory. */
static int apply_to_items(void *context, int64_t begin, int64_t end) {
    const pass *p = context;
    const tiling *tiles = p->slab->tiles;
    const int64_t in_a_row = tiles->is_interleaved ? 1 : tiles->spots.axis[0].size;
    char *stage = sd_scratch(TILED_COUNT * MOST_TILE_BYTES);
    if (!stage) return SD_NO_MEMORY;
    for (int64_t item = begin; item < end; item++) {
        const int64_t row = item / in_a_row, channel = row % p->strips * tiles->strip;
        sd_cursor spot;
        sd_cursor_seek(&spot, &tiles->spots, row / p->strips * in_a_row + item % in_a_row);
        const tile t = tile_at(p->slab, channel, &spot, stage);
        char *factors = (char *)p->table.data + channel * sd_item_size(tiles->work);
        tile_view input, cotangent, out = view_of(&t, OUTPUT);
        const tile_view *x = fetch(&t, INPUT, &input), *g = fetch(&t, COTANGENT, &cotangent);
        tiles->loops->apply(t.shape, &out, x ? x : g, x ? g : NULL,
                            (channel_table){factors, p->table.pitch});
        transfer(&t, OUTPUT, out);
    }
    return SD_OK;
}

static int run_pass(pass p, int64_t items_per_strip, sd_task task) {
    const tiling *tiles = p.slab->tiles;
    p.strips = sd_ceil_div(p.slab->channels, tiles->strip);
    const int64_t items = p.strips * items_per_strip;
    const int64_t size = p.slab->channels * tiles->positions / items;
    const int64_t grain = GRAIN_BYTES / 2 / sd_item_size(tiles->work) / sd_max(size, 1) + 1;
    return sd_parallel_for(items, grain, task, &p);
}

int sd_sum_slab(const slab_view *slab, const double *pivots, channel_table sums) {
    const int64_t parts = slab->tiles->parts;
    const int status = run_pass((pass){slab, 0, pivots, sums}, parts, sum_items);
    for (int64_t part = 1; part < parts; part++)
        for (int k = 0; k < sum_count(slab); k++) {
            double *restrict total = (double *)sums.data + k * sums.pitch;
            const double *more = total + part * SUM_COUNT * sums.pitch;
            for (int64_t c = 0; c < slab->channels; c++) total[c] += more[c];
        }
    return status;
}

int sd_apply_to_slab(const slab_view *slab, channel_table factors) {
    return run_pass((pass){slab, 0, NULL, factors}, slab->tiles->spot_count, apply_to_items);
}
