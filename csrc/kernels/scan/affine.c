/* The recurrence y[i] = a[i] * y[i - 1] + b[i] along one axis, which the derivative of every scan
 * obeys. It starts with y[0] = b[0], and a zero in `a` starts it afresh, even after an infinity.
 *
 * Operands: y, a and b, of one shape, all float64 or all complex128. Parameter: the axis. */
#include "kernels/tuning.h"
#include "runtime/axes.h"
#include "runtime/threads.h"

enum { Y, A, B };
enum { STRIP = 8, INTERLEAVED_STRIP = 512 }; /* lines that advance together, to hide the latency */

typedef struct {
    bool is_complex;
    sd_axis axis;
    sd_cut strip;
    sd_axes lines;
} affine_plan;

typedef struct {
    const affine_plan *plan;
    char *const *data;
} affine_job;

SD_INLINE void step(sd_float64 *y, const sd_float64 *before, const sd_float64 *a,
                    const sd_float64 *b, bool is_complex) {
    if (!before || (a[0] == 0 && (!is_complex || a[1] == 0))) {
        memcpy(y, b, is_complex ? 16 : 8);
    } else if (is_complex) {
        y[0] = a[0] * before[0] - a[1] * before[1] + b[0];
        y[1] = a[0] * before[1] + a[1] * before[0] + b[1];
    } else {
        y[0] = a[0] * before[0] + b[0];
    }
}

SD_INLINE void run_strip(const affine_job *job, const sd_cursor *strip, bool is_complex) {
    const sd_axis along = job->plan->axis, across = job->plan->strip.whole;
    const int64_t width = sd_piece_at(&job->plan->strip, strip);
    char *y = job->data[Y] + strip->offset[Y];
    const char *a = job->data[A] + strip->offset[A], *b = job->data[B] + strip->offset[B];
    for (int64_t i = 0; i < along.size; i++)
        for (int64_t line = 0; line < width; line++) {
            char *to = y + i * along.stride[Y] + line * across.stride[Y];
            step((sd_float64 *)to, i ? (const sd_float64 *)(to - along.stride[Y]) : NULL,
                 (const sd_float64 *)(a + i * along.stride[A] + line * across.stride[A]),
                 (const sd_float64 *)(b + i * along.stride[B] + line * across.stride[B]),
                 is_complex);
        }
}

static int run_strips(void *context, int64_t begin, int64_t end) {
    const affine_job *job = context;
    sd_cursor strip;
    sd_cursor_seek(&strip, &job->plan->lines, begin);
    for (int64_t s = begin; s < end; s++, sd_cursor_next(&strip, &job->plan->lines))
        if (job->plan->is_complex) run_strip(job, &strip, true);
        else run_strip(job, &strip, false);
    return SD_OK;
}

static int run_affine(const sd_plan *base, char *const *data) {
    const affine_plan *plan = (const affine_plan *)base->state;
    affine_job job = {plan, data};
    int64_t grain = GRAIN_BYTES / 24 / plan->strip.piece / plan->axis.size;
    return sd_parallel_for(sd_axes_size(&plan->lines), grain, run_strips, &job);
}

static int prepare_affine(sd_plan *base, const sd_request *request) {
    affine_plan *plan = (affine_plan *)base->state;
    plan->is_complex = request->operand[Y].dtype == SD_complex128;
    base->run = sd_run_nothing;
    if (sd_layout_size(&request->operand[Y]) == 0) return SD_OK;
    sd_axes *lines = &plan->lines;
    sd_axes_broadcast(lines, request->operand, 3);
    sd_axis *axis = &lines->axis[lines->count - 1 - request->params[0]];
    plan->axis = *axis;
    axis->size = 1;
    sd_axes_sort(lines, Y);
    sd_axes_merge(lines, 1);
    bool interleaved = lines->axis[0].stride[Y] < plan->axis.stride[Y];
    plan->strip = sd_axes_cut(lines, 0, interleaved ? INTERLEAVED_STRIP : STRIP);
    base->run = run_affine;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_affine_kernel) = {prepare_affine, sizeof(affine_plan)};
