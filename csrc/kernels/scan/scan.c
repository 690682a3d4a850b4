/* The scan engine: running sums, products and extremes along one axis.
 *
 * Operands: the output and the input, of one shape. Parameters: one of SD_SCAN_*, the dtype to work
 * in, and the axis.
 *
 * Lines are grouped into strips, and a strip is cut along the axis into tiles. Threads normally
 * take whole strips. A few long lines are "chained" instead: threads take tiles in order, scan each
 * afresh in the cache, and then add the carry that the tile before hands on, so memory is still
 * crossed once. Layouts alone decide the order of the arithmetic. */
#include <sched.h>
#include <stdatomic.h>

#include "kernels/scan/scanner.h"
#include "kernels/tuning.h"
#include "kernels/unzip.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum {
    FEW_LINES = 8, /* too few to fill a vector */
    SCAN_TILE_BYTES = 16 << 10,
    MAX_STRIP = 2048,
    MIN_DOWN_STRIP = 128,
    LINK_BYTES = 32 << 10, /* a chained tile */
    MIN_LINKS = 8,
    MAX_CHAINED_STRIPS = 16,
    SPINS_BEFORE_YIELDING = 4096,
};

enum { OUT, IN };

typedef struct {
    const sd_scanner *scanner;
    int dtype[2], work_dtype, item;
    bool along, direct[2], streams;
    int64_t strips, tiles, grain, buffer_bytes;
    sd_cut strip, tile;
    sd_axes lines;
} scan_plan;

typedef struct {
    const scan_plan *plan;
    char *const *data;
    _Alignas(SD_CACHE_LINE) _Atomic int64_t taken;    /* chained tiles that a thread has claimed */
    _Alignas(SD_CACHE_LINE) _Atomic int64_t advanced; /* and those that `carries` includes */
    int64_t carries[FEW_LINES];
} scan_job;

typedef struct {
    char *in, *out, *local, *carries;
} work_area;

static bool find_work_area(const scan_plan *plan, work_area *area) {
    int64_t bytes = plan->buffer_bytes;
    char *scratch = sd_scratch((size_t)(3 * bytes + plan->strip.piece * SD_MAX_ITEM));
    if (scratch)
        *area = (work_area){scratch, scratch + bytes, scratch + 2 * bytes, scratch + 3 * bytes};
    return scratch != NULL;
}

static sd_block block_of(const scan_job *job, int operand, const sd_cursor *strip, int64_t number) {
    const scan_plan *plan = job->plan;
    int64_t step = plan->tile.whole.stride[operand];
    sd_block block = {job->data[operand] + strip->offset[operand] +
                          number * plan->tile.piece * step,
                      plan->strip.whole.stride[operand], step};
    return plan->along ? block : sd_block_transposed(block);
}

/* Tile `number` of a strip, with whichever sides need it in the work area. */
static sd_scan_tile open_tile(const scan_job *job, const work_area *area, const sd_cursor *strip,
                              int64_t number) {
    const scan_plan *plan = job->plan;
    int64_t width = sd_piece_at(&plan->strip, strip);
    int64_t length = sd_min(plan->tile.piece, plan->tile.whole.size - number * plan->tile.piece);
    int64_t rows = plan->along ? width : length, cols = plan->along ? length : width;
    sd_block from = block_of(job, IN, strip, number), to = block_of(job, OUT, strip, number);
    if (!plan->direct[IN])
        from = sd_stage_block(area->in, plan->work_dtype, from, plan->dtype[IN], rows, cols);
    if (!plan->direct[OUT]) to = sd_dense_block(area->out, cols, plan->item);
    return (sd_scan_tile){to.data, from.data,     to.row_stride, from.row_stride,          rows,
                          cols,    area->carries, number == 0,   number == plan->tiles - 1};
}

static void close_tile(const scan_job *job, const sd_scan_tile *tile, const sd_cursor *strip,
                       int64_t number) {
    const scan_plan *plan = job->plan;
    if (plan->direct[OUT]) return;
    sd_block to = block_of(job, OUT, strip, number);
    if (!plan->streams)
        sd_convert_block(to, plan->dtype[OUT], sd_dense_block(tile->to, tile->cols, plan->item),
                         plan->work_dtype, tile->rows, tile->cols);
    else if (to.row_stride == tile->to_stride)
        sd_stream_bytes(to.data, tile->to, tile->rows * tile->to_stride);
    else
        for (int64_t r = 0; r < tile->rows; r++)
            sd_stream_bytes(to.data + r * to.row_stride, tile->to + r * tile->to_stride,
                            tile->to_stride);
}

