/* What the engine of update.c and the rules of rules.c agree on. */
#pragma once

#include "runtime/base.h"

/* Python has the same numbers. */
enum { SD_MOMENTUM, SD_DESCENT, SD_MOMENTS, SD_ADAM, SD_CLIP, SD_UPDATE_RULES };

enum { MOST_PARTS = 3, MOST_INPUTS = 2, MOST_FACTORS = 8 };

/* What a rule makes of its settings, once per launch. */
typedef struct {
    double factor[MOST_FACTORS];
    unsigned unread; /* bit i: input i is not needed */
    bool keeps_all;  /* the result is the old value */
} sd_update_factors;

/* Contiguous whole vectors in the rule's dtype. `out[i]` may be `old[i]`. */
typedef struct {
    int64_t bytes;
    int parts, inputs;
    char *out[MOST_PARTS], *old[MOST_PARTS], *input[MOST_INPUTS];
} sd_update_run;

typedef struct {
    /* `progress` is the number of this step, or for clipping the norm that was found. */
    sd_update_factors (*derive)(const sd_float64 *settings, const void *progress);
    void (*apply)(const sd_update_run *run, const sd_update_factors *factors);
} sd_update_rule;

extern const sd_update_rule SD_ISA(sd_update_rules_float32)[SD_UPDATE_RULES];
extern const sd_update_rule SD_ISA(sd_update_rules_float64)[SD_UPDATE_RULES];
