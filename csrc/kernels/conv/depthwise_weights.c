/* The weight gradient. A channel's tiles, over the whole batch, are dealt out to the plan's shares,
 * and a lane sums one share: by bands of a tile, by tiles, and then in float64. The shape alone
 * fixes all of these, and the shares are added last, in order.
 * Built once for each of: float32 float64 */
#include "kernels/block.h"
#include "kernels/conv/depthwise_tiles.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"
#include "simd/unroll.h"

enum { WEIGHT, SOURCE, TARGET };
enum {
    TAPS_AT_ONCE = 9,
    BAND = 128, /* positions, which stay in L1 while all the taps pass over them */
    TILES_PER_SUM = 32,
};

typedef struct {
    const depthwise_plan *plan;
    char *const *data;
    double *partial; /* by share, channel and tap */
} weights_job;

typedef struct {
    const depthwise_plan *plan;
    const vec *source, *target;
    int64_t rows, cols;
    vmask lanes; /* those that count */
} band;

/* `count` may run past the last tap, which is then repeated: `totals` has room for that. */
SD_INLINE void add_taps(vec *totals, const band *part, int64_t first, int count) {
    const depthwise_plan *plan = part->plan;
    const int64_t step = plan->axis[X].step;
    int64_t offset[TAPS_AT_ONCE];
    vec sums[TAPS_AT_ONCE] = {0};
    EACH (t, count) offset[t] = plan->runs[sd_min(first + t, plan->taps - 1)].offset;
    for (int64_t r = 0; r < part->rows; r++) {
        const vec *pixel = part->source + r * plan->axis[Y].step * plan->source_pitch,
                  *gradient = part->target + r * plan->target_pitch;
        for (const vec *end = gradient + part->cols; gradient < end; gradient++, pixel += step)
            EACH (t, count) sums[t] = vfma(*gradient, pixel[offset[t]], sums[t]);
    }
    EACH (t, count)
        totals[first + t] = vselect(part->lanes, totals[first + t] + sums[t], totals[first + t]);
}

SD_NOINLINE void add_band(vec *totals, const band *part) {
    for (int64_t first = 0; first < part->plan->taps; first += TAPS_AT_ONCE) {
        const int64_t left = part->plan->taps - first;
        if (left <= 4) add_taps(totals, part, first, 4);
        else if (left <= 7) add_taps(totals, part, first, 7);
        else add_taps(totals, part, first, TAPS_AT_ONCE);
    }
}

static void add_tile(vec *totals, const band *tile) {
    const depthwise_plan *plan = tile->plan;
    const int64_t rows = sd_max(BAND / tile->cols, 1);
    band part = *tile;
    for (int64_t r = 0; r < tile->rows; r += rows)
        for (int64_t c = 0; c < tile->cols; c += BAND) {
            part.source =
                tile->source + r * plan->axis[Y].step * plan->source_pitch + c * plan->axis[X].step;
            part.target = tile->target + r * plan->target_pitch + c;
            part.rows = sd_min(rows, tile->rows - r), part.cols = sd_min(BAND, tile->cols - c);
            add_band(totals, &part);
        }
}

SD_INLINE int64_t positions_inside(const depthwise_plan *plan, const lane_work *work, int axis,
                                   int lane) {
    return sd_min(plan->axis[axis].positions, plan->target.size[axis] - work->position[axis][lane]);
}

/* Tiles that the image's edge cuts short are summed apart from the others: a position beyond the
 * edge has a gradient of zero, but its window may hold an infinity. */
static void add_tiles(vec *totals, band tile, const lane_work *work, vmask waiting) {
    const depthwise_plan *plan = tile.plan;
    for (int l = 0; l < LANES && vany(waiting); l++) {
        if (!waiting[l]) continue;
        tile.rows = positions_inside(plan, work, Y, l);
        tile.cols = positions_inside(plan, work, X, l);
        tile.lanes = waiting;
        for (int other = l + 1; other < LANES && !work->same_tile; other++)
            if (positions_inside(plan, work, Y, other) != tile.rows ||
                positions_inside(plan, work, X, other) != tile.cols)
                tile.lanes[other] = 0;
        add_tile(totals, &tile);
        waiting &= ~tile.lanes;
    }
}

