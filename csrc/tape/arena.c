/* Places for a tape's temporaries: two may share memory if one is last used before the other first.
 */
#include "runtime/heap.h"
#include "tape/tape.h"

typedef struct {
    int64_t last_step, start, end;
} tenant;

typedef SD_LIST(tenant) tenants; /* by address */

/* Evicts those whose time is over, and takes the narrowest gap that is wide enough. */
static bool move_in(tenants *all, int64_t step, tenant *new, int64_t bytes) {
    int64_t kept = 0, end = 0, best = -1, narrowest = INT64_MAX;
    for (int64_t i = 0; i < all->count; i++) {
        const tenant other = all->at[i];
        if (other.last_step < step) continue;
        if (other.start - end >= bytes && other.start - end < narrowest)
            best = kept, narrowest = other.start - end, new->start = end;
        all->at[kept++] = other, end = other.end;
    }
    if (best < 0) best = kept, new->start = end;
    new->end = new->start + bytes, all->count = kept;
    if (!SD_APPEND(*all, *new)) return false;
    memmove(all->at + best + 1, all->at + best, (size_t)(kept - best) * sizeof *new);
    all->at[best] = *new;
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

    tenants present = {0};
    bool fits = true;
    for (int64_t s = 0; s < tape->steps.count && fits; s++)
        for (int64_t i = 0; i < tape->steps.at[s].uses && fits; i++) {
            sd_use *use = sd_uses_of(tape, &tape->steps.at[s]) + i;
            const sd_buffer *buffer = &tape->buffers.at[use->buffer];
            tenant *place = &places[use->buffer];
            if (buffer->kind == SD_TEMPORARY && !place->end)
                fits = move_in(&present, s, place,
                               sd_round_up(buffer->bytes + !buffer->bytes, SD_CACHE_LINE));
            tape->arena_bytes = sd_max(tape->arena_bytes, place->end);
            use->buffer = (int32_t)buffer->base, use->offset += place->start;
        }
    sd_free(present.at), sd_free(places);
    return fits;
}
