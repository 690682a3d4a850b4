/* Plans the three products of a depthwise convolution, in one or two dimensions.
 *
 * Operands, none of them empty: (y, x, w[, bias]), (x, y, w[, bias]) or (w, x, y).
 * Parameters: the product, then for each axis the stride, the dilation and the padding before. */
#include "kernels/conv/depthwise.h"

enum {
    /* Pixels in a tile. The least fits L1, and more are taken only to keep its halo a small part,
     * since neighbouring tiles both transpose that. */
    LEAST_TILE = 320,
    USUAL_TILE = 2048,
    LARGEST_TILE = 16384,
    TILE_PER_HALO = 8,
    LONG_ROW = 128,
    /* Work is counted in multiply-adds of vectors. */
    PIXEL_WORK = 12,
    GRAIN_WORK = 12000,
    /* Fetching ahead pays for images beyond L2, if streams are short or sums long enough to hide
       it. */
    NEAR_BYTES = 2 << 20,
    MANY_TAPS = 16,
    ENOUGH_SUMS = 256, /* lanes of a weight gradient, to keep threads busy */
};

typedef struct {
    int64_t size, stride, dilation, before;
} window_axis;

/* `leading` axes come before the spatial ones, and `channel` is one of them. */
static depthwise_image as_image(const sd_layout *layout, int leading, int channel) {
    depthwise_image image = {.dtype = layout->dtype, .batch = 1, .size = {1, 1}};
    image.channels = layout->shape[channel], image.channel_stride = layout->strides[channel];
    if (channel) image.batch = layout->shape[0], image.batch_stride = layout->strides[0];
    for (int d = leading; d < layout->ndim; d++) {
        image.size[d + 2 - layout->ndim] = layout->shape[d];
        image.stride[d + 2 - layout->ndim] = layout->strides[d];
    }
    if (image.size[X] == 1) image.stride[X] = sd_item_size(image.dtype);
    return image;
}

static int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

/* The source's pixel that a tap reads at position 0, and the phase that it adds to. */
static int64_t tap_place(window_axis window, bool transposed, int64_t tap, int64_t *phase) {
    const int64_t pixel = tap * window.dilation - window.before;
    const int64_t strides = transposed ? floor_div(pixel, window.stride) : 0;
    *phase = transposed ? pixel - strides * window.stride : 0;
    return transposed ? -strides : pixel;
}

static depthwise_axis plan_axis(window_axis window, bool transposed, int64_t target_size) {
    int64_t phase;
    const int64_t near = tap_place(window, transposed, 0, &phase),
                  far = tap_place(window, transposed, window.size - 1, &phase);
    const int64_t phases = transposed ? window.stride : 1;
    return (depthwise_axis){
        .step = window.stride / phases,
        .phases = phases,
        .first = sd_min(near, far),
        .reach = sd_abs(far - near) + 1,
        .positions = sd_ceil_div(target_size, phases),
        .tiles = 1,
    };
}

/* A bound on the pixels along an axis of both the source's tile and the target's. */
static int64_t extent(const depthwise_axis *axis) {
    return axis->positions * axis->step * axis->phases + axis->reach - 1;
}

/* Cuts a whole axis into even tiles: `least` of them, or more if they would be over `pixels`. */
static void cut(depthwise_axis *axis, int64_t pixels, int64_t least) {
    const int64_t most = sd_max((pixels - axis->reach + 1) / (axis->step * axis->phases), 1);
    const int64_t all = axis->positions;
    axis->positions = sd_ceil_div(all, sd_max(sd_ceil_div(all, most), least));
    axis->tiles = sd_ceil_div(all, axis->positions);
}

static void plan_tiles(depthwise_plan *plan) {
    depthwise_axis *y = &plan->axis[Y], *x = &plan->axis[X];
    const int64_t limit = sd_clamp(4 * y->reach * x->reach, USUAL_TILE, LARGEST_TILE);
    const int64_t stride = y->step * y->phases;
    const int64_t rows = sd_min(extent(y), TILE_PER_HALO * (y->reach - 1) + stride),
                  cols = sd_min(extent(x), sd_max(LONG_ROW, TILE_PER_HALO * x->reach));
    const int64_t pixels = sd_clamp(rows * cols, LEAST_TILE, limit);
    const int64_t to_fill_lanes = WIDEST / (plan->target.batch * plan->target.channels);
    cut(x, pixels / sd_min(rows, 2 * (y->reach - 1) + stride), to_fill_lanes / y->positions);
    cut(y, pixels / extent(x), to_fill_lanes / x->tiles);
    plan->tiles = y->tiles * x->tiles;

    plan->block = sd_round_up(x->positions, 7) < sd_round_up(x->positions, 8) ? 7 : 8;
    if (x->positions <= 4) plan->block = 4;
    const int64_t computed = sd_round_up(x->positions, plan->block);
    /* With the pixels that a stride passes over, the rows of a whole plane are one run. */
    plan->source_pitch = source_extent(x, computed) + x->step - 1;
    plan->target_pitch = computed * x->phases;
    plan->source_pixels = source_extent(y, y->positions) * plan->source_pitch;
    plan->target_pixels = y->positions * y->phases * plan->target_pitch;
    plan->grain = GRAIN_WORK / (y->positions * computed * plan->taps +
                                PIXEL_WORK * (plan->source_pixels + plan->target_pixels) / 2);
}

