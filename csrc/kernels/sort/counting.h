/* Surveying keys, and ordering them by counting when they can take few values. */
#pragma once

#include "kernels/sort/rows.h"

#define sd_survey_keys SD_ISA(sd_survey_keys)
#define sd_argsort_by_counting SD_ISA(sd_argsort_by_counting)

/* What the first words of some keys are like. */
typedef struct {
    int64_t least, greatest;
    int64_t falls;    /* how many are below the one before them */
    uint64_t varying; /* the bits that are not the same in all */
} sd_survey;

/* Of `count` elements from the row's start on, which may run into later rows. */
sd_survey sd_survey_keys(const sd_row *row, int64_t count);

/* How many low bits are the same in all keys. Floats that hold small integers have many. */
SD_INLINE int sd_idle_bits(sd_survey keys) {
    return __builtin_ctzll(keys.varying | UINT64_C(1) << 63);
}

/* Does nothing and returns false if counting would not pay, or finds no memory. */
bool sd_argsort_by_counting(sd_int64 *to, const sd_row *row, sd_survey keys);
