/* Runs the plan of plan.h, a tile at a time. */
#include "kernels/block.h"
#include "kernels/pool/plan.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum { FETCHED_RUN_BYTES = 1024 }; /* shorter runs lie so close that the processor fetches them */

/* Part of an operand, or a buffer. Either pointer may be null. */
typedef struct {
    char *values, *indices;
    int value_dtype, index_dtype;
    int64_t stride[IMAGE_AXES];
    bool is_operand;
} box;

typedef struct {
    sd_span targets[IMAGE_AXES], sources[IMAGE_AXES];
} tile;

typedef struct {
    const sd_separable *plan;
    char *const *data;
} job;

typedef struct {
    const sd_separable *plan;
    char *buffers[3]; /* the steps take turns with two, and the third is for sliding */
    sd_tap_table tables[IMAGE_AXES];
    char *operand; /* at the first element of the present batch */
} workspace;

SD_INLINE int64_t arrays_in_buffer(const sd_separable *s) {
    return s->operation == POOL_ARGMAX ? 2 : 1;
}

/* A dense box. If it has indices, they begin `capacity` bytes after its values. */
SD_NOINLINE box buffer_box(const sd_separable *s, char *memory, int64_t capacity,
                           const int64_t *size, int outermost) {
    int64_t stride = sd_item_size(s->work_dtype);
    box made = {memory,        s->operation == POOL_ARGMAX ? memory + capacity : NULL,
                s->work_dtype, stride == 4 ? SD_int32 : SD_int64,
                {0},           false};
    for (int place = IMAGE_AXES - 1; place >= 0; place--) {
        const int a = (outermost + place) % IMAGE_AXES;
        made.stride[a] = stride;
        stride *= size[a];
    }
    return made;
}

SD_INLINE box moved(box whole, int64_t offset) {
    if (whole.values) whole.values += offset;
    if (whole.indices) whole.indices += offset;
    return whole;
}

/* The axes of two boxes but one, in the target's order and merged; there are at least two. */
SD_NOINLINE void pair_axes(sd_axes *axes, const box *to, const box *from, const int64_t *size,
                           int left_out, int outermost) {
    axes->count = 0, axes->operands = 2;
    for (int place = IMAGE_AXES - 1; place >= 0; place--) {
        const int a = (outermost + place) % IMAGE_AXES;
        if (a == left_out || size[a] == 1) continue;
        sd_axis *axis = &axes->axis[axes->count++];
        axis->size = size[a], axis->stride[0] = to->stride[a], axis->stride[1] = from->stride[a];
    }
    sd_axes_merge(axes, 2);
}

/* Takes an axis out of a cursor's way, and returns it. */
SD_INLINE sd_axis take_axis(sd_axes *axes, int position) {
    const sd_axis taken = axes->axis[position];
    axes->axis[position].size = 1;
    return taken;
}

SD_NOINLINE void copy_box(const box *to, const box *from, const int64_t *size, int outermost) {
    sd_axes axes;
    pair_axes(&axes, to, from, size, COPY, outermost);
    int densest = 1;
    for (int d = 2; d < axes.count; d++)
        if (sd_abs(axes.axis[d].stride[1]) < sd_abs(axes.axis[densest].stride[1])) densest = d;
    const sd_axis cols = take_axis(&axes, 0), rows = take_axis(&axes, densest);
    sd_cursor at;
    sd_cursor_seek(&at, &axes, 0);
    for (int64_t left = sd_axes_size(&axes); left > 0; left--, sd_cursor_next(&at, &axes))
        for (int is_index = 0; is_index < 2; is_index++) {
            char *target = is_index ? to->indices : to->values;
            char *source = is_index ? from->indices : from->values;
            if (!target || !source) continue;
            sd_convert_block((sd_block){target + at.offset[0], rows.stride[0], cols.stride[0]},
                             is_index ? to->index_dtype : to->value_dtype,
                             (sd_block){source + at.offset[1], rows.stride[1], cols.stride[1]},
                             is_index ? from->index_dtype : from->value_dtype, rows.size,
                             cols.size);
        }
}

SD_INLINE sd_pass_side side_of(const box *whole, int64_t offset, int axis, int64_t row_stride) {
    const box part = moved(*whole, offset);
    return (sd_pass_side){part.values, part.indices, part.stride[axis], row_stride};
}

SD_INLINE bool same_span(sd_span a, sd_span b) { return a.begin == b.begin && a.end == b.end; }

