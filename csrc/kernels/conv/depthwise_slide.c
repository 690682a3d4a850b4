/* The forward product and the input gradient, which both slide a window over a source. A pixel
 * adds its taps in the plan's order, in bursts of runs.
 * Built once for each of: float32 float64 */
#include "kernels/conv/depthwise_tiles.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"
#include "simd/unroll.h"

enum { TARGET, SOURCE, WEIGHT, BIAS };
enum { MAX_BLOCK = 8, BURST = 32 };

typedef struct {
    const depthwise_plan *plan;
    char *const *data;
} slide_job;

/* One burst of taps along one row of positions. */
typedef struct {
    const depthwise_plan *plan;
    const depthwise_run *runs, *end;
    const vec *weights, *source;
    vec *target;
    const vec *bias;  /* what the sums are added to, or NULL for what the target holds */
    lookahead *ahead; /* two: this target's and the next source's; or NULL */
} row_job;

/* Each pixel is loaded once for all the taps of a run that meet it. */
SD_INLINE void add_run(vec *sums, int block, const vec *pixels, const vec *weights,
                       int64_t tap_step, int length) {
    vec weight[MAX_RUN];
    EACH (t, length) weight[t] = weights[t * tap_step];
    EACH (i, block + length - 1) {
        const vec pixel = pixels[i];
        EACH (t, length)
            if (i - t >= 0 && i - t < block) sums[i - t] = vfma(weight[t], pixel, sums[i - t]);
    }
}

SD_INLINE void slide_blocks(const row_job *row, int block, bool strided) {
    const depthwise_axis *axis = &row->plan->axis[X];
    const int64_t step = strided ? axis->step : 1, phases = axis->phases,
                  tap_step = row->plan->tap_step;
    const row_job at = *row;
    const vec *source = at.source;
    vec *target = at.target;
    for (int64_t left = axis->positions; left > 0; left -= block, source += block * step) {
        if (at.ahead) fetch_step(&at.ahead[0]), fetch_step(&at.ahead[1]);
        vec sums[MAX_BLOCK] = {0};
        for (const depthwise_run *run = at.runs; run < at.end; run++) {
            const vec *pixels = source + run->offset, *weights = at.weights + run->tap;
            if (strided) {
                EACH (k, block) sums[k] = vfma(*weights, *pixels, sums[k]), pixels += step;
            } else if (run->length == 3) add_run(sums, block, pixels, weights, tap_step, 3);
            else if (run->length == 4) add_run(sums, block, pixels, weights, tap_step, 4);
            else if (run->length == 1) add_run(sums, block, pixels, weights, tap_step, 1);
            else add_run(sums, block, pixels, weights, tap_step, 2);
        }
        if (at.bias) {
            const vec bias = *at.bias;
            EACH (k, block) *target = sums[k] + bias, target += phases;
        } else {
            EACH (k, block) *target = sums[k] + *target, target += phases;
        }
    }
}

SD_NOINLINE void slide_row(const row_job *row) {
    const bool strided = row->plan->axis[X].step > 1;
    switch (row->plan->block) {
    case 4: strided ? slide_blocks(row, 4, true) : slide_blocks(row, 4, false); break;
    case 7: strided ? slide_blocks(row, 7, true) : slide_blocks(row, 7, false); break;
    default: strided ? slide_blocks(row, 8, true) : slide_blocks(row, 8, false); break;
    }
}

/* The zeros around an output's gradient are no terms of the input's, so a weight that is not
 * finite must not meet them. Other lanes get the bits that slide_row gives. */
SD_NOINLINE void slide_row_inside(const row_job *row, const lane_tiles *tiles, int64_t y) {
    const depthwise_plan *plan = row->plan;
    for (int64_t x = 0; x < plan->axis[X].positions; x++) {
        vec sum = {0}, *target = row->target + x * plan->axis[X].phases;
        for (const depthwise_run *run = row->runs; run < row->end; run++)
            for (int t = 0; t < run->length; t++) {
                const int64_t offset = run->offset + t + x;
                const int64_t at[2] = {y + offset / plan->source_pitch,
                                       offset % plan->source_pitch};
                vec weight = row->weights[run->tap + t * plan->tap_step];
                for (int l = 0; l < LANES; l++)
                    for (int a = 0; a < 2; a++) {
                        const int64_t place = tiles->corner[a][tiles->same_corner ? 0 : l] + at[a];
                        if ((place < 0 || place >= plan->source.size[a]) &&
                            !__builtin_isfinite(weight[l]))
                            weight[l] = 0;
                    }
                sum = vfma(weight, row->source[offset], sum);
            }
        *target = sum + *(row->bias ? row->bias : target);
    }
}

static bool are_finite(const vec *values, int64_t count) {
    vmask bad = {0};
    for (int64_t i = 0; i < count; i++) bad |= values[i] - values[i] != 0;
    return !vany(bad);
}

