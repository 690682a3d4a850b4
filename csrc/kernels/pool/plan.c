/* Choosing the steps and the tiles. They fix the order of arithmetic, so nothing here depends on
 * the instruction set or the thread count. */
#include "kernels/pool/plan.h"

enum {
    RUN_BYTES = 64,              /* a shorter run wastes lanes */
    LEAST_ROWS = 16,             /* of a turned tile, where they are its run */
    GOOD_TILE_BYTES = 32 << 10,  /* exceeded rather than shorten runs */
    MOST_TILE_BYTES = 256 << 10, /* exceeded never */
    SLIDING_WINDOWS = 128,       /* so many in a row make up for its ends, which go one by one */
    LONGEST_SPAN = 2048,         /* bounds the tables, and the rounding errors of one sum */
    CACHED_BYTES = 2 << 20,      /* a larger operand is worth prefetching */
    GRAIN_BYTES = 64 << 10,
};

SD_INLINE bool is_spatial(int axis) { return axis != PLANES && axis != CHANNELS; }

static bool needs_pass(const sd_separable *s, int axis) {
    const sd_mapping *m = &s->io.mapping[axis];
    const bool is_identity = m->kind == WINDOWS && m->size == 1 && m->stride == 1 && !m->padding;
    return !is_identity || (s->operation == POOL_ARGMAX && m->inputs > 1);
}

static bool should_slide(const sd_separable *s) {
    const sd_mapping *m = &s->io.mapping[WIDTH];
    if (m->kind != WINDOWS || m->is_transposed || s->operation == POOL_ARGMAX) return false;
    const bool is_cheap = m->stride == 1 || (m->dilation == 1 && m->size / 4 < m->stride);
    return is_cheap && s->io.to_size[CHANNELS] == 1 && m->outputs >= SLIDING_WINDOWS;
}

