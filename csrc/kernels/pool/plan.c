/* Choosing the steps and the tiles. They fix the order of arithmetic, so nothing here depends on
 * the instruction set or the thread count. */
#include "kernels/pool/plan.h"

enum {
    RUN_BYTES = 64,              /* a shorter run wastes lanes */
    LEAST_ROWS = 16,             /* of a turned tile, where they are its run */
    GOOD_TILE_BYTES = 32 << 10,  /* exceeded rather than shorten runs */
    MOST_TILE_BYTES = 256 << 10, /* exceeded never */
    LONGEST_SPAN = 2048,         /* bounds the tables, and the rounding errors of one sum */
    GRAIN_BYTES = 64 << 10,
};

SD_INLINE double double_of_bits(const sd_int64 *word) { return *(const sd_float64 *)word; }

SD_INLINE bool is_spatial(int axis) { return axis != PLANES && axis != CHANNELS; }

static void read_request(sd_separable *s, const sd_request *request) {
    const sd_layout *to = &request->operand[0], *from = &request->operand[1];
    const sd_int64 *params = request->params;
    s->operation = (int)params[0], s->work_dtype = (int)params[1];
    s->to_dtype = to->dtype, s->from_dtype = from->dtype;
    const bool is_transposed = params[2], channels_last = params[3];
    const int rank = (int)params[4], first_spatial = to->ndim - rank;
    params += 6;

    sd_layout leading[2] = {*to, *from};
    leading[0].ndim = leading[1].ndim = first_spatial - channels_last;
    sd_axes_broadcast(&s->batch, leading, 2);
    sd_axes_merge(&s->batch, 1);
    const sd_axis planes = s->batch.axis[0];
    s->batch.axis[0].size = 1;
    sd_axes_merge(&s->batch, 0);
    s->to_size[PLANES] = s->from_size[PLANES] = planes.size;
    s->to_stride[PLANES] = planes.stride[0], s->from_stride[PLANES] = planes.stride[1];

    for (int a = DEPTH; a <= CHANNELS; a++) {
        const int own = a == CHANNELS ? first_spatial - 1 : to->ndim - (CHANNELS - a);
        const bool exists = a == CHANNELS ? channels_last : own >= first_spatial;
        s->to_size[a] = exists ? to->shape[own] : 1;
        s->from_size[a] = exists ? from->shape[own] : 1;
        s->to_stride[a] = exists ? to->strides[own] : 0;
        s->from_stride[a] = exists ? from->strides[own] : 0;
        sd_mapping *m = &s->mapping[a];
        *m = (sd_mapping){.size = 1, .stride = 1, .dilation = 1, .divisor = 1};
        m->is_transposed = is_transposed;
        m->inputs = is_transposed ? s->to_size[a] : s->from_size[a];
        m->outputs = is_transposed ? s->from_size[a] : s->to_size[a];
        if (!exists || a == CHANNELS) continue;
        m->kind = (int)params[0], m->division = (int)params[1];
        m->size = params[2], m->stride = params[3], m->dilation = params[4];
        m->padding = params[5], m->aligns_corners = params[6];
        m->scale = double_of_bits(params + 7);
        params += 8;
    }
}

static bool needs_pass(const sd_separable *s, int axis) {
    const sd_mapping *m = &s->mapping[axis];
    const bool is_identity = m->kind == WINDOWS && m->size == 1 && m->stride == 1 && !m->padding;
    return !is_identity || (s->operation == POOL_ARGMAX && m->inputs > 1);
}

/* The outermost axis whose pass needs a turned tile, or CHANNELS if none does. */
static int choose_turn(const sd_separable *s, const bool *has_pass) {
    int turn = CHANNELS;
    int64_t run = sd_item_size(s->work_dtype) * s->to_size[CHANNELS];
    for (int a = WIDTH; a >= DEPTH && run < RUN_BYTES; a--) {
        double rows = 1;
        for (int outer = PLANES; outer < a; outer++)
            rows *= (double)sd_min(s->to_size[outer], s->from_size[outer]);
        if (has_pass[a] && rows > 1 && (rows >= LEAST_ROWS || turn == CHANNELS)) turn = a;
        run *= sd_min(RUN_BYTES, sd_max(s->to_size[a], s->from_size[a]));
    }
    return turn;
}

static void add_step(sd_separable *s, int axis, int outermost) {
    s->step[s->step_count++] = (sd_step){axis, outermost};
}

static void add_passes(sd_separable *s, const bool *has_pass, int begin, int end, int outermost) {
    for (int a = begin; a < end; a++)
        if (has_pass[a]) add_step(s, a, outermost);
}

/* Whether a pass can read the operand where it lies. */
static bool is_readable(const sd_separable *s) {
    int innermost = CHANNELS;
    while (innermost > PLANES && s->from_size[innermost] == 1) innermost--;
    return s->from_dtype == s->work_dtype &&
           s->from_stride[innermost] == sd_item_size(s->work_dtype);
}

