/* Turns an expression on vectors into an inner loop, for the dtype being built.
 *
 * A loops file defines `name_op` functions, lists them in LOOPS as X(shape, name, cost), and ends
 * by including table.inc. Each shape is a function here, with its lanes, number of inputs and
 * dtypes in `shape_SIGNATURE`. */
#pragma once

#include "kernels/loop.h"
#include "simd/arithmetic.h"

enum {
    UNROLL = VEC_BYTES == 32 ? 2 : 1, /* a cache line per step, where that keeps the code small */
    STEP_BYTES = UNROLL * VEC_BYTES,
    STEP_LANES = UNROLL * LANES,
};

#define EACH_VECTOR _Pragma("GCC unroll 2") for (int at = 0; at < STEP_BYTES; at += VEC_BYTES)

#define map1_SIGNATURE STEP_LANES, 1, {DTYPE, DTYPE}
SD_INLINE void map1(const sd_run *run, vec op(vec)) {
    char last[STEP_BYTES];
    sd_stepper s = sd_first_step(run, last, STEP_LANES, (int[4]){ITEM, ITEM});
    do {
        EACH_VECTOR store(s.to + at, op(load(s.a + at)));
    } while (sd_next_step(&s));
}

#define map2_SIGNATURE STEP_LANES, 2, {DTYPE, DTYPE, DTYPE}
SD_INLINE void map2(const sd_run *run, vec op(vec, vec)) {
    char last[STEP_BYTES];
    sd_stepper s = sd_first_step(run, last, STEP_LANES, (int[4]){ITEM, ITEM, ITEM});
    do {
        EACH_VECTOR store(s.to + at, op(load(s.a + at), load(s.b + at)));
    } while (sd_next_step(&s));
}

#define map3_SIGNATURE STEP_LANES, 3, {DTYPE, DTYPE, DTYPE, DTYPE}
SD_INLINE void map3(const sd_run *run, vec op(vec, vec, vec)) {
    char last[STEP_BYTES];
    sd_stepper s = sd_first_step(run, last, STEP_LANES, (int[4]){ITEM, ITEM, ITEM, ITEM});
    do {
        EACH_VECTOR store(s.to + at, op(load(s.a + at), load(s.b + at), load(s.c + at)));
    } while (sd_next_step(&s));
}

/* Tests take as many vectors per step as give one vector of booleans. */
typedef union {
    vmask vectors[ITEM];
    SD_PASTE(sd_int, PART_BITS) parts[VEC_BYTES * PARTS];
} step_masks;

SD_INLINE void store_booleans(char *restrict to, const step_masks *masks) {
    for (int i = 0; i < VEC_BYTES; i++) to[i] = masks->parts[i * PARTS] & 1;
}

#define test1_SIGNATURE VEC_BYTES, 1, {SD_boolean, DTYPE}
SD_INLINE void test1(const sd_run *run, vmask op(vec)) {
    char last[VEC_BYTES];
    sd_stepper s = sd_first_step(run, last, VEC_BYTES, (int[4]){1, ITEM});
    do {
        step_masks masks;
        for (int k = 0; k < ITEM; k++) masks.vectors[k] = op(load(s.a + k * VEC_BYTES));
        store_booleans(s.to, &masks);
    } while (sd_next_step(&s));
}

#define test2_SIGNATURE VEC_BYTES, 2, {SD_boolean, DTYPE, DTYPE}
SD_INLINE void test2(const sd_run *run, vmask op(vec, vec)) {
    char last[VEC_BYTES];
    sd_stepper s = sd_first_step(run, last, VEC_BYTES, (int[4]){1, ITEM, ITEM});
    do {
        step_masks masks;
        for (int k = 0; k < ITEM; k++)
            masks.vectors[k] = op(load(s.a + k * VEC_BYTES), load(s.b + k * VEC_BYTES));
        store_booleans(s.to, &masks);
    } while (sd_next_step(&s));
}

/* The first input is a boolean, which `op` gets as a mask. */
#define masked2_SIGNATURE VEC_BYTES, 3, {DTYPE, SD_boolean, DTYPE, DTYPE}
SD_INLINE void masked2(const sd_run *run, vec op(vmask, vec, vec)) {
    char last[VEC_BYTES * ITEM];
    sd_stepper s = sd_first_step(run, last, VEC_BYTES, (int[4]){ITEM, 1, ITEM, ITEM});
    do {
        step_masks masks;
        for (int i = 0; i < VEC_BYTES; i++)
            for (int part = 0; part < PARTS; part++) masks.parts[i * PARTS + part] = -(s.a[i] != 0);
        for (int k = 0, at = 0; k < ITEM; k++, at += VEC_BYTES)
            store(s.to + at, op(masks.vectors[k], load(s.b + at), load(s.c + at)));
    } while (sd_next_step(&s));
}
