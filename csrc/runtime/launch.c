/* Prepares plans and launches them. */
#include "runtime/plan.h"

int sd_run_nothing(const sd_plan *plan, char *const *data) {
    (void)plan, (void)data;
    return SD_OK;
}

size_t sd_plan_size(uintptr_t kernel) {
    return sizeof(sd_plan) + ((const sd_kernel *)kernel)->state_size;
}

static void measure_span(const sd_layout *layout, int64_t *low, int64_t *high) {
    *low = *high = 0;
    if (sd_layout_size(layout) == 0) return;
    *high = sd_item_size(layout->dtype);
    for (int d = 0; d < layout->ndim; d++) {
        int64_t reach = (layout->shape[d] - 1) * layout->strides[d];
        *(reach < 0 ? low : high) += reach;
    }
}

int sd_prepare(uintptr_t address, uintptr_t kernel, const char *packed) {
    sd_plan *plan = (sd_plan *)address;
    plan->kernel = (const sd_kernel *)kernel, plan->request = (const sd_int64 *)packed;
    if ((plan->count = (int)*plan->request) > SD_MAX_OPERANDS) return SD_UNSUPPORTED;
    sd_request request;
    sd_read_request(&request, plan->request);
    for (int i = 0; i < request.count; i++) {
        measure_span(&request.operand[i], &plan->low[i], &plan->high[i]);
        plan->largest = sd_max(plan->largest, sd_layout_size(&request.operand[i]));
    }
    return plan->kernel->prepare(plan, &request);
}

/* Overlap goes by address: plans know no offsets, and two storages can wrap one buffer. An empty
 * operand's address may be anything, even one within a result that was just allocated. */
SD_INLINE int launch(const sd_plan *plan, char *const *data, int count) {
    uintptr_t out = (uintptr_t)data[0];
    for (int i = 1; i < count; i++) {
        uintptr_t in = (uintptr_t)data[i];
        bool meets =
            in + plan->low[i] < out + plan->high[0] && out + plan->low[0] < in + plan->high[i];
        if (SD_UNLIKELY(meets) && plan->high[0] && plan->high[i] &&
            !(in == out && plan->may_be_output >> i & 1))
            return SD_OVERLAP;
    }
    return plan->run(plan, data);
}

int sd_launch(uintptr_t address, const uintptr_t *addresses) {
    const sd_plan *plan = (const sd_plan *)address;
    char *data[SD_MAX_OPERANDS] = {0};
    for (int i = 0; i < plan->count; i++) data[i] = (char *)addresses[i];
    return launch(plan, data, plan->count);
}

int sd_run_program(const char *program, const uintptr_t *addresses) {
    int status = SD_OK;
    for (const sd_int64 *step = (const sd_int64 *)program; *step && !status;
         step = sd_next_launch(step)) {
        uintptr_t bound[SD_MAX_OPERANDS];
        for (int i = 0; i < step[1]; i++)
            bound[i] = addresses[step[2 + 2 * i]] + (uintptr_t)step[3 + 2 * i];
        status = sd_launch((uintptr_t)*step, step[1] ? bound : addresses);
    }
    return status;
}

int sd_is_brief(const char *program) {
    int64_t left = SD_BRIEF_ELEMENTS;
    for (const sd_int64 *step = (const sd_int64 *)program; *step && left >= 0;
         step = sd_next_launch(step))
        left -= ((const sd_plan *)(uintptr_t)*step)->largest;
    return left >= 0;
}
