/* Finding the runs of a tape that can go tile by tile; see fusion.h.
 *
 * Tiles finish in any order. So within a run, memory that is written may be reached only through
 * one layout at one address: a shifted read of it, as in a stencil that works in place, ends the
 * run. */
#include "runtime/heap.h"
#include "tape/fusion.h"
#include "tape/tape.h"

enum { SMALL_ELEMENTS = 2048 }; /* so few are quick to read in any order */

/* An operand of a launch. Its strides are along the axes of the group, if it is in one. */
typedef struct {
    sd_use use;
    int dtype;
    int64_t low, high, stride[SD_FUSED_AXES];
    int64_t uses; /* within the group */
} access;

typedef struct {
    sd_tape *tape;
    const sd_kernel *map, *reduce, *fused;
    int64_t *uses_of; /* each buffer, on the whole tape */
    int64_t written;  /* steps; they replace those that have been read */

    /* The group that is growing. `axis` lists those longer than 1, counted from the last. */
    sd_layout shape;
    int axes, axis[SD_FUSED_AXES], slots, stages;
    access slot[SD_MAX_SLOTS];
    sd_stage stage[SD_MAX_STAGES];
    sd_step first;
} scheduler;

static access access_of(const scheduler *s, const sd_step *step, int i) {
    const sd_plan *plan = step->plan;
    return (access){sd_uses_of(s->tape, step)[i], .low = plan->low[i], .high = plan->high[i]};
}

static bool may_meet(const sd_tape *tape, const access *a, const access *b) {
    const sd_buffer *first = &tape->buffers.at[a->use.buffer],
                    *second = &tape->buffers.at[b->use.buffer];
    if (first != second && (first->kind < SD_INPUT || second->kind < SD_INPUT)) return false;
    const int64_t apart =
        (int64_t)(second->address - first->address) + b->use.offset - a->use.offset;
    return apart + b->low < a->high && a->low < apart + b->high;
}

static bool is_same(const access *a, const access *b) {
    return a->use.buffer == b->use.buffer && a->use.offset == b->use.offset &&
           a->dtype == b->dtype && !memcmp(a->stride, b->stride, sizeof a->stride);
}

static bool conflicts(const scheduler *s, const access *a, const access *b) {
    return (a->use.writes || b->use.writes) && may_meet(s->tape, a, b);
}

static void set_layout(const scheduler *s, access *to, const sd_layout *layout) {
    to->dtype = layout->dtype;
    for (int d = 0; d < s->axes; d++) {
        const int own = layout->ndim - 1 - s->axis[d];
        to->stride[d] = own >= 0 && layout->shape[own] > 1 ? layout->strides[own] : 0;
    }
}

static bool has_shape(const scheduler *s, const sd_layout *layout) {
    return layout->ndim == s->shape.ndim &&
           !memcmp(layout->shape, s->shape.shape, (size_t)layout->ndim * sizeof(int64_t));
}

/* Starts an empty group whose axes are in the order of `out`. */
static bool take_shape(scheduler *s, const sd_layout *out) {
    s->shape = *out, s->axes = 0;
    for (int own = out->ndim - 1; own >= 0; own--) {
        if (out->shape[own] == 1) continue;
        if (s->axes == SD_FUSED_AXES || !out->shape[own]) return false;
        int d = s->axes++;
        for (;
             d && sd_abs(out->strides[out->ndim - 1 - s->axis[d - 1]]) > sd_abs(out->strides[own]);
             d--)
            s->axis[d] = s->axis[d - 1];
        s->axis[d] = out->ndim - 1 - own;
    }
    return s->axes > 0;
}

static int64_t size_along(const scheduler *s, int d) {
    return s->shape.shape[s->shape.ndim - 1 - s->axis[d]];
}