/* Gives each lane its share's piece of this turn, and returns the lanes that have one. */
static vmask assign_lanes(lane_work *work, const depthwise_plan *plan, int64_t group,
                          int64_t turn) {
    const int64_t channels = plan->target.channels, batch = plan->target.batch;
    int64_t share = group * LANES / channels, channel = group * LANES % channels;
    int64_t tile = (turn * plan->shares + share) / batch,
            example = (turn * plan->shares + share) % batch;
    vmask active = {0};
    work->same_tile = true;
    for (int l = 0, is_active = tile < plan->tiles; l < LANES; l++) {
        active[l] = -is_active;
        work->example[l] = example, work->channel[l] = channel;
        set_tile(work, l, plan, tile);
        if (!is_active || ++channel < channels) continue;
        channel = 0;
        is_active = ++share < plan->shares && (example + 1 < batch || tile + 1 < plan->tiles);
        if (is_active && ++example == batch) example = 0, tile++, work->same_tile &= l == LANES - 1;
    }
    return active;
}

static int sum_groups(void *context, int64_t begin, int64_t end) {
    const weights_job *job = context;
    const depthwise_plan *plan = job->plan;
    const int64_t taps = plan->taps, room = taps + TAPS_AT_ONCE;
    const int64_t pixels =
        room + plan->source_pixels + plan->target_pixels + spare_pixels(plan->source_pixels);
    vec *totals = sd_scratch((size_t)pixels * VEC_BYTES);
    if (!totals) return SD_NO_MEMORY;
    vec *source = totals + room, *target = source + plan->source_pixels,
        *spare = target + plan->target_pixels;
    const int64_t turns = sd_ceil_div(plan->target.batch * plan->tiles, plan->shares);
    for (int64_t group = begin; group < end; group++) {
        double *partial = job->partial + group * LANES * taps;
        const int64_t lanes = sd_min(LANES, plan->shares * plan->target.channels - group * LANES);
        memset(partial, 0, (size_t)(lanes * taps) * sizeof(double));
        for (int64_t turn = 0; turn < turns;) {
            memset(totals, 0, (size_t)room * VEC_BYTES);
            for (int64_t stop = sd_min(turns, turn + TILES_PER_SUM); turn < stop; turn++) {
                lane_work work;
                lane_tiles tiles;
                int64_t inputs[LANES];
                const vmask active = assign_lanes(&work, plan, group, turn);
                if (!vany(active)) continue;
                find_tiles(&tiles, plan, true, job->data[SOURCE], &work,
                           input_channels(inputs, plan, &work));
                read_tiles(source, plan->source_pitch, &tiles, spare);
                find_tiles(&tiles, plan, false, job->data[TARGET], &work, work.channel);
                read_tiles(target, plan->target_pitch, &tiles, spare);
                add_tiles(totals, (band){.plan = plan, .source = source, .target = target}, &work,
                          active);
            }
            for (int64_t l = 0; l < lanes; l++)
                for (int64_t t = 0; t < taps; t++) partial[l * taps + t] += totals[t][l];
        }
    }
    return SD_OK;
}

int SD_TYPED(sd_depthwise_weights)(const sd_plan *base, char *const *data) {
    const depthwise_plan *plan = (const depthwise_plan *)base->state;
    const depthwise_image *weight = &plan->weight;
    const int64_t count = weight->channels * plan->taps, cols = weight->size[X];
    const size_t bytes = (size_t)(plan->shares * count) * sizeof(double);
    weights_job job = {plan, data, sd_allocate(bytes)};
    if (!job.partial) return SD_NO_MEMORY;
    const int status = sd_parallel_for(
        sd_ceil_div(plan->shares * weight->channels, LANES),
        plan->grain * plan->shares / (plan->target.batch * plan->tiles), sum_groups, &job);
    if (status == SD_OK) {
        for (int64_t share = 1; share < plan->shares; share++)
            for (int64_t i = 0; i < count; i++) job.partial[i] += job.partial[share * count + i];
        const int64_t together =
            weight->stride[Y] == cols * weight->stride[X] ? weight->size[Y] : 1;
        for (int64_t r = 0; r < weight->size[Y]; r += together)
            sd_convert_block((sd_block){data[WEIGHT] + r * weight->stride[Y],
                                        weight->channel_stride, weight->stride[X]},
                             weight->dtype,
                             sd_dense_block(job.partial + r * cols, plan->taps, sizeof(double)),
                             SD_float64, weight->channels, together * cols);
    }
    sd_release(job.partial, bytes);
    return status;
}
