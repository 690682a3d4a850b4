/* Sliding windows: `unfold` copies an image's patches out, and `fold` sums them back.
 *
 * Along each axis, tap t of window w lies at w * stride + t * dilation - before in the image. Batch
 * and channel axes are the case of one tap and a stride of 1. For one choice of taps, the windows
 * that fall inside the image form a box, and so all the work is copying or adding strided boxes.
 * The result is cut into tiles that stay in cache while every tap visits them.
 *
 * Operands: a dense output, and the input. The image is (*batch, C, *spatial) and the patches are
 * (*batch, C * taps, windows). Parameters: for each spatial axis its windows, taps, stride,
 * dilation and the padding before it. */
#include "kernels/block.h"
#include "kernels/tuning.h"
#include "runtime/axes.h"
#include "runtime/threads.h"

enum {
    PATCH_TILE_BYTES = 16 << 10,
    FEW_ROWS = 4, /* a block this flat is not worth a call, if another axis is longer */
};

enum { TO, FROM };

typedef struct {
    int64_t windows, taps, stride, dilation, before;
    int64_t length;                            /* of the image */
    int64_t image_step, window_step, tap_step; /* bytes */
    int64_t extent, tile;                      /* of the result, and of a tile of it */
} patch_axis;

typedef struct {
    int dtype, sum_dtype, count;
    int64_t tiles, taps, tile_size;
    patch_axis axis[SD_MAX_AXES]; /* from the fastest to the slowest */
} patch_plan;

typedef struct {
    const patch_plan *plan;
    char *const *data;
} patch_job;

typedef struct {
    int64_t begin, end;
} range;

static void locate_tile(const patch_plan *plan, int64_t number, range *tile) {
    for (int d = 0; d < plan->count; d++) {
        const patch_axis *axis = &plan->axis[d];
        int64_t pieces = sd_ceil_div(axis->extent, axis->tile);
        tile[d].begin = number % pieces * axis->tile;
        tile[d].end = sd_min(tile[d].begin + axis->tile, axis->extent);
        number /= pieces;
    }
}

/* The i in `allowed` for which origin + i * step is in `places`. There may be none. */
SD_INLINE range reaching(range places, int64_t origin, int64_t step, range allowed) {
    int64_t begin = sd_max(places.begin - origin, 0), end = sd_max(places.end - origin, 0);
    if (step > 1) begin = sd_ceil_div(begin, step), end = sd_ceil_div(end, step);
    return (range){sd_max(begin, allowed.begin), sd_min(end, allowed.end)};
}

/* Does one two-dimensional block of a box. */
typedef void (*block_action)(const patch_plan *plan, sd_block to, sd_block from, int64_t rows,
                             int64_t cols);

/* `box` is not empty and no larger than a tile, so few of its `count` axes are longer than 1. */
static void visit_box(const patch_plan *plan, const sd_axis *box, int count, char *to,
                      const char *from, block_action action) {
    sd_axes axes;
    axes.count = 0, axes.operands = 2;
    for (int d = 0; d < count; d++)
        if (box[d].size > 1) axes.axis[axes.count++] = box[d];
    sd_axes_merge(&axes, 2);
    int second = axes.axis[1].size > FEW_ROWS ? 1 : sd_axes_longest(&axes, 1);
    sd_axis col = axes.axis[0], row = axes.axis[second];
    axes.axis[0].size = axes.axis[second].size = 1;
    sd_axes_merge(&axes, 0);
    sd_cursor at;
    sd_cursor_seek(&at, &axes, 0);
    for (int64_t left = sd_axes_size(&axes); left > 0; left--, sd_cursor_next(&at, &axes))
        action(plan, (sd_block){to + at.offset[TO], row.stride[TO], col.stride[TO]},
               (sd_block){(char *)from + at.offset[FROM], row.stride[FROM], col.stride[FROM]},
               row.size, col.size);
}

SD_INLINE void set_axis(sd_axis *axis, range span, int64_t to_step, int64_t from_step) {
    axis->size = span.end - span.begin;
    axis->stride[TO] = to_step, axis->stride[FROM] = from_step;
}

static void copy_action(const patch_plan *plan, sd_block to, sd_block from, int64_t rows,
                        int64_t cols) {
    sd_copy_block(to, from, rows, cols, sd_item_size(plan->dtype));
}

