/* The inner loop of an elementwise operation, as the engine in map.c calls it. */
#pragma once

#include "runtime/base.h"

#define SD_MAX_LANES 64

typedef struct {
    int64_t count;    /* never below the loop's `lanes` */
    unsigned scalars; /* bit i: operand i is one value, stored `lanes` times */
    /* Contiguous and in the loop's dtypes. Operand 0 is the output; it may be an input as well. */
    char *data[SD_MAX_OPERANDS];
} sd_run;

typedef struct {
    const char *name; /* NULL ends a table */
    void (*run)(const sd_run *run);
    uint8_t cost;  /* time per element relative to an addition; it decides when threads pay */
    uint8_t lanes; /* elements per step */
    uint8_t inputs;
    uint8_t dtype[SD_MAX_OPERANDS];
} sd_loop;

/* Walks a run in steps of `lanes` elements, with no separate code for the tail: the first step
 * computes the last `lanes` elements into `last`, before any output is written, and
 * sd_next_step stores them at the end. */
typedef struct {
    char *to;
    const char *a, *b, *c;
    const char *next[3];
    int64_t advance[3], out_bytes;
    char *out, *out_last, *last;
} sd_stepper;

/* `items` holds the element size of the output and of three inputs, with 0 for unused ones. */
SD_INLINE sd_stepper sd_first_step(const sd_run *run, char *last, int lanes, const int items[4]) {
    sd_stepper s = {.to = last, .last = last, .out = run->data[0], .out_bytes = lanes * items[0]};
    const char *tail[3] = {0};
    s.out_last = s.out + (run->count - lanes) * items[0];
    for (int i = 0; i < 3 && items[i + 1]; i++) {
        int item = run->scalars >> (i + 1) & 1 ? 0 : items[i + 1];
        s.next[i] = run->data[i + 1];
        s.advance[i] = lanes * item;
        tail[i] = s.next[i] + (run->count - lanes) * item;
    }
    s.a = tail[0], s.b = tail[1], s.c = tail[2];
    return s;
}

SD_INLINE bool sd_next_step(sd_stepper *s) {
    if (SD_UNLIKELY(s->out >= s->out_last)) {
        memcpy(s->out_last, s->last, (size_t)s->out_bytes);
        return false;
    }
    s->to = s->out, s->a = s->next[0], s->b = s->next[1], s->c = s->next[2];
    s->out += s->out_bytes;
    /* Processors fetch ahead by themselves, but not across pages, and less for stores. */
    __builtin_prefetch(s->out + 512, 1);
    __builtin_prefetch(s->a + 2048);
    if (s->advance[1]) __builtin_prefetch(s->b + 2048);
    for (int i = 0; i < 3; i++)
        s->next[i] = (const char *)((uintptr_t)s->next[i] + (uintptr_t)s->advance[i]);
    return true;
}