SD_NOINLINE void pass_box(workspace *w, sd_span targets, sd_span sources, const box *to,
                          const box *from, const int64_t *size, sd_step step) {
    const sd_separable *s = w->plan;
    const int a = step.axis, item = sd_item_size(s->work_dtype);
    sd_tap_table *table = &w->tables[a];
    if (!same_span(table->targets, targets) || !same_span(table->sources, sources)) {
        table->targets = targets, table->sources = sources;
        sd_fill_taps(table, &s->io.mapping[a], item);
    }
    sd_pass pass = {.operation = s->operation, .table = table, .run_bytes = item, .index_step = 1};
    pass.dilation = s->io.mapping[a].dilation;
    for (int inner = a + 1; inner <= WIDTH; inner++) pass.index_step *= s->io.from_size[inner];

    sd_axes axes;
    pair_axes(&axes, to, from, size, a, step.outermost);
    const bool has_run = axes.axis[0].stride[0] == item && axes.axis[0].stride[1] == item;
    if (has_run) pass.run_bytes *= take_axis(&axes, 0).size;
    const sd_axis rows = take_axis(&axes, has_run);
    pass.rows = rows.size;
    if (from->is_operand && s->prefetches && pass.run_bytes >= FETCHED_RUN_BYTES)
        pass.fetch_ahead = sd_max(1, s->io.from_size[a] / s->io.to_size[a]) * from->stride[a];
    sd_cursor at;
    sd_cursor_seek(&at, &axes, 0);
    for (int64_t left = sd_axes_size(&axes); left > 0; left--, sd_cursor_next(&at, &axes)) {
        pass.to = side_of(to, at.offset[0], a, rows.stride[0]);
        pass.from = side_of(from, at.offset[1], a, rows.stride[1]);
        s->pass(&pass);
    }
}

/* The pass along the width, where whole windows take the place of channels: all have the taps of
 * the first. If they lie more than an element apart, each tap is copied to a run of its own. */
static void slide(workspace *w, const tile *t, const box *to, const box *from,
                  const int64_t *size) {
    const sd_separable *s = w->plan;
    const sd_mapping *m = &s->io.mapping[WIDTH];
    const sd_step step = {WIDTH, PLANES};
    const sd_span targets = t->targets[WIDTH], sources = t->sources[WIDTH];
    const sd_span whole = sd_whole_windows(m, targets, sources);
    const box after = moved(*to, (whole.end - targets.begin) * to->stride[WIDTH]);
    if (targets.begin < whole.begin)
        pass_box(w, (sd_span){targets.begin, whole.begin}, sources, to, from, size, step);
    if (whole.end < targets.end)
        pass_box(w, (sd_span){whole.end, targets.end}, sources, &after, from, size, step);
    if (whole.begin == whole.end) return;

    const sd_span model = {whole.begin, whole.begin + 1}, its_sources = sd_sources_of(m, model);
    int64_t part[IMAGE_AXES] = {size[PLANES], size[DEPTH], size[HEIGHT], m->size, 1};
    const int64_t bytes =
        part[PLANES] * part[DEPTH] * part[HEIGHT] * m->size * sd_item_size(s->work_dtype);
    const int64_t most = m->stride == 1 ? size[WIDTH] : s->buffer_bytes / bytes;
    for (int64_t window = whole.begin; window < whole.end; window += most) {
        part[CHANNELS] = sd_min(most, whole.end - window);
        const int64_t first = window * m->stride - m->padding - sources.begin;
        box results = moved(*to, (window - targets.begin) * to->stride[WIDTH]);
        box taps = moved(*from, first * from->stride[WIDTH]);
        results.stride[CHANNELS] = to->stride[WIDTH];
        taps.stride[CHANNELS] = m->stride * from->stride[WIDTH];
        if (m->stride > 1) {
            const box runs = buffer_box(s, w->buffers[2], 0, part, PLANES);
            copy_box(&runs, &taps, part, PLANES);
            taps = runs;
        }
        pass_box(w, model, its_sources, &results, &taps, part, step);
    }
}

SD_NOINLINE void run_steps(workspace *w, const tile *t, const box *result) {
    const sd_separable *s = w->plan;
    box from = {.values = w->operand, .value_dtype = s->io.from_dtype, .is_operand = true};
    int64_t size[IMAGE_AXES];
    for (int a = 0; a < IMAGE_AXES; a++) {
        from.values += t->sources[a].begin * (from.stride[a] = s->io.from_stride[a]);
        size[a] = sd_span_length(t->sources[a]);
    }
    for (int i = 0; i < s->step_count; i++) {
        const sd_step step = s->step[i];
        if (step.axis != COPY) size[step.axis] = sd_span_length(t->targets[step.axis]);
        box to = i + 1 == s->step_count
                     ? *result
                     : buffer_box(s, w->buffers[i % 2], s->buffer_bytes, size, step.outermost);
        if (step.axis == WIDTH && s->slides) {
            slide(w, t, &to, &from, size);
        } else if (step.axis != COPY) {
            pass_box(w, t->targets[step.axis], t->sources[step.axis], &to, &from, size, step);
        } else {
            copy_box(&to, &from, size, step.outermost);
            if (!from.indices) to.indices = NULL;
        }
        from = to;
    }
}

static int make_tile(workspace *w, const tile *t, const box *result);

