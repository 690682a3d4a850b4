/* A tape: the launches of one call of a function, in a form that can run on other memory.
 *
 * Launches name memory by buffer and offset. What the recording saw of the addresses of buffers
 * that came from outside holds for every replay as far as overlap goes, since python/replay.c
 * checks that; so those addresses can decide which launches depend on each other. */
#pragma once

#include "runtime/plan.h"

typedef enum {
    SD_SCALARS,   /* buffer 0: the Python numbers among the operands */
    SD_TEMPORARY, /* allocated by the function, and gone by its end */
    SD_RESULT,    /* allocated by the function, and anew by each replay */
    SD_INPUT,     /* given to each replay */
    SD_CAPTURED,  /* the same memory in each replay */
} sd_buffer_kind;

typedef struct {
    sd_buffer_kind kind;
    bool is_written;
    bool varies;       /* its values may differ between replays */
    uintptr_t address; /* while recording */
    int64_t bytes;     /* of one that the function allocated */
    int64_t low, high; /* what launches reach of one from outside, from its address */
    int64_t base;      /* once it is built: its place among a replay's addresses */
} sd_buffer;

typedef struct {
    int32_t buffer;
    bool writes;
    int64_t offset;
} sd_use;

/* A launch has a use for each operand of its plan. If it may refuse a value, it has the number of a
 * `call`, whose operands follow as further uses, so that they are at hand to explain the refusal.
 */
typedef struct {
    const sd_plan *plan;
    int64_t first_use, uses, call;
} sd_step;

enum { SD_CANNOT_FAIL = -1, SD_ARENA_BASE = 1 };

/* An array that grows. */
#define SD_LIST(type) struct { type *at; int64_t count, room; }
#define SD_APPEND(list, ...) \
    (sd_make_room(&(list).at, &(list).room, (list).count + 1, sizeof *(list).at) && \
     ((list).at[(list).count++] = (__VA_ARGS__), true))

bool sd_make_room(void *array, int64_t *room, int64_t count, size_t item);

typedef struct {
    SD_LIST(sd_buffer) buffers;
    SD_LIST(sd_use) uses;
    SD_LIST(sd_step) steps;
    SD_LIST(sd_plan *) fusions; /* the plans that the tape owns */
    int64_t bases, arena_bytes;
    bool is_brief;
} sd_tape;

SD_INLINE sd_use *sd_uses_of(const sd_tape *tape, const sd_step *step) {
    return tape->uses.at + step->first_use;
}

/* Drops dead launches, fuses the rest, and gives temporaries places in the arena. From then on a
 * use names a base rather than a buffer: 0 for the scalars, SD_ARENA_BASE, and then one for each
 * other buffer in order. False means that memory ran out, as for the two stages below. */
bool sd_build_tape(sd_tape *tape);
bool sd_fuse_steps(sd_tape *tape);
bool sd_plan_arena(sd_tape *tape);

/* Gives an sd_status, and the step that failed if one did. */
int sd_run_tape(const sd_tape *tape, char *const *bases, const sd_step **failed);

void sd_free_tape(sd_tape *tape);