/* Transposed operands are left to the elementwise engine, which has tiles for them. */
static bool suits_rows(const scheduler *s, const access *x) {
    const bool is_small = sd_layout_size(&s->shape) <= SMALL_ELEMENTS;
    int64_t reach = sd_item_size(x->dtype);
    for (int d = 0; d < s->axes; d++) {
        const int64_t step = sd_abs(x->stride[d]);
        if (x->use.writes && step < reach) return false; /* it might overlap itself */
        if (!is_small && step && step < sd_abs(x->stride[0])) return false;
        reach += step * (size_along(s, d) - 1);
    }
    return true;
}

/* Adds an elementwise launch to the group if it can join. */
static bool join(scheduler *s, const sd_step *step) {
    sd_request request;
    sd_read_request(&request, step->plan->request);
    if (s->stages ? !has_shape(s, request.operand) : !take_shape(s, request.operand)) return false;
    if (s->stages == SD_MAX_STAGES || s->slots + request.count > SD_MAX_SLOTS) return false;

    sd_stage stage = {.loop = (const sd_loop *)(uintptr_t)request.params[0],
                      .count = request.count};
    int slots = s->slots;
    for (int i = request.count - 1; i >= 0; i--) {
        access x = access_of(s, step, i);
        set_layout(s, &x, &request.operand[i]);
        if (!suits_rows(s, &x)) return false;
        int same = slots;
        for (int k = 0; k < slots; k++)
            if (is_same(&x, &s->slot[k])) same = k;
            else if (conflicts(s, &x, &s->slot[k])) return false;
        if (same == slots) s->slot[slots++] = x;
        stage.slot[i] = (uint8_t)same;
    }
    if (!stage.loop && stage.slot[0] == stage.slot[1]) return true; /* as `x[i] += y` ends with */
    for (int i = 0; i < request.count; i++) s->slot[stage.slot[i]].uses++;
    s->slot[stage.slot[0]].use.writes = true;
    if (!s->stages) s->first = *step;
    s->slots = slots, s->stage[s->stages++] = stage;
    return true;
}

static bool is_private(const scheduler *s, const access *x, int further_uses) {
    return s->tape->buffers.at[x->use.buffer].kind == SD_TEMPORARY && x->use.writes &&
           s->uses_of[x->use.buffer] == x->uses + further_uses;
}

static void merge_axes(const scheduler *s, sd_fusion *f) {
    for (int d = 0; d < s->axes; d++) {
        const int last = f->axes - 1;
        bool merges = d > 0;
        for (int k = 0; k < s->slots && merges; k++)
            merges = f->slot[k].operand < 0 ||
                     s->slot[k].stride[d] == f->slot[k].stride[last] * f->size[last];
        if (merges) {
            f->size[last] *= size_along(s, d);
            continue;
        }
        for (int k = 0; k < s->slots; k++) f->slot[k].stride[f->axes] = s->slot[k].stride[d];
        f->size[f->axes++] = size_along(s, d);
    }
    if (f->axes == 1) f->size[f->axes++] = 1;
}

/* Writes the group as one step, with the `reduction` of slot `reduced` if there is one. */
static int emit_fusion(scheduler *s, const sd_step *reduction, int reduced) {
    sd_tape *tape = s->tape;
    sd_plan *plan =
        sd_calloc(1, sizeof *plan + sizeof(sd_fusion) + (size_t)s->slots * sizeof(sd_slot));
    if (!plan || !SD_APPEND(tape->fusions, plan)) return sd_free(plan), SD_NO_MEMORY;
    sd_fusion *f = (sd_fusion *)plan->state;
    f->slots = s->slots, f->stages = s->stages, f->reduced = reduced;
    memcpy(f->stage, s->stage, (size_t)s->stages * sizeof *s->stage);
    const int64_t first_use = tape->uses.count;
    for (int k = 0; k < s->slots; k++) {
        const bool in_memory = !is_private(s, &s->slot[k], k == reduced);
        f->slot[k] = (sd_slot){s->slot[k].dtype, .operand = in_memory ? plan->count++ : -1};
        if (in_memory && !SD_APPEND(tape->uses, s->slot[k].use)) return SD_NO_MEMORY;
    }
    if (reduction) {
        const sd_use out = *sd_uses_of(tape, reduction);
        f->reduction = reduction->plan, plan->count++;
        if (!SD_APPEND(tape->uses, out)) return SD_NO_MEMORY;
    }
    merge_axes(s, f);
    int status = s->fused->prepare(plan, NULL);
    if (status != SD_OK) return status;
    tape->steps.at[s->written++] = (sd_step){plan, first_use, plan->count, SD_CANNOT_FAIL};
    s->slots = s->stages = 0;
    return SD_OK;
}

