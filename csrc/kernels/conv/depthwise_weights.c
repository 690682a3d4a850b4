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
    POSITIONS_PER_FETCH = 16,
    TILES_PER_SUM = 32,
};

typedef struct {
    const depthwise_plan *plan;
    char *const *data;
    double *partial; /* a row for each tap, with the channels of one share after another */
    int64_t pitch;
} weights_job;

typedef struct {
    const depthwise_plan *plan;
    const vec *source, *target;
    int64_t rows, cols;
    lookahead *ahead; /* two, for the next source and target; or NULL */
    vmask lanes;      /* those that count */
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
        for (int64_t left = part->cols; left > 0; left -= POSITIONS_PER_FETCH) {
            if (part->ahead) fetch_step(&part->ahead[0]), fetch_step(&part->ahead[1]);
            const vec *end = gradient + sd_min(left, POSITIONS_PER_FETCH);
            for (; gradient < end; gradient++, pixel += step)
                EACH (t, count) sums[t] = vfma(*gradient, pixel[offset[t]], sums[t]);
        }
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

/* The tiles of one turn of a group of lanes. */
typedef struct {
    lane_work work;
    lane_tiles source, target;
    vmask active;
} turn_work;

SD_NOINLINE void find_turn(turn_work *found, const weights_job *job, int64_t group, int64_t turn) {
    const depthwise_plan *plan = job->plan;
    const lane_work *work = &found->work;
    int64_t inputs[LANES];
    found->active = assign_lanes(&found->work, plan, group, turn);
    find_tiles(&found->source, plan, true, job->data[SOURCE], work,
               input_channels(inputs, plan, work));
    find_tiles(&found->target, plan, false, job->data[TARGET], work, work->channel);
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
    const int64_t steps = sd_ceil_div(taps, TAPS_AT_ONCE) * plan->axis[Y].positions *
                          sd_ceil_div(plan->axis[X].positions, POSITIONS_PER_FETCH);
    lookahead ahead[2];
    const band tile = {plan, source, target, .ahead = plan->looks_ahead ? ahead : NULL};
    turn_work works[2];
    int latest = 0;
    find_turn(&works[latest], job, begin, 0);
    for (int64_t group = begin; group < end; group++) {
        for (int64_t turn = 0; turn < turns;) {
            const bool is_first = turn == 0;
            memset(totals, 0, (size_t)room * VEC_BYTES);
            for (int64_t stop = sd_min(turns, turn + TILES_PER_SUM); turn < stop; turn++) {
                turn_work *now = &works[latest], *next = &works[latest ^= 1];
                if (turn + 1 < turns) find_turn(next, job, group, turn + 1);
                else find_turn(next, job, sd_min(group + 1, end - 1), 0);
                if (!vany(now->active)) continue;
                if (plan->looks_ahead) {
                    look_ahead(&ahead[0], &next->source, steps);
                    look_ahead(&ahead[1], &next->target, steps);
                }
                read_tiles(source, plan->source_pitch, &now->source, spare);
                read_tiles(target, plan->target_pitch, &now->target, spare);
                add_tiles(totals, tile, &now->work, now->active);
            }
            for (int64_t t = 0; t < taps; t++) {
                double *restrict partial = job->partial + t * job->pitch + group * LANES;
                const elem *total = (const elem *)&totals[t];
                for (int l = 0; l < LANES; l++) partial[l] = (is_first ? 0 : partial[l]) + total[l];
            }
        }
    }
    return SD_OK;
}

int SD_TYPED(sd_depthwise_weights)(const sd_plan *base, char *const *data) {
    const depthwise_plan *plan = (const depthwise_plan *)base->state;
    const depthwise_image *weight = &plan->weight;
    const int64_t channels = weight->channels, cols = weight->size[X];
    const int64_t groups = sd_ceil_div(plan->shares * channels, LANES);
    /* An odd number of groups keeps the rows in different sets of the cache. */
    const int64_t pitch = (groups | 1) * LANES;
    const size_t bytes = (size_t)(plan->taps * pitch) * sizeof(double);
    weights_job job = {plan, data, sd_allocate(bytes), pitch};
    if (!job.partial) return SD_NO_MEMORY;
    const int status = sd_parallel_for(
        groups, plan->grain * plan->shares / (plan->target.batch * plan->tiles), sum_groups, &job);
    if (status == SD_OK) {
        for (double *row = job.partial; row < job.partial + plan->taps * pitch; row += pitch)
            for (int64_t share = 1; share < plan->shares; share++)
                for (int64_t c = 0; c < channels; c++) row[c] += row[share * channels + c];
        const int64_t together =
            weight->stride[Y] == cols * weight->stride[X] ? weight->size[Y] : 1;
        for (int64_t r = 0; r < weight->size[Y]; r += together) {
            const sd_block to = {data[WEIGHT] + r * weight->stride[Y], weight->channel_stride,
                                 weight->stride[X]},
                           from = sd_dense_block(job.partial + r * cols * pitch, pitch, 8);
            sd_convert_block(to, weight->dtype, sd_block_transposed(from), SD_float64, channels,
                             together * cols);
        }
    }
    sd_release(job.partial, bytes);
    return status;
}
