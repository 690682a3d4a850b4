/* Which elements along one axis make up each pooled or resized element.
 *
 * A mapping takes `inputs` to `outputs`. Each output has a span of inputs, and neither end of the
 * span ever moves back, so the outputs that one input reaches form a span too. The transpose is
 * therefore a table of the same form, with outputs as its sources and inputs as its targets. */
#pragma once

#include "runtime/base.h"

#define sd_sources_of SD_ISA(sd_sources_of)
#define sd_sources_about SD_ISA(sd_sources_about)
#define sd_whole_windows SD_ISA(sd_whole_windows)
#define sd_fill_taps SD_ISA(sd_fill_taps)

/* Both as in nn/_separable.py. */
enum { WINDOWS, ADAPTIVE, NEAREST, LINEAR, CUBIC };
enum { UNDIVIDED, BY_INPUTS, BY_PADDED_INPUTS };

enum { MOST_WEIGHTS = 4 }; /* of one output */

typedef struct {
    int kind, division;
    bool is_transposed, aligns_corners;
    int64_t inputs, outputs;
    int64_t size, stride, dilation, padding; /* of WINDOWS */
    double scale;                            /* inputs per output */
    double divisor;                          /* of every output, besides its `division` */
} sd_mapping;

typedef struct {
    int64_t begin, end;
} sd_span;

typedef struct {
    int32_t first, count; /* among the table's sources */
    int32_t weight;       /* where its numbers begin */
} sd_taps;

/* What a sum does with its numbers: there is one for each term, or else one for the total. */
typedef enum { WEIGHTED, SCALED, DIVIDED } sd_weighing;

typedef struct {
    sd_span targets, sources;
    sd_weighing weighing;
    sd_taps *taps; /* for each target */
    void *numbers;
    int64_t capacity; /* of either span */
} sd_tap_table;

/* There is room for the table twice, since a transpose is made from its mapping's own table. */
SD_INLINE int64_t sd_table_bytes(int64_t capacity) {
    return 2 * capacity * (int64_t)(sizeof(sd_taps) + MOST_WEIGHTS * sizeof(double));
}

SD_INLINE sd_tap_table sd_table_in(char *memory, int64_t capacity) {
    char *numbers = memory + 2 * capacity * (int64_t)sizeof(sd_taps);
    return (sd_tap_table){.taps = (sd_taps *)memory, .numbers = numbers, .capacity = capacity};
}

/* PyTorch finds the nearest input in float32, whose roundings decide ties. We follow it as far as
 * float32 can tell the elements apart. */
enum { LONGEST_IN_FLOAT32 = 1 << 23 };

/* For a mapping that is NEAREST, or else changes nothing. */
SD_INLINE int64_t sd_nearest_input(const sd_mapping *m, int64_t output) {
    if (m->kind != NEAREST) return output;
    bool is_short = sd_max(m->inputs, m->outputs) <= LONGEST_IN_FLOAT32;
    int64_t input = is_short ? (int64_t)((float)output * (float)m->scale)
                             : (int64_t)((double)output * m->scale);
    return sd_min(input, m->inputs - 1);
}

SD_INLINE int64_t sd_span_length(sd_span span) { return span.end - span.begin; }

/* A span that holds all the sources of these targets. */
sd_span sd_sources_of(const sd_mapping *mapping, sd_span targets);

/* An estimate, from above, of that span's length for any `count` neighbouring targets. */
int64_t sd_sources_about(const sd_mapping *mapping, int64_t count);

/* Those of the targets, which are WINDOWS, that have all their taps among these sources. */
sd_span sd_whole_windows(const sd_mapping *mapping, sd_span targets, sd_span sources);

/* Fills a table for its spans, leaving out taps beyond its sources. Numbers have `item` bytes. */
void sd_fill_taps(sd_tap_table *table, const sd_mapping *mapping, int item);
