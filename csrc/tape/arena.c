/* Places for a tape's temporaries: two may share memory if one is last used before the other first.
 */
#include "runtime/heap.h"
#include "tape/tape.h"

typedef struct {
    int64_t last_step, start, end;
} tenant;

typedef struct {
    int64_t start, end;
} gap;

/* The gaps are listed rather than the tenants, of which a backward pass keeps thousands. */
typedef struct {
    SD_LIST(gap) gaps; /* by address */
    int64_t top;       /* all from here on is free */
} arena;

static void remove_gap(arena *a, int64_t i) {
    memmove(a->gaps.at + i, a->gaps.at + i + 1, (size_t)(--a->gaps.count - i) * sizeof(gap));
}

/* Takes the narrowest gap that is wide enough. */
static void move_in(arena *a, tenant *new, int64_t bytes) {
    int64_t best = -1, narrowest = INT64_MAX;
    for (int64_t i = 0; i < a->gaps.count && narrowest > bytes; i++) {
        const int64_t width = a->gaps.at[i].end - a->gaps.at[i].start;
        if (width >= bytes && width < narrowest) best = i, narrowest = width;
    }
    int64_t *start = best < 0 ? &a->top : &a->gaps.at[best].start;
    new->start = *start;
    new->end = *start += bytes;
    if (narrowest == bytes) remove_gap(a, best);
}

static bool move_out(arena *a, const tenant *old) {
    gap freed = {old->start, old->end};
    int64_t i = a->gaps.count;
    while (i > 0 && a->gaps.at[i - 1].start > freed.start) i--;
    if (i < a->gaps.count && a->gaps.at[i].start == freed.end)
        freed.end = a->gaps.at[i].end, remove_gap(a, i);
    if (i > 0 && a->gaps.at[i - 1].end == freed.start)
        freed.start = a->gaps.at[--i].start, remove_gap(a, i);
    if (freed.end == a->top) return a->top = freed.start, true;
    if (!SD_APPEND(a->gaps, freed)) return false;
    memmove(a->gaps.at + i + 1, a->gaps.at + i, (size_t)(a->gaps.count - 1 - i) * sizeof(gap));
    a->gaps.at[i] = freed;
    return true;
}

bool sd_plan_arena(sd_tape *tape) {
    tenant *places = sd_calloc((size_t)tape->buffers.count, sizeof *places);
    if (!places) return false;
    tape->bases = SD_ARENA_BASE + 1;
    for (int64_t b = 1; b < tape->buffers.count; b++) {
        sd_buffer *buffer = &tape->buffers.at[b];
        buffer->base = buffer->kind == SD_TEMPORARY ? SD_ARENA_BASE : tape->bases++;
    }
    for (int64_t s = 0; s < tape->steps.count; s++)
        for (int64_t i = 0; i < tape->steps.at[s].uses; i++)
            places[sd_uses_of(tape, &tape->steps.at[s])[i].buffer].last_step = s;

    arena a = {0};
    bool fits = true;
    for (int64_t s = 0; s < tape->steps.count && fits; s++) {
        sd_use *const first = sd_uses_of(tape, &tape->steps.at[s]);
        sd_use *const end = first + tape->steps.at[s].uses;
        for (const sd_use *use = first; use < end; use++) {
            const sd_buffer *buffer = &tape->buffers.at[use->buffer];
            if (buffer->kind == SD_TEMPORARY && !places[use->buffer].end)
                move_in(&a, &places[use->buffer],
                        sd_round_up(buffer->bytes + !buffer->bytes, SD_CACHE_LINE));
        }
        tape->arena_bytes = sd_max(tape->arena_bytes, a.top);
        for (sd_use *use = first; use < end && fits; use++) {
            tenant *place = &places[use->buffer];
            if (place->end && place->last_step == s) {
                fits = move_out(&a, place);
                place->last_step = -1; /* the step may use it again */
            }
            use->buffer = (int32_t)tape->buffers.at[use->buffer].base, use->offset += place->start;
        }
    }
    sd_free(a.gaps.at), sd_free(places);
    return fits;
}
