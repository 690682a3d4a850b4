/* Building and running a tape. */
#include "tape/tape.h"

#include "runtime/heap.h"
#include "tape/fusion.h"

bool sd_make_room(void *array, int64_t *room, int64_t count, size_t item) {
    if (count <= *room) return true;
    void *larger = sd_realloc(*(void **)array, (size_t)(2 * count + 30) * item);
    if (larger) *(void **)array = larger, *room = 2 * count + 30;
    return larger;
}

/* A launch is dead if it cannot fail, and writes only to temporaries that no live one uses later.
 */
static bool drop_dead_steps(sd_tape *tape) {
    bool *is_needed = sd_calloc((size_t)tape->buffers.count, sizeof *is_needed);
    if (!is_needed) return false;
    sd_step *const end = tape->steps.at + tape->steps.count, *kept = end;
    for (int64_t s = tape->steps.count - 1; s >= 0; s--) {
        const sd_step step = tape->steps.at[s];
        const sd_use *use = sd_uses_of(tape, &step);
        bool is_live = step.call != SD_CANNOT_FAIL;
        for (int i = 0; i < step.plan->count; i++)
            is_live |= use[i].writes && (is_needed[use[i].buffer] ||
                                         tape->buffers.at[use[i].buffer].kind != SD_TEMPORARY);
        if (!is_live) continue;
        for (int64_t i = 0; i < step.uses; i++) is_needed[use[i].buffer] = true;
        *--kept = step;
    }
    tape->steps.count = end - kept;
    if (kept != end) memmove(tape->steps.at, kept, (size_t)tape->steps.count * sizeof *kept);
    sd_free(is_needed);
    return true;
}

bool sd_build_tape(sd_tape *tape) {
    if (!drop_dead_steps(tape)) return false;
    int64_t work = 0;
    for (int64_t s = 0; s < tape->steps.count && work <= SD_BRIEF_ELEMENTS; s++)
        work += sd_min(tape->steps.at[s].plan->largest, SD_BRIEF_ELEMENTS) + 1;
    tape->is_brief = work <= SD_BRIEF_ELEMENTS;
    return sd_fuse_steps(tape) && sd_plan_arena(tape);
}

/* The recording has shown that no launch overlaps its own operands, so they run unchecked. */
int sd_run_tape(const sd_tape *tape, char *const *bases, const sd_step **failed) {
    char *data[SD_MAX_SLOTS + 1];
    for (int64_t s = 0; s < tape->steps.count; s++) {
        const sd_step *step = *failed = &tape->steps.at[s];
        const sd_use *use = sd_uses_of(tape, step);
        for (int i = 0; i < step->plan->count; i++)
            data[i] = (char *)((uintptr_t)bases[use[i].buffer] + (uintptr_t)use[i].offset);
        int status = step->plan->run(step->plan, data);
        if (status != SD_OK) return status;
    }
    return SD_OK;
}

void sd_free_tape(sd_tape *tape) {
    for (int64_t i = 0; i < tape->fusions.count; i++) sd_free(tape->fusions.at[i]);
    sd_free(tape->fusions.at), sd_free(tape->steps.at), sd_free(tape->uses.at),
        sd_free(tape->buffers.at);
    *tape = (sd_tape){0};
}