/* The outermost axis whose pass needs a turned tile, or CHANNELS if none does. */
static int choose_turn(const sd_separable *s, const bool *has_pass) {
    int turn = CHANNELS;
    int64_t run = sd_item_size(s->work_dtype) * s->io.to_size[CHANNELS];
    for (int a = WIDTH; a >= DEPTH && run < RUN_BYTES; a--) {
        double rows = 1;
        for (int outer = PLANES; outer < a; outer++)
            rows *= (double)sd_min(s->io.to_size[outer], s->io.from_size[outer]);
        if (has_pass[a] && rows > 2 && (rows >= LEAST_ROWS || turn == CHANNELS)) turn = a;
        run *= sd_min(RUN_BYTES, sd_max(s->io.to_size[a], s->io.from_size[a]));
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
    while (innermost > PLANES && s->io.from_size[innermost] == 1) innermost--;
    return s->io.from_dtype == s->work_dtype &&
           s->io.from_stride[innermost] == sd_item_size(s->work_dtype);
}

/* The tile is turned when it is smallest: first if the other passes enlarge it, or else last. */
static void choose_steps(sd_separable *s, const bool *has_pass, int turn) {
    double growth = 1;
    bool has_straight = false;
    for (int a = DEPTH; a < turn; a++) {
        growth *= (double)s->io.to_size[a] / (double)s->io.from_size[a];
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
    const bool is_writable = s->io.to_dtype == s->work_dtype && s->operation != POOL_ARGMAX;
    if (s->step[s->step_count - 1].axis != COPY && !is_writable) add_step(s, COPY, PLANES);
}

static void set_tile(sd_separable *s, int axis, int64_t size) {
    s->tile[axis] = size;
    s->most_sources[axis] =
        is_spatial(axis) ? sd_max(sd_sources_about(&s->io.mapping[axis], size), 1) : size;
}

/* The most that a tile takes up at any step, or only at those that write a buffer. */
SD_NOINLINE double tile_bytes(const sd_separable *s, bool in_buffers) {
    int64_t size[IMAGE_AXES];
    memcpy(size, s->most_sources, sizeof size);
    double most = 0;
    for (int done = 0; done <= s->step_count; done++) {
        const int axis = done ? s->step[done - 1].axis : COPY;
        if (axis != COPY) size[axis] = s->tile[axis];
        double bytes = sd_item_size(s->work_dtype);
        for (int a = 0; a < IMAGE_AXES; a++) bytes *= (double)size[a];
        const bool is_buffered = done < s->step_count && (done || s->slides);
        if ((is_buffered || !in_buffers) && bytes > most) most = bytes;
    }
    return most;
}

/* Halves the tile along an axis, in multiples of `unit`, until it fits or is one unit long. */
SD_NOINLINE void shrink(sd_separable *s, int axis, int64_t unit, int64_t bytes) {
    while (s->tile[axis] > unit && tile_bytes(s, bytes == MOST_TILE_BYTES) > (double)bytes)
        set_tile(s, axis, sd_round_up(sd_ceil_div(s->tile[axis], 2), unit));
}

static void choose_tile(sd_separable *s, int turn) {
    for (int a = 0; a < IMAGE_AXES; a++) {
        set_tile(s, a, s->io.to_size[a]);
        while (s->tile[a] > 1 && sd_max(s->tile[a], s->most_sources[a]) > LONGEST_SPAN)
            set_tile(s, a, sd_ceil_div(s->tile[a], 2));
    }
    int64_t unit[IMAGE_AXES] = {1, 1, 1, 1, 1}, rows = turn == CHANNELS ? 1 : LEAST_ROWS;
    for (int a = turn - 1; a >= PLANES && rows > 1; a--) {
        unit[a] = rows * sd_clamp(s->io.to_size[a] / s->io.from_size[a], 1, 4);
        rows = sd_ceil_div(rows, sd_min(s->io.to_size[a], s->io.from_size[a]));
    }
    if (turn == CHANNELS) unit[WIDTH] = s->slides ? LONGEST_SPAN : 8;
    for (int a = PLANES; a < turn; a++) shrink(s, a, unit[a], GOOD_TILE_BYTES);
    for (int a = DEPTH; a <= WIDTH; a++) shrink(s, a, LEAST_ROWS, MOST_TILE_BYTES);
    shrink(s, CHANNELS, 64, MOST_TILE_BYTES);
    for (int a = DEPTH; a <= WIDTH; a++) shrink(s, a, 1, MOST_TILE_BYTES);
    /* What still does not fit is the span of one target, which is then taken in parts. */
    for (int a = DEPTH; a <= WIDTH; a++)
        s->most_sources[a] = sd_min(s->most_sources[a], LONGEST_SPAN);
    while (tile_bytes(s, true) > MOST_TILE_BYTES) {
        int longest = DEPTH;
        for (int a = HEIGHT; a <= WIDTH; a++)
            if (s->most_sources[a] > s->most_sources[longest]) longest = a;
        s->most_sources[longest] = sd_ceil_div(s->most_sources[longest], 2);
    }
}

void sd_plan_separable(sd_separable *s, const sd_request *request) {
    const sd_int64 *params = sd_read_images(&s->io, request);
    s->operation = (int)params[0], s->work_dtype = (int)params[1];
    s->pass = s->work_dtype == SD_float32   ? SD_ISA(sd_pass_float32)
              : s->work_dtype == SD_float64 ? SD_ISA(sd_pass_float64)
              : s->work_dtype == SD_int64   ? SD_ISA(sd_pass_int64)
                                            : SD_ISA(sd_pass_uint64);
    bool has_pass[IMAGE_AXES] = {false};
    for (int a = DEPTH; a <= WIDTH; a++) has_pass[a] = needs_pass(s, a);
    has_pass[WIDTH] |= !has_pass[DEPTH] && !has_pass[HEIGHT];
    s->slides = should_slide(s);
    const int turn = s->slides ? CHANNELS : choose_turn(s, has_pass);
    choose_steps(s, has_pass, turn);
    choose_tile(s, turn);

    int last = s->step_count - 1;
    while (s->step[last].axis == COPY) last--;
    s->io.mapping[s->step[last].axis].divisor = *(const sd_float64 *)(params + 2);

    s->prefetches =
        sd_layout_size(&request->operand[1]) > CACHED_BYTES / sd_item_size(s->io.from_dtype);
    s->buffer_bytes = sd_round_up((int64_t)tile_bytes(s, true), SD_CACHE_LINE);
    s->tiles = sd_axes_size(&s->io.batch);
    for (int a = 0; a < IMAGE_AXES; a++) s->tiles *= sd_ceil_div(s->io.to_size[a], s->tile[a]);
    s->grain = sd_ceil_div(GRAIN_BYTES, (int64_t)tile_bytes(s, false));
}