static void unfold_tap(const patch_job *job, const range *tile, int64_t tap_number) {
    static const char zero[SD_MAX_ITEM];
    const patch_plan *plan = job->plan;
    sd_axis whole[SD_MAX_AXES], inside[SD_MAX_AXES];
    int64_t whole_at = 0, inside_at = 0, image_at = 0;
    bool has_padding = false, has_image = true;
    for (int d = 0; d < plan->count; d++) {
        const patch_axis *axis = &plan->axis[d];
        int64_t tap = tap_number % axis->taps, origin = tap * axis->dilation - axis->before;
        tap_number /= axis->taps;
        range windows = reaching((range){0, axis->length}, origin, axis->stride, tile[d]);
        set_axis(&whole[d], tile[d], axis->window_step, 0);
        set_axis(&inside[d], windows, axis->window_step, axis->stride * axis->image_step);
        whole_at += tap * axis->tap_step + tile[d].begin * axis->window_step;
        inside_at += tap * axis->tap_step + windows.begin * axis->window_step;
        image_at += (origin + windows.begin * axis->stride) * axis->image_step;
        has_padding |= inside[d].size < whole[d].size;
        has_image &= inside[d].size > 0;
    }
    if (has_padding)
        visit_box(plan, whole, plan->count, job->data[TO] + whole_at, zero, copy_action);
    if (has_image)
        visit_box(plan, inside, plan->count, job->data[TO] + inside_at, job->data[FROM] + image_at,
                  copy_action);
}

/* An item is one choice of taps on one tile. */
static int unfold_items(void *context, int64_t begin, int64_t end) {
    const patch_job *job = context;
    range tile[SD_MAX_AXES];
    for (int64_t number = begin / job->plan->taps; begin < end; number++) {
        locate_tile(job->plan, number, tile);
        for (int64_t first = number * job->plan->taps; begin < sd_min(end, first + job->plan->taps);
             begin++)
            unfold_tap(job, tile, begin - first);
    }
    return SD_OK;
}

/* Adds `count` adjacent elements. */
SD_INLINE void add_run(char *restrict to, const char *restrict from, int count, int dtype) {
    bool is_complex = dtype == SD_complex64 || dtype == SD_complex128;
    for (int i = 0; i < count << is_complex; i++) {
        switch (dtype) {
        case SD_boolean: to[i] |= from[i] != 0; break;
        case SD_uint8: ((sd_uint8 *)to)[i] += ((const sd_uint8 *)from)[i]; break;
        case SD_uint16: ((sd_uint16 *)to)[i] += ((const sd_uint16 *)from)[i]; break;
        case SD_uint32: ((sd_uint32 *)to)[i] += ((const sd_uint32 *)from)[i]; break;
        case SD_uint64: ((sd_uint64 *)to)[i] += ((const sd_uint64 *)from)[i]; break;
        case SD_float32:
        case SD_complex64: ((sd_float32 *)to)[i] += ((const sd_float32 *)from)[i]; break;
        default: ((sd_float64 *)to)[i] += ((const sd_float64 *)from)[i]; break;
        }
    }
}

/* Rows are often short, so what whole vectors leave over goes in halves, quarters and so on. */
SD_INLINE void add_block_of(sd_block to, sd_block from, int64_t rows, int64_t cols, int dtype) {
    const int item = sd_item_size(dtype), lanes = VEC_BYTES / item;
    bool adjacent = to.col_stride == item && from.col_stride == item;
    for (int64_t r = 0; r < rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
        int64_t c = 0;
        if (!adjacent) {
            for (; c < cols; c++)
                add_run(to.data + c * to.col_stride, from.data + c * from.col_stride, 1, dtype);
            continue;
        }
        for (; c + lanes <= cols; c += lanes)
            add_run(to.data + c * item, from.data + c * item, lanes, dtype);
#pragma GCC unroll 6
        for (int shift = 1; shift <= 6; shift++) {
            if (!(cols & lanes >> shift)) continue;
            add_run(to.data + c * item, from.data + c * item, lanes >> shift, dtype);
            c += lanes >> shift;
        }
    }
}