/* Makes a tile from each half of its sources along an axis, and combines the two. */
SD_NOINLINE __attribute__((cold)) int make_by_halves(workspace *w, const tile *t, const box *result,
                                                     int axis) {
    const sd_separable *s = w->plan;
    int64_t size[IMAGE_AXES], bytes = sd_item_size(s->work_dtype);
    for (int a = 0; a < IMAGE_AXES; a++) bytes *= size[a] = sd_span_length(t->targets[a]);
    const size_t room = (size_t)(3 * bytes * arrays_in_buffer(s));
    char *memory = sd_allocate(room);
    if (!memory) return SD_NO_MEMORY;
    const box first = buffer_box(s, memory, 3 * bytes, size, PLANES);
    const box second = moved(first, bytes), both = moved(second, bytes);
    tile low = *t, high = *t;
    low.sources[axis].end = high.sources[axis].begin += sd_span_length(t->sources[axis]) / 2;
    int status = make_tile(w, &low, &first);
    if (status == SD_OK) status = make_tile(w, &high, &second);
    if (status == SD_OK) {
        float single = 1;
        double one = 1;
        void *number = s->work_dtype == SD_float32 ? (void *)&single : &one;
        const sd_tap_table table = {{0, 1}, {0, 2}, SCALED, &(sd_taps){0, 2, 0}, number, 0};
        s->pass(&(sd_pass){.operation = s->operation,
                           .to = {both.values, both.indices, 0, 0},
                           .from = {first.values, first.indices, bytes, 0},
                           .table = &table,
                           .rows = 1,
                           .run_bytes = bytes,
                           .dilation = 1});
        copy_box(result, &both, size, PLANES);
    }
    sd_release(memory, room);
    return status;
}

static int make_tile(workspace *w, const tile *t, const box *result) {
    for (int a = DEPTH; a <= WIDTH; a++)
        if (sd_span_length(t->sources[a]) > w->plan->most_sources[a])
            return make_by_halves(w, t, result, a);
    run_steps(w, t, result);
    return SD_OK;
}

static bool open_workspace(workspace *w, const sd_separable *s) {
    const int64_t buffer = s->buffer_bytes * arrays_in_buffer(s);
    int64_t bytes = (2 + s->slides) * buffer, tables[IMAGE_AXES];
    for (int a = DEPTH; a <= WIDTH; a++) {
        tables[a] = bytes;
        bytes += sd_table_bytes(sd_max(s->tile[a], s->most_sources[a]));
    }
    char *memory = sd_scratch((size_t)bytes);
    if (!memory) return false;
    *w = (workspace){.plan = s, .buffers = {memory, memory + buffer, memory + 2 * buffer}};
    for (int a = DEPTH; a <= WIDTH; a++)
        w->tables[a] = sd_table_in(memory + tables[a], sd_max(s->tile[a], s->most_sources[a]));
    return true;
}

/* Neighbouring tiles share rows of the operand, and the table of the width, which is the longest.
 */
static const int TILE_ORDER[IMAGE_AXES] = {CHANNELS, HEIGHT, DEPTH, PLANES, WIDTH};

static int make_tiles(void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const sd_separable *s = work->plan;
    workspace w;
    if (!open_workspace(&w, s)) return SD_NO_MEMORY;
    tile t = {0};
    for (int64_t number = begin; number < end; number++) {
        box result = {.value_dtype = s->io.to_dtype, .index_dtype = s->io.to_dtype};
        int64_t rest = number, offset = 0;
        for (int place = 0; place < IMAGE_AXES; place++) {
            const int a = TILE_ORDER[place];
            sd_span targets = {0, s->io.to_size[a]};
            if (s->tile[a] < s->io.to_size[a]) {
                const int64_t pieces = sd_ceil_div(s->io.to_size[a], s->tile[a]);
                targets.begin = rest % pieces * s->tile[a], rest /= pieces;
                targets.end = sd_min(targets.begin + s->tile[a], targets.end);
            }
            offset += targets.begin * (result.stride[a] = s->io.to_stride[a]);
            if (same_span(targets, t.targets[a])) continue;
            t.targets[a] = t.sources[a] = targets;
            if (a == PLANES || a == CHANNELS) continue;
            sd_span *sources = &t.sources[a];
            *sources = sd_sources_of(&s->io.mapping[a], targets);
            /* Targets with no source get one that their taps leave out, so no box is empty. */
            sources->begin = sd_min(sources->begin, s->io.from_size[a] - 1);
            sources->end = sd_max(sources->end, sources->begin + 1);
        }
        sd_cursor batch;
        sd_cursor_seek(&batch, &s->io.batch, rest);
        w.operand = work->data[1] + batch.offset[1];
        *(s->operation == POOL_ARGMAX ? &result.indices : &result.values) =
            work->data[0] + batch.offset[0] + offset;
        const int status = make_tile(&w, &t, &result);
        if (status != SD_OK) return status;
    }
    return SD_OK;
}

static int run(const sd_plan *plan, char *const *data) {
    const sd_separable *s = (const sd_separable *)plan->state;
    return sd_parallel_sweep(s->tiles, s->grain, make_tiles, &(job){s, data});
}

static int prepare(sd_plan *plan, const sd_request *request) {
    plan->run = sd_layout_size(&request->operand[0]) ? run : sd_run_nothing;
    if (plan->run == run) sd_plan_separable((sd_separable *)plan->state, request);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_separable_kernel) = {prepare, sizeof(sd_separable)};
