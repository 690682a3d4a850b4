/* Which elements along one axis make up each pooled or resized element.
 *
 * A mapping takes `inputs` to `outputs`. Each output has a span of inputs, and neither end of the
 * span ever moves back, so the outputs that one input reaches form a span too. The transpose is
 * therefore a table of the same form, with outputs as its sources and inputs as its targets. */
#pragma once

#include "runtime/base.h"

#define sd_sources_of SD_ISA(sd_sources_of)
#define sd_sources_about SD_ISA(sd_sources_about)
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
    void *numbers; /* room for MOST_WEIGHTS times the longer span */
} sd_tap_table;

SD_INLINE int64_t sd_span_length(sd_span span) { return span.end - span.begin; }

/* A span that holds all the sources of these targets. */
sd_span sd_sources_of(const sd_mapping *mapping, sd_span targets);

/* An estimate, from above, of that span's length for any `count` neighbouring targets. */
int64_t sd_sources_about(const sd_mapping *mapping, int64_t count);

/* Fills a table for its spans, leaving out taps beyond its sources. Numbers have `item` bytes. */
void sd_fill_taps(sd_tap_table *table, const sd_mapping *mapping, int item);
