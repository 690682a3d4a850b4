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
    LOOKAHEAD_BYTES = 2 << 10,
    CACHED_SLAB_BYTES = 128 << 10,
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

static void choose_loops(tiling *tiles, const sd_layout *tensors, int work) {
    const sd_axis *cols = tiles->is_interleaved ? &tiles->channels : &tiles->spots.axis[0];
    const int dtype = tensors[INPUT].dtype;
    bool keeps_halves = TAKES_HALVES && work == SD_float32 && cols->size >= SHORT_AXIS &&
                        (dtype == SD_float16 || dtype == SD_bfloat16);
    for (int i = 0; i < TILED_COUNT; i++) keeps_halves &= tensors[i].dtype == dtype;
    tiles->work = work, tiles->stored = keeps_halves ? dtype : work;
    tiles->loops =
        work == SD_float32 ? &SD_ISA(sd_channel_loops_float32) : &SD_ISA(sd_channel_loops_float64);
    for (int i = 0; i < TILED_COUNT; i++) {
        tiles->dtypes[i] = tensors[i].dtype;
        tiles->is_direct[i] =
            tensors[i].dtype == tiles->stored && cols->stride[i] == sd_item_size(tiles->stored);
    }
}

/* A pass over a slab that is in the cache has the time to fetch the next slab. Summing has the
 * most, since it writes nothing, but interleaved channels need it to fetch their next row. */
static void choose_lookahead(tiling *tiles, bool stays_cached) {
    tiles->sums_ahead = tiles->apply_ahead = LOOKAHEAD_BYTES;
    if (tiles->is_interleaved) tiles->sums_ahead = tiles->spots.axis[0].stride[INPUT];
    const int64_t next = tiles->slab < tiles->channels.size
                             ? tiles->slab * tiles->channels.stride[INPUT]
                             : tiles->sets.stride[INPUT];
    if (stays_cached && next &&
        tiles->slab * tiles->positions <= CACHED_SLAB_BYTES / sd_item_size(tiles->stored))
        *(tiles->is_interleaved ? &tiles->apply_ahead : &tiles->sums_ahead) = next;
}

void sd_plan_tiles(tiling *tiles, const sd_layout *tensors, int work, bool set_per_example,
                   int64_t group_size, bool stays_cached) {
    split_axes(tiles, tensors, set_per_example);
    const sd_axis *fastest = &tiles->spots.axis[0], *next = &tiles->spots.axis[1];
    const int item = sd_item_size(work);
    const int64_t room = MOST_TILE_BYTES / item, line = SD_CACHE_LINE / item;
    const int64_t channels = tiles->channels.size;
    choose_loops(tiles, tensors, work);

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
    choose_lookahead(tiles, stays_cached);
}

/* Where a tile starts in each tensor. */
typedef struct {
    const slab_view *slab;
    int64_t channel;
    sd_cursor spot;
    char *stage;
} tile;

SD_INLINE sd_block layer_in_memory(const tile *t, int tensor, int64_t layer) {
    const tiling *tiles = t->slab->tiles;
    const int64_t across = tiles->channels.stride[tensor];
    const int64_t offset =
        t->spot.offset[tensor] + t->channel * across + layer * tiles->depth.whole.stride[tensor];
    const sd_block planar = {t->slab->data[tensor] + offset, across,
                             tiles->length.whole.stride[tensor]};
    return tiles->is_interleaved ? sd_block_transposed(planar) : planar;
}

/* Copies a tile that is not in place: an input to the stage, and the output from it. */
SD_NOINLINE void transfer(const tile *t, int tensor, const tile_shape *shape,
                          const tile_view *view) {
    const int stored = t->slab->tiles->stored, dtype = t->slab->tiles->dtypes[tensor];
    for (int64_t layer = 0; layer < shape->depth; layer++) {
        const sd_block own = layer_in_memory(t, tensor, layer);
        const sd_block staged = {view->data + layer * view->layer_stride, view->row_stride,
                                 sd_item_size(stored)};
        if (tensor == OUTPUT)
            sd_convert_block(own, dtype, staged, stored, shape->rows, shape->cols);
        else sd_convert_block(staged, stored, own, dtype, shape->rows, shape->cols);
    }
}

SD_NOINLINE void shrink_staged(const tile *t, const tile_shape *shape, const tile_view *view) {
    const double *shrink = t->slab->shrink + t->channel;
    double *value = (double *)view->data;
    for (int64_t r = 0; r < shape->depth * shape->rows; r++)
        for (int64_t c = 0; c < shape->cols; c++)
            *value++ *= shrink[t->slab->tiles->is_interleaved ? c : r % shape->rows];
}