static bool end_group(scheduler *s) {
    if (s->stages > 1) return emit_fusion(s, NULL, -1) == SD_OK;
    if (s->stages) s->tape->steps.at[s->written++] = s->first;
    s->slots = s->stages = 0;
    return true;
}

static bool depends_on_group(const scheduler *s, const sd_step *step, int operands) {
    for (int i = 0; i < operands; i++) {
        const access x = access_of(s, step, i);
        for (int k = 0; k < s->slots; k++)
            if (conflicts(s, &x, &s->slot[k])) return true;
    }
    return false;
}

/* The slot that a reduction reads, if nothing else does after the group and it is dense; or -1. */
static int reduced_slot(const scheduler *s, const sd_step *step) {
    sd_request request;
    sd_read_request(&request, step->plan->request);
    if (!has_shape(s, &request.operand[1]) || depends_on_group(s, step, 1)) return -1;
    access x = access_of(s, step, 1);
    set_layout(s, &x, &request.operand[1]);
    int64_t dense = sd_item_size(x.dtype);
    for (int d = 0; d < s->axes; dense *= size_along(s, d++))
        if (x.stride[d] != dense) return -1;
    for (int k = 0; k < s->slots; k++)
        if (is_same(&x, &s->slot[k]) && is_private(s, &s->slot[k], 1)) return k;
    return -1;
}

static bool schedule(scheduler *s, const sd_step *step) {
    const sd_kernel *kernel = step->call == SD_CANNOT_FAIL ? step->plan->kernel : NULL;
    if (kernel == s->map && join(s, step)) return true;
    const int reduced = kernel == s->reduce && s->stages ? reduced_slot(s, step) : -1;
    if (reduced >= 0) {
        int status = emit_fusion(s, step, reduced);
        if (status != SD_UNSUPPORTED) return status == SD_OK;
    }
    /* Work on the side, such as on a scalar, goes ahead of the group rather than cut it in two. */
    const bool overtakes = kernel && s->stages &&
                           4 * step->plan->largest <= sd_layout_size(&s->shape) &&
                           !depends_on_group(s, step, step->plan->count);
    if (!overtakes && !end_group(s)) return false;
    if (overtakes || kernel != s->map || !join(s, step)) s->tape->steps.at[s->written++] = *step;
    return true;
}

bool sd_fuse_steps(sd_tape *tape) {
    scheduler *s = sd_malloc(sizeof *s);
    int64_t *uses_of = sd_calloc((size_t)tape->buffers.count, sizeof *uses_of);
    bool is_fine = s && uses_of;
    if (is_fine) {
        s->tape = tape, s->uses_of = uses_of, s->written = s->slots = s->stages = 0;
        s->map = (const sd_kernel *)sd_find_kernel("map");
        s->reduce = (const sd_kernel *)sd_find_kernel("reduce");
        s->fused = (const sd_kernel *)sd_find_kernel("fused");
        for (int64_t n = 0; n < tape->steps.count; n++)
            for (int64_t i = 0; i < tape->steps.at[n].uses; i++)
                uses_of[sd_uses_of(tape, &tape->steps.at[n])[i].buffer]++;
        for (int64_t n = 0; n < tape->steps.count && is_fine; n++) {
            const sd_step step = tape->steps.at[n];
            is_fine = schedule(s, &step);
        }
        is_fine = is_fine && end_group(s);
        tape->steps.count = s->written;
    }
    sd_free(s), sd_free(uses_of);
    return is_fine;
}