static void add_action(const patch_plan *plan, sd_block to, sd_block from, int64_t rows,
                       int64_t cols) {
    _Alignas(SD_CACHE_LINE) char widened[PATCH_TILE_BYTES]; /* a block is at most a tile */
    if (plan->sum_dtype != plan->dtype) {
        sd_block staged = sd_dense_block(widened, cols, sd_item_size(plan->sum_dtype));
        sd_convert_block(staged, plan->sum_dtype, from, plan->dtype, rows, cols);
        from = staged;
    }
    switch (plan->sum_dtype) {
    case SD_boolean: add_block_of(to, from, rows, cols, SD_boolean); break;
    case SD_int8:
    case SD_uint8: add_block_of(to, from, rows, cols, SD_uint8); break;
    case SD_int16:
    case SD_uint16: add_block_of(to, from, rows, cols, SD_uint16); break;
    case SD_int32:
    case SD_uint32: add_block_of(to, from, rows, cols, SD_uint32); break;
    case SD_int64:
    case SD_uint64: add_block_of(to, from, rows, cols, SD_uint64); break;
    case SD_float32: add_block_of(to, from, rows, cols, SD_float32); break;
    case SD_float64: add_block_of(to, from, rows, cols, SD_float64); break;
    case SD_complex64: add_block_of(to, from, rows, cols, SD_complex64); break;
    case SD_complex128: add_block_of(to, from, rows, cols, SD_complex128); break;
    }
}

typedef struct {
    const patch_plan *plan;
    range tile[SD_MAX_AXES];
    int64_t sum_step[SD_MAX_AXES];
    sd_axis box[2 * SD_MAX_AXES]; /* the windows of each axis, and then its taps */
} fold_state;

SD_INLINE range windows_of_tap(const patch_axis *axis, range tile, int64_t tap) {
    return reaching(tile, tap * axis->dilation - axis->before, axis->stride,
                    (range){0, axis->windows});
}

/* Adds every choice of taps on axes [0, d], in row-major order: the order of each element's sum.
 * Where windows do not overlap, neighbouring taps never meet in a sum, and can share a box. */
static void fold_taps(fold_state *state, int d, char *sums, const char *patches) {
    int count = state->plan->count;
    if (d < 0) {
        visit_box(state->plan, state->box, 2 * count, sums, patches, add_action);
        return;
    }
    const patch_axis *axis = &state->plan->axis[d];
    bool apart = axis->windows == 1 || (axis->taps - 1) * axis->dilation < axis->stride;
    int64_t step = state->sum_step[d];
    range tile = state->tile[d];
    range starts = {tile.begin - (axis->windows - 1) * axis->stride, tile.end};
    range taps = reaching(starts, -axis->before, axis->dilation, (range){0, axis->taps});
    for (range run = {taps.begin, 0}; run.begin < taps.end; run.begin = run.end) {
        range windows = windows_of_tap(axis, tile, run.begin);
        for (run.end = run.begin + 1; apart && run.end < taps.end; run.end++) {
            range next = windows_of_tap(axis, tile, run.end);
            if (next.begin != windows.begin || next.end != windows.end) break;
        }
        if (windows.begin >= windows.end) continue;
        set_axis(&state->box[2 * d], windows, axis->stride * step, axis->window_step);
        set_axis(&state->box[2 * d + 1], run, axis->dilation * step, axis->tap_step);
        int64_t place = windows.begin * axis->stride + run.begin * axis->dilation - axis->before;
        fold_taps(state, d - 1, sums + (place - tile.begin) * step,
                  patches + run.begin * axis->tap_step + windows.begin * axis->window_step);
    }
}

static int fold_tiles(void *context, int64_t begin, int64_t end) {
    const patch_job *job = context;
    const patch_plan *plan = job->plan;
    int item = sd_item_size(plan->dtype), sum_item = sd_item_size(plan->sum_dtype);
    _Alignas(SD_CACHE_LINE) char sums[PATCH_TILE_BYTES];
    fold_state state;
    state.plan = plan;
    for (int64_t number = begin; number < end; number++) {
        locate_tile(plan, number, state.tile);
        char *out = job->data[TO];
        int64_t size = 1;
        for (int d = 0; d < plan->count; d++) {
            out += state.tile[d].begin * plan->axis[d].image_step;
            state.sum_step[d] = size * sum_item;
            size *= state.tile[d].end - state.tile[d].begin;
        }
        memset(sums, 0, (size_t)(size * sum_item));
        fold_taps(&state, plan->count - 1, sums, job->data[FROM]);
        sd_convert_block(sd_dense_block(out, size, item), plan->dtype,
                         sd_dense_block(sums, size, sum_item), plan->sum_dtype, 1, size);
    }
    return SD_OK;
}