/* Says where the loops find a tensor's tile: in place, or else on the stage. */
SD_INLINE void place(const tile *t, int tensor, const tile_shape *shape, tile_view *view) {
    const tiling *tiles = t->slab->tiles;
    const bool shrinks = tensor == INPUT && t->slab->shrink;
    if (tiles->is_direct[tensor] && !shrinks) {
        const sd_block first = layer_in_memory(t, tensor, 0);
        *view = (tile_view){first.data, tiles->depth.whole.stride[tensor], first.row_stride};
        return;
    }
    const int64_t row = shape->cols * sd_item_size(tiles->stored);
    *view = (tile_view){t->stage + tensor * MOST_TILE_BYTES, shape->rows * row, row};
    if (tensor != OUTPUT) transfer(t, tensor, shape, view);
    if (shrinks) shrink_staged(t, shape, view);
}

/* Sets the task's shape and inputs. Of these, one that is alone is `x`. */
static void fetch_tile(const tile *t, tile_task *task) {
    const tiling *tiles = t->slab->tiles;
    const int64_t length = sd_piece_at(&tiles->length, &t->spot);
    const int64_t channels = sd_min(tiles->strip, t->slab->channels - t->channel);
    task->is_interleaved = tiles->is_interleaved, task->dtype = tiles->stored;
    task->shape.depth = sd_piece_at(&tiles->depth, &t->spot);
    task->shape.rows = tiles->is_interleaved ? length : channels;
    task->shape.cols = tiles->is_interleaved ? channels : length;
    char *const *data = t->slab->data;
    if (data[INPUT]) place(t, INPUT, &task->shape, &task->x);
    if (data[COTANGENT]) place(t, COTANGENT, &task->shape, data[INPUT] ? &task->g : &task->x);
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
    const int64_t each = tiles->spot_count / tiles->parts, spare = tiles->spot_count % tiles->parts;
    tile_task task = {.shape.ahead = tiles->sums_ahead, .table.pitch = pitch};
    tile t;
    t.slab = p->slab, t.stage = sd_scratch(TILED_COUNT * MOST_TILE_BYTES);
    if (!t.stage) return SD_NO_MEMORY;
    for (int64_t item = begin; item < end; item++) {
        const int64_t part = item / p->strips;
        t.channel = item % p->strips * tiles->strip;
        double *sums = (double *)p->table.data + part * SUM_COUNT * pitch + t.channel;
        const int64_t channels = sd_min(tiles->strip, p->slab->channels - t.channel);
        for (int k = 0; k < sum_count(p->slab); k++)
            memset(sums + k * pitch, 0, 8 * (size_t)channels);
        task.pivots = p->pivots + t.channel, task.table.data = sums;
        sd_cursor_seek(&t.spot, &tiles->spots, part * each + sd_min(part, spare));
        for (int64_t left = each + (part < spare); left > 0; left--) {
            fetch_tile(&t, &task);
            tiles->loops->sum(&task);
            sd_cursor_next(&t.spot, &tiles->spots);
        }
    }
    return SD_OK;
}

/* An item is a tile. They are numbered in the order of memory. */
static int apply_to_items(void *context, int64_t begin, int64_t end) {
    const pass *p = context;
    const tiling *tiles = p->slab->tiles;
    const int64_t in_a_row = tiles->is_interleaved ? 1 : tiles->spots.axis[0].size;
    tile_task task = {.shape.ahead = tiles->apply_ahead, .table.pitch = p->table.pitch};
    tile t;
    t.slab = p->slab, t.stage = sd_scratch(TILED_COUNT * MOST_TILE_BYTES);
    if (!t.stage) return SD_NO_MEMORY;
    for (int64_t item = begin; item < end; item++) {
        const int64_t row = item / in_a_row;
        t.channel = row % p->strips * tiles->strip;
        sd_cursor_seek(&t.spot, &tiles->spots, row / p->strips * in_a_row + item % in_a_row);
        fetch_tile(&t, &task);
        place(&t, OUTPUT, &task.shape, &task.out);
        task.table.data = (char *)p->table.data + t.channel * sd_item_size(tiles->work);
        tiles->loops->apply(&task);
        if (!tiles->is_direct[OUTPUT]) transfer(&t, OUTPUT, &task.shape, &task.out);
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