static void slide_tile(const depthwise_plan *plan, vec *target, const vec *source,
                       const lane_tiles *source_tiles, const vec *weights, const vec *bias,
                       lookahead *ahead) {
    const depthwise_axis *y = &plan->axis[Y], *x = &plan->axis[X];
    const bool plain = plan->product == FORWARD || are_finite(weights, plan->taps);
    row_job row = {.plan = plan, .weights = weights, .ahead = ahead};
    for (int64_t r = 0; r < y->positions; r++) {
        row.source = source + r * y->step * plan->source_pitch;
        const int16_t *start = plan->phase_start;
        for (int64_t i = 0; i < y->phases; i++)
            for (int64_t j = 0; j < x->phases; j++, start++) {
                row.target = target + (r * y->phases + i) * plan->target_pitch + j;
                row.end = plan->runs + start[0], row.bias = bias;
                do {
                    row.runs = row.end;
                    row.end += sd_min(BURST, plan->runs + start[1] - row.runs);
                    if (plain) slide_row(&row);
                    else slide_row_inside(&row, source_tiles, r);
                    row.bias = NULL;
                } while (row.end < plan->runs + start[1]);
            }
    }
}

/* Whole vectors of planes come first, tile by tile. The planes left over share vectors. */
static void assign_lanes(lane_work *work, const depthwise_plan *plan, int64_t group) {
    const int64_t channels = plan->target.channels, planes = plan->target.batch * channels;
    const int64_t first = sd_min(group / plan->tiles, planes / LANES) * LANES,
                  count = sd_min(LANES, planes - first);
    const int64_t piece = group * LANES - first * plan->tiles;
    int64_t tile = piece / count, plane = first + piece % count;
    int64_t example = plane / channels, channel = plane % channels;
    work->same_tile = true;
    set_tile(work, 0, plan, tile);
    for (int l = 0; l < LANES; l++) {
        work->example[l] = example, work->channel[l] = channel;
        if (count < LANES) set_tile(work, l, plan, tile);
        if (plane + 1 < first + count) {
            plane++;
            if (++channel == channels) channel = 0, example++;
        } else if (l + 1 < LANES && tile + 1 < plan->tiles) {
            tile++, plane = first, example = first / channels, channel = first % channels;
            work->same_tile = false;
        }
    }
}

/* The planes of the source that add to one of the target. */
SD_INLINE int64_t terms(const depthwise_plan *plan) {
    return plan->product == FORWARD ? 1 : plan->multiplier;
}

/* Each lane's tile of the source for one term, and the plane of the weight that goes with it. */
SD_NOINLINE void find_sources(lane_tiles *tiles, int64_t *filters, const slide_job *job,
                              const lane_work *work, int64_t term) {
    const depthwise_plan *plan = job->plan;
    int64_t inputs[LANES];
    for (int l = 0; l < LANES; l++) filters[l] = work->channel[l] * terms(plan) + term;
    find_tiles(tiles, plan, true, job->data[SOURCE], work,
               plan->product == FORWARD ? input_channels(inputs, plan, work) : filters);
}

static int slide_groups(void *context, int64_t begin, int64_t end) {
    const slide_job *job = context;
    const depthwise_plan *plan = job->plan;
    const int64_t largest = sd_max(plan->taps, sd_max(plan->source_pixels, plan->target_pixels));
    const int64_t pixels =
        plan->taps + plan->source_pixels + plan->target_pixels + spare_pixels(largest);
    vec *weights = sd_scratch((size_t)pixels * VEC_BYTES);
    if (!weights) return SD_NO_MEMORY;
    vec *source = weights + plan->taps, *target = source + plan->source_pixels,
        *spare = target + plan->target_pixels;
    const int64_t steps = plan->target_pixels / plan->block;
    lane_work works[2];
    lookahead ahead[2];
    assign_lanes(&works[begin & 1], plan, begin);
    for (int64_t group = begin; group < end; group++) {
        const lane_work *work = &works[group & 1];
        lane_work *next = &works[~group & 1];
        lane_tiles tiles, targets;
        int64_t filters[LANES];
        assign_lanes(next, plan, sd_min(group + 1, end - 1));
        find_tiles(&targets, plan, false, job->data[TARGET], work, work->channel);
        if (plan->looks_ahead) {
            look_ahead(&ahead[0], &targets, steps);
            find_sources(&tiles, filters, job, next, 0);
            look_ahead(&ahead[1], &tiles, steps);
        }
        vec bias = {0};
        if (plan->has_bias) {
            find_planes(&tiles, &plan->bias, job->data[BIAS], work->channel);
            read_tiles(&bias, 1, &tiles, spare);
        }
        for (int64_t term = 0; term < terms(plan); term++) {
            lane_tiles planes;
            find_sources(&tiles, filters, job, work, term);
            find_planes(&planes, &plan->weight, job->data[WEIGHT], filters);
            read_tiles(weights, plan->weight.size[X], &planes, spare);
            read_tiles(source, plan->source_pitch, &tiles, spare);
            slide_tile(plan, target, source, &tiles, weights, term ? NULL : &bias,
                       plan->looks_ahead ? ahead : NULL);
        }
        write_tiles(target, plan->target_pitch, &targets, spare);
    }
    return SD_OK;
}

int SD_TYPED(sd_depthwise_slide)(const sd_plan *base, char *const *data) {
    const depthwise_plan *plan = (const depthwise_plan *)base->state;
    slide_job job = {plan, data};
    const int64_t pieces = plan->target.batch * plan->target.channels * plan->tiles;
    return sd_parallel_for(sd_ceil_div(pieces, LANES), plan->grain, slide_groups, &job);
}