static int run_unfold(const sd_plan *base, char *const *data) {
    patch_job job = {(const patch_plan *)base->state, data};
    int64_t bytes = 2 * job.plan->tile_size * sd_item_size(job.plan->dtype);
    return sd_parallel_for(job.plan->tiles * job.plan->taps, GRAIN_BYTES / (bytes + 1024) + 1,
                           unfold_items, &job);
}

static int run_fold(const sd_plan *base, char *const *data) {
    patch_job job = {(const patch_plan *)base->state, data};
    return sd_parallel_for(job.plan->tiles, GRAIN_BYTES / PATCH_TILE_BYTES / job.plan->taps,
                           fold_tiles, &job);
}

/* Appends a batch or channel axis, or joins it to the last one. */
static void add_plain_axis(patch_plan *plan, int spatial, int64_t length, int64_t image_step,
                           int64_t window_step) {
    patch_axis *last = &plan->axis[plan->count - 1];
    if (length == 1) return;
    if (plan->count > spatial && image_step == last->length * last->image_step &&
        window_step == last->length * last->window_step)
        last->windows = last->length *= length;
    else
        plan->axis[plan->count++] = (patch_axis){.windows = length,
                                                 .taps = 1,
                                                 .stride = 1,
                                                 .dilation = 1,
                                                 .length = length,
                                                 .image_step = image_step,
                                                 .window_step = window_step};
}

static void describe_axes(patch_plan *plan, const sd_layout *image, const sd_layout *patches,
                          const sd_int64 *params) {
    int channel = patches->ndim - 2, spatial = image->ndim - channel - 1;
    int64_t window_step = patches->strides[channel + 1], tap_step = patches->strides[channel];
    plan->taps = 1;
    for (int d = image->ndim - 1; d > channel; d--) {
        const sd_int64 *given = params + 5 * (d - channel - 1);
        patch_axis *axis = &plan->axis[plan->count++];
        *axis = (patch_axis){.windows = given[0],
                             .taps = given[1],
                             .stride = given[2],
                             .dilation = given[3],
                             .before = given[4],
                             .length = image->shape[d],
                             .image_step = image->strides[d],
                             .window_step = window_step,
                             .tap_step = tap_step};
        window_step *= axis->windows, tap_step *= axis->taps, plan->taps *= axis->taps;
    }
    for (int d = channel; d >= 0; d--)
        add_plain_axis(plan, spatial, image->shape[d], image->strides[d],
                       d == channel ? tap_step : patches->strides[d]);
}

/* A tile takes the fastest axes whole, a piece of the next, and one place on each of the others. */
static void cut_tiles(patch_plan *plan, bool folds) {
    int64_t room = PATCH_TILE_BYTES / sd_item_size(plan->sum_dtype);
    plan->tiles = plan->tile_size = 1;
    for (int d = 0; d < plan->count; d++) {
        patch_axis *axis = &plan->axis[d];
        axis->extent = folds ? axis->length : axis->windows;
        int64_t pieces = sd_ceil_div(axis->extent, room);
        axis->tile = sd_ceil_div(axis->extent, pieces);
        plan->tiles *= sd_ceil_div(axis->extent, axis->tile);
        plan->tile_size *= axis->tile;
        room = pieces > 1 ? 1 : room / axis->tile;
    }
}

static int prepare_patches(sd_plan *base, const sd_request *request, bool folds) {
    patch_plan *plan = (patch_plan *)base->state;
    const sd_layout *out = &request->operand[TO], *in = &request->operand[FROM];
    base->run = sd_run_nothing;
    if (sd_layout_size(out) == 0) return SD_OK;
    plan->dtype = out->dtype;
    bool is_half = out->dtype == SD_float16 || out->dtype == SD_bfloat16;
    plan->sum_dtype = folds && is_half ? SD_float32 : out->dtype;
    describe_axes(plan, folds ? out : in, folds ? in : out, request->params);
    cut_tiles(plan, folds);
    base->run = folds ? run_fold : run_unfold;
    return SD_OK;
}

static int prepare_unfold(sd_plan *base, const sd_request *request) {
    return prepare_patches(base, request, false);
}

static int prepare_fold(sd_plan *base, const sd_request *request) {
    return prepare_patches(base, request, true);
}

const sd_kernel SD_ISA(sd_unfold_kernel) = {prepare_unfold, sizeof(patch_plan)};
const sd_kernel SD_ISA(sd_fold_kernel) = {prepare_fold, sizeof(patch_plan)};