/* The tile is turned when it is smallest: first if the other passes enlarge it, or else last. */
static void choose_steps(sd_separable *s, const bool *has_pass, int turn) {
    double growth = 1;
    bool has_straight = false;
    for (int a = DEPTH; a < turn; a++) {
        growth *= (double)s->to_size[a] / (double)s->from_size[a];
        has_straight |= has_pass[a];
    }
    const bool turns = turn != CHANNELS, turns_first = turns && (growth > 1 || !has_straight);
    if (!turns_first) {
        if (!is_readable(s)) add_step(s, COPY, PLANES);
        add_passes(s, has_pass, DEPTH, turn, PLANES);
    }
    if (turns) {
        add_step(s, COPY, turn);
        add_passes(s, has_pass, turn, CHANNELS, turn);
        add_step(s, COPY, PLANES);
    }
    if (turns_first) add_passes(s, has_pass, DEPTH, turn, PLANES);
    const bool is_writable = s->to_dtype == s->work_dtype && s->operation != POOL_ARGMAX;
    if (s->step[s->step_count - 1].axis != COPY && !is_writable) add_step(s, COPY, PLANES);
}

static void set_tile(sd_separable *s, int axis, int64_t size) {
    s->tile[axis] = size;
    s->most_sources[axis] =
        is_spatial(axis) ? sd_max(sd_sources_about(&s->mapping[axis], size), 1) : size;
}

SD_NOINLINE double tile_bytes(const sd_separable *s) {
    double bytes = sd_item_size(s->work_dtype);
    for (int a = 0; a < TILE_AXES; a++) bytes *= (double)sd_max(s->tile[a], s->most_sources[a]);
    return bytes;
}

/* Halves the tile along an axis, in multiples of `unit`, until it fits or is one unit long. */
SD_NOINLINE void shrink(sd_separable *s, int axis, int64_t unit, int64_t bytes) {
    while (s->tile[axis] > unit && tile_bytes(s) > (double)bytes)
        set_tile(s, axis, sd_round_up(sd_ceil_div(s->tile[axis], 2), unit));
}

static void choose_tile(sd_separable *s, int turn) {
    for (int a = 0; a < TILE_AXES; a++) {
        set_tile(s, a, s->to_size[a]);
        while (s->tile[a] > 1 && sd_max(s->tile[a], s->most_sources[a]) > LONGEST_SPAN)
            set_tile(s, a, sd_ceil_div(s->tile[a], 2));
    }
    int64_t unit[TILE_AXES] = {1, 1, 1, 1, 1}, rows = turn == CHANNELS ? 1 : LEAST_ROWS;
    for (int a = turn - 1; a >= PLANES && rows > 1; a--) {
        unit[a] = rows * sd_clamp(s->to_size[a] / s->from_size[a], 1, 4);
        rows = sd_ceil_div(rows, sd_min(s->to_size[a], s->from_size[a]));
    }
    if (turn == CHANNELS) unit[WIDTH] = 8;
    for (int a = PLANES; a < turn; a++) shrink(s, a, unit[a], GOOD_TILE_BYTES);
    for (int a = DEPTH; a <= WIDTH; a++) shrink(s, a, LEAST_ROWS, MOST_TILE_BYTES);
    shrink(s, CHANNELS, 64, MOST_TILE_BYTES);
    for (int a = DEPTH; a <= WIDTH; a++) shrink(s, a, 1, MOST_TILE_BYTES);
    /* What still does not fit is the span of one target, which is then taken in parts. */
    for (int a = DEPTH; a <= WIDTH; a++)
        s->most_sources[a] = sd_min(s->most_sources[a], LONGEST_SPAN);
    for (int a = DEPTH; a <= WIDTH; a++)
        while (s->most_sources[a] > 1 && tile_bytes(s) > MOST_TILE_BYTES)
            s->most_sources[a] = sd_ceil_div(s->most_sources[a], 2);
}

void sd_plan_separable(sd_separable *s, const sd_request *request) {
    read_request(s, request);
    s->pass = s->work_dtype == SD_float32   ? SD_ISA(sd_pass_float32)
              : s->work_dtype == SD_float64 ? SD_ISA(sd_pass_float64)
              : s->work_dtype == SD_int64   ? SD_ISA(sd_pass_int64)
                                            : SD_ISA(sd_pass_uint64);
    bool has_pass[TILE_AXES] = {false};
    for (int a = DEPTH; a <= WIDTH; a++) has_pass[a] = needs_pass(s, a);
    has_pass[WIDTH] |= !has_pass[DEPTH] && !has_pass[HEIGHT];
    const int turn = choose_turn(s, has_pass);
    choose_steps(s, has_pass, turn);
    choose_tile(s, turn);

    int last = s->step_count - 1;
    while (s->step[last].axis == COPY) last--;
    s->mapping[s->step[last].axis].divisor = double_of_bits(request->params + 5);

    s->buffer_bytes = sd_round_up((int64_t)tile_bytes(s), SD_CACHE_LINE);
    s->tiles = sd_axes_size(&s->batch);
    for (int a = 0; a < TILE_AXES; a++) s->tiles *= sd_ceil_div(s->to_size[a], s->tile[a]);
    s->grain = sd_ceil_div(GRAIN_BYTES, s->buffer_bytes);
}