static int scan_strips(void *context, int64_t begin, int64_t end) {
    const scan_job *job = context;
    const scan_plan *plan = job->plan;
    work_area area;
    if (!find_work_area(plan, &area)) return SD_NO_MEMORY;
    sd_cursor strip;
    sd_cursor_seek(&strip, &plan->lines, begin);
    for (int64_t s = begin; s < end; s++, sd_cursor_next(&strip, &plan->lines))
        for (int64_t number = 0; number < plan->tiles; number++) {
            sd_scan_tile tile = open_tile(job, &area, &strip, number);
            (plan->along ? plan->scanner->along : plan->scanner->down)(&tile);
            close_tile(job, &tile, &strip, number);
        }
    if (plan->streams) stream_fence();
    return SD_OK;
}

/* `shift` for one line, in short bursts that keep the arithmetic and the writes going together. */
static void shift_streaming(const scan_plan *plan, sd_scan_tile tile, char *to) {
    for (int64_t left = tile.cols; left > 0; left -= tile.cols) {
        tile.cols = sd_min(left, STREAMED_TILE_BYTES / plan->item);
        plan->scanner->shift(&tile);
        sd_stream_bytes(to, tile.to, tile.cols * plan->item);
        to += STREAMED_TILE_BYTES, tile.from += STREAMED_TILE_BYTES;
    }
}

/* Tiles are claimed in order, so the one waited for is always in the hands of a thread. */
static int scan_links(void *context, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    scan_job *job = context;
    const scan_plan *plan = job->plan;
    work_area area;
    if (!find_work_area(plan, &area)) return SD_NO_MEMORY;
    for (int64_t link; (link = job->taken++) < plan->strips * plan->tiles;) {
        sd_cursor strip;
        sd_cursor_seek(&strip, &plan->lines, link / plan->tiles);
        sd_scan_tile tile = open_tile(job, &area, &strip, link % plan->tiles), apart = tile;
        apart.to = area.local, apart.to_stride = tile.cols * plan->item, apart.fresh = true;
        plan->scanner->along(&apart);
        tile.from = apart.to, tile.from_stride = apart.to_stride;

        for (int64_t spins = 0; job->advanced != link; spins++)
            if (spins > SPINS_BEFORE_YIELDING) sched_yield();
        memcpy(area.carries, job->carries, (size_t)tile.rows * sizeof job->carries[0]);
        tile.carries = (char *)job->carries;
        plan->scanner->advance(&tile);
        atomic_store_explicit(&job->advanced, link + 1, memory_order_release);

        tile.carries = area.carries;
        if (plan->streams && tile.rows == 1) {
            shift_streaming(plan, tile, block_of(job, OUT, &strip, link % plan->tiles).data);
            continue;
        }
        plan->scanner->shift(&tile);
        close_tile(job, &tile, &strip, link % plan->tiles);
    }
    if (plan->streams) stream_fence();
    return SD_OK;
}

static int run_strips(const sd_plan *base, char *const *data) {
    scan_job job = {.plan = (const scan_plan *)base->state, .data = data};
    return sd_parallel_sweep(job.plan->strips, job.plan->grain, scan_strips, &job);
}

static int run_chained(const sd_plan *base, char *const *data) {
    scan_job job = {.plan = (const scan_plan *)base->state, .data = data};
    return sd_parallel_sweep(job.plan->strips * job.plan->tiles, MIN_LINKS / 2, scan_links, &job);
}

#define SCANNED_DTYPES(X) X(int64) X(uint64) X(float32) X(float64) X(complex128)

#define X(name) extern const sd_scanner SD_ISA(sd_scanners_##name)[];
SCANNED_DTYPES(X)
#undef X