/* Lists the taps of each phase in the order of the pixels that they read. */
static void plan_runs(depthwise_plan *plan, const window_axis *window) {
    const bool transposed = plan->product == INPUT_GRADIENT;
    const depthwise_axis *y = &plan->axis[Y], *x = &plan->axis[X];
    const int longest = plan->product != WEIGHT_GRADIENT && x->step == 1 ? MAX_RUN : 1;
    int16_t phase_of[MAX_TAPS], count = 0;
    int32_t offset_of[MAX_TAPS];
    for (int64_t i = 0, tap = 0, row_phase, col_phase; i < window[Y].size; i++) {
        const int64_t row = tap_place(window[Y], transposed, i, &row_phase) - y->first;
        for (int64_t j = 0; j < window[X].size; j++, tap++) {
            const int64_t col = tap_place(window[X], transposed, j, &col_phase) - x->first;
            offset_of[tap] = (int32_t)(row * plan->source_pitch + col);
            phase_of[tap] = (int16_t)(row_phase * x->phases + col_phase);
        }
    }
    plan->tap_step = transposed ? -x->phases : 1;
    for (int phase = 0; phase < y->phases * x->phases; phase++) {
        depthwise_run *run = NULL;
        for (int64_t i = 0; i < plan->taps; i++) {
            const int64_t tap = transposed ? plan->taps - 1 - i : i;
            if (phase_of[tap] != phase) continue;
            if (run && run->length < longest && offset_of[tap] == run->offset + run->length &&
                tap == run->tap + run->length * plan->tap_step)
                run->length++;
            else *(run = &plan->runs[count++]) = (depthwise_run){offset_of[tap], (int16_t)tap, 1};
        }
        plan->phase_start[phase + 1] = count;
    }
}

static int prepare_depthwise(sd_plan *base, const sd_request *request) {
    depthwise_plan *plan = (depthwise_plan *)base->state;
    const sd_layout *operand = request->operand;
    plan->product = (enum depthwise_product)request->params[0];
    const bool transposed = plan->product == INPUT_GRADIENT,
               of_weights = plan->product == WEIGHT_GRADIENT;
    plan->source = as_image(&operand[1], 2, 1);
    plan->target = as_image(&operand[of_weights ? 2 : 0], 2, 1);
    plan->weight = as_image(&operand[of_weights ? 0 : 2], 2, 0);
    plan->has_bias = request->count == 4;
    if (plan->has_bias) plan->bias = as_image(&operand[3], 1, 0);
    plan->multiplier = plan->weight.channels / (transposed ? plan->target : plan->source).channels;
    plan->taps = plan->weight.size[Y] * plan->weight.size[X];

    window_axis window[2] = {{1, 1, 1, 0}};
    const sd_int64 *param = request->params + 1;
    for (int a = 4 - operand[0].ndim; a < 2; a++, param += 3)
        window[a] = (window_axis){plan->weight.size[a], param[0], param[1], param[2]};
    for (int a = 0; a < 2; a++)
        plan->axis[a] = plan_axis(window[a], transposed, plan->target.size[a]);
    if (plan->taps > MAX_TAPS || plan->axis[Y].phases * plan->axis[X].phases > MAX_PHASES)
        return SD_UNSUPPORTED;
    plan_tiles(plan);
    plan_runs(plan, window);
    plan->looks_ahead =
        base->largest > NEAR_BYTES / sd_item_size(operand[0].dtype) &&
        (plan->tiles == 1 || is_channels_last(&plan->source) || plan->taps >= MANY_TAPS);
    plan->shares =
        sd_min(sd_ceil_div(ENOUGH_SUMS, plan->weight.channels), plan->target.batch * plan->tiles);

    if (operand[0].dtype == SD_float64)
        base->run =
            of_weights ? SD_ISA(sd_depthwise_weights_float64) : SD_ISA(sd_depthwise_slide_float64);
    else
        base->run =
            of_weights ? SD_ISA(sd_depthwise_weights_float32) : SD_ISA(sd_depthwise_slide_float32);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_depthwise_kernel) = {prepare_depthwise, sizeof(depthwise_plan)};