static const sd_scanner *find_scanner(int scan, int dtype) {
#define X(name) [SD_##name] = SD_ISA(sd_scanners_##name),
    static const sd_scanner *const tables[SD_DTYPE_COUNT] = {SCANNED_DTYPES(X)};
#undef X
    return tables[dtype] ? &tables[dtype][scan] : NULL;
}

/* Returns whether the tiles are chained. */
static bool cut_tiles(scan_plan *plan, sd_axis axis) {
    sd_axes *lines = &plan->lines;
    sd_axes_sort(lines, IN);
    sd_axes_merge(lines, 1);
    const int position = lines->axis[0].size >= FEW_LINES ? 0 : sd_axes_longest(lines, 0);
    const sd_axis *side = &lines->axis[position];
    const bool few = side->size < FEW_LINES;
    const bool interleaved = side->size > 1 && (uint64_t)sd_abs(side->stride[IN]) - 1 <
                                                   (uint64_t)sd_abs(axis.stride[IN]) - 1;
    plan->along = few || !interleaved;
    const sd_axis *written = plan->along ? &axis : side, *other = plan->along ? side : &axis;
    const int64_t run_bytes = written->size * plan->item;
    plan->streams &= written->stride[OUT] == plan->item &&
                     (run_bytes >= STREAMED_TILE_BYTES || other->stride[OUT] == run_bytes);

    int64_t elements = (plan->streams ? STREAMED_TILE_BYTES : SCAN_TILE_BYTES) / plan->item, width;
    if (!plan->along) { /* lines are scanned one by one, so the width does not show in the result */
        int64_t pieces =
            sd_round_up(sd_ceil_div(side->size, MAX_STRIP),
                        sd_ceil_div(sd_get_threads(), sd_axes_size(lines) / side->size));
        width = sd_max(MIN_DOWN_STRIP, sd_round_up(sd_ceil_div(side->size, pieces), SHORT_AXIS));
    } else {
        width = interleaved ? side->size : sd_clamp(elements / axis.size, 1, MAX_STRIP);
    }
    plan->strip = sd_axes_cut(lines, position, width);
    plan->strips = sd_axes_size(lines);
    width = plan->strip.piece;

    bool chained = plan->along && plan->scanner->shift && plan->strips <= MAX_CHAINED_STRIPS &&
                   axis.size >= MIN_LINKS * LINK_BYTES / plan->item / width;
    if (chained) elements = LINK_BYTES / plan->item;
    plan->tile = (sd_cut){axis, sd_clamp(elements / width, 1, axis.size), 0};
    plan->tiles = sd_ceil_div(axis.size, plan->tile.piece);
    return chained;
}

static int prepare_scan(sd_plan *base, const sd_request *request) {
    scan_plan *plan = (scan_plan *)base->state;
    const int64_t size = sd_layout_size(&request->operand[OUT]);
    plan->work_dtype = (int)request->params[1];
    plan->item = sd_item_size(plan->work_dtype);
    plan->scanner = find_scanner((int)request->params[0], plan->work_dtype);
    if (!plan->scanner) return SD_UNSUPPORTED;
    base->run = sd_run_nothing;
    if (size == 0) return SD_OK;

    sd_axes_broadcast(&plan->lines, request->operand, 2);
    sd_axis *scanned = &plan->lines.axis[plan->lines.count - 1 - request->params[2]];
    const sd_axis axis = *scanned;
    scanned->size = 1;
    plan->streams =
        request->operand[OUT].dtype == plan->work_dtype && size > STREAM_BYTES / 2 / plan->item;
    base->run = cut_tiles(plan, axis) ? run_chained : run_strips;

    const sd_cut *cols = plan->along ? &plan->tile : &plan->strip;
    for (int i = 0; i < 2; i++) {
        plan->dtype[i] = request->operand[i].dtype;
        plan->direct[i] = plan->dtype[i] == plan->work_dtype && cols->whole.stride[i] == plan->item;
    }
    plan->direct[OUT] &= !plan->streams;
    plan->buffer_bytes =
        sd_round_up(plan->strip.piece * plan->tile.piece * plan->item, SD_CACHE_LINE);
    plan->grain = sd_ceil_div(GRAIN_BYTES / 2 / plan->item, size / plan->strips);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_scan_kernel) = {prepare_scan, sizeof(scan_plan)};
