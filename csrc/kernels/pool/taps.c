/* The spans and weights of pooling and resizing, by PyTorch's conventions. */
#include "kernels/pool/taps.h"

/* PyTorch finds the nearest input in float32, whose roundings decide ties. We follow it as far as
 * float32 can tell the elements apart. */
enum { LONGEST_IN_FLOAT32 = 1 << 23 };

SD_INLINE int64_t nearest_input(const sd_mapping *m, int64_t output) {
    if (m->outputs == m->inputs) return output;
    if (m->outputs == 2 * m->inputs) return output / 2;
    bool is_short = sd_max(m->inputs, m->outputs) <= LONGEST_IN_FLOAT32;
    double position = is_short ? (float)output * (float)m->scale : (double)output * m->scale;
    return sd_min((int64_t)position, m->inputs - 1);
}

/* The last input at or before an output's centre, and how far beyond it the centre lies. */
SD_INLINE int64_t input_before(const sd_mapping *m, int64_t output, double *fraction) {
    double at = (double)output;
    at = m->aligns_corners ? at * m->scale : (at + 0.5) * m->scale - 0.5;
    if (m->kind == LINEAR && at < 0) at = 0;
    int64_t input = at < 0 ? -1 : sd_min((int64_t)at, m->inputs - 1);
    *fraction = at - (double)input;
    return input;
}

/* An output's span, which may reach beyond the inputs. */
SD_INLINE sd_span full_span(const sd_mapping *m, int64_t output, double *fraction) {
    int64_t at;
    switch (m->kind) {
    case WINDOWS:
        at = output * m->stride - m->padding;
        return (sd_span){at, at + (m->size - 1) * m->dilation + 1};
    case ADAPTIVE:
        return (sd_span){output * m->inputs / m->outputs,
                         sd_ceil_div((output + 1) * m->inputs, m->outputs)};
    case NEAREST: at = nearest_input(m, output); return (sd_span){at, at + 1};
    default:
        at = input_before(m, output, fraction);
        return m->kind == LINEAR ? (sd_span){at, at + 2} : (sd_span){at - 1, at + 3};
    }
}

SD_INLINE sd_span clipped(sd_span span, sd_span bounds) {
    return (sd_span){sd_clamp(span.begin, bounds.begin, bounds.end),
                     sd_clamp(span.end, bounds.begin, bounds.end)};
}

SD_NOINLINE sd_span span_of(const sd_mapping *m, int64_t output) {
    double fraction;
    return clipped(full_span(m, output, &fraction), (sd_span){0, m->inputs});
}

/* Keys' cubic convolution kernel with a = -3/4, for distances up to 1 and from 1 to 2. */
SD_INLINE double cubic_near(double d) { return (1.25 * d - 2.25) * d * d + 1; }
SD_INLINE double cubic_far(double d) { return ((-0.75 * d + 3.75) * d - 6) * d + 3; }

/* The span of an interpolated output, and a weight for each input in it. The inputs at the edges
 * stand in for those beyond. */
SD_NOINLINE sd_span weigh(const sd_mapping *m, int64_t output, double weights[MOST_WEIGHTS]) {
    double t = 0;
    const sd_span full = full_span(m, output, &t), span = clipped(full, (sd_span){0, m->inputs});
    if (m->kind == LINEAR) {
        weights[0] = 1 - t, weights[1] = t;
    } else {
        weights[0] = cubic_far(1 + t), weights[1] = cubic_near(t);
        weights[2] = cubic_near(1 - t), weights[3] = cubic_far(2 - t);
    }
    if (sd_span_length(span) == sd_span_length(full)) return span;
    double merged[MOST_WEIGHTS] = {0};
    for (int64_t i = full.begin; i < full.end; i++)
        merged[sd_clamp(i, span.begin, span.end - 1) - span.begin] += weights[i - full.begin];
    memcpy(weights, merged, sizeof merged);
    return span;
}

SD_INLINE double divisor_of(const sd_mapping *m, int64_t output) {
    if (m->division == UNDIVIDED) return m->divisor;
    double fraction;
    const int64_t margin = m->division == BY_PADDED_INPUTS ? m->padding : 0;
    const sd_span counted = {-margin, m->inputs + margin};
    return m->divisor * (double)sd_span_length(clipped(full_span(m, output, &fraction), counted));
}

/* The first output whose span has its `end`, or else its beginning, beyond `input`. */
SD_NOINLINE int64_t first_beyond(const sd_mapping *m, int64_t input, bool end) {
    int64_t low = 0, high = m->outputs;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        sd_span span = span_of(m, middle);
        if ((end ? span.end : span.begin) > input) high = middle;
        else low = middle + 1;
    }
    return low;
}

sd_span sd_sources_of(const sd_mapping *m, sd_span targets) {
    if (!m->is_transposed)
        return (sd_span){span_of(m, targets.begin).begin, span_of(m, targets.end - 1).end};
    return (sd_span){first_beyond(m, targets.begin, true), first_beyond(m, targets.end - 1, false)};
}

int64_t sd_sources_about(const sd_mapping *m, int64_t count) {
    const int64_t all = m->is_transposed ? m->outputs : m->inputs;
    double step = m->scale, width = m->kind == CUBIC ? 5 : m->kind == LINEAR ? 3 : 2;
    if (m->kind == WINDOWS)
        step = (double)m->stride, width = (double)((m->size - 1) * m->dilation + 1);
    if (m->kind == ADAPTIVE) width += step;
    double about = m->is_transposed ? ((double)count + width - 2) / step + 1
                                    : (double)(count - 1) * step + width;
    return about < (double)all ? (int64_t)about : all;
}

SD_INLINE void set_number(sd_tap_table *table, int64_t at, double number, int item) {
    if (item == 4) ((float *)table->numbers)[at] = (float)number;
    else ((double *)table->numbers)[at] = number;
}

SD_INLINE bool is_power_of_two(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits << 12 == 0;
}

SD_INLINE sd_taps taps_at(const sd_tap_table *table, int64_t first, int64_t count, int64_t weight) {
    return (sd_taps){count ? (int32_t)(first - table->sources.begin) : 0, (int32_t)count,
                     (int32_t)weight};
}

static void fill_pooled(sd_tap_table *table, const sd_mapping *m, int item) {
    const bool is_uniform = m->division == UNDIVIDED;
    table->weighing = is_uniform && is_power_of_two(m->divisor) ? SCALED : DIVIDED;
    set_number(table, 0, table->weighing == SCALED ? 1 / m->divisor : m->divisor, item);
    for (int64_t t = 0; t < sd_span_length(table->targets); t++) {
        double fraction;
        const int64_t output = table->targets.begin + t;
        const sd_span full = full_span(m, output, &fraction);
        sd_span span = clipped(full, table->sources);
        int64_t count = sd_span_length(span);
        if (m->dilation > 1 && count) {
            span.begin = full.begin + sd_round_up(span.begin - full.begin, m->dilation);
            count = sd_ceil_div(sd_max(sd_span_length(span), 0), m->dilation);
        }
        table->taps[t] = taps_at(table, span.begin, count, is_uniform ? 0 : t);
        if (!is_uniform) set_number(table, t, divisor_of(m, output), item);
    }
}

static void fill_interpolated(sd_tap_table *table, const sd_mapping *m, int item) {
    table->weighing = WEIGHTED;
    for (int64_t t = 0; t < sd_span_length(table->targets); t++) {
        double weights[MOST_WEIGHTS] = {0};
        const sd_span all = weigh(m, table->targets.begin + t, weights);
        const sd_span span = clipped(all, table->sources);
        table->taps[t] = taps_at(table, span.begin, sd_span_length(span),
                                 MOST_WEIGHTS * t + span.begin - all.begin);
        for (int k = 0; k < MOST_WEIGHTS; k++)
            set_number(table, MOST_WEIGHTS * t + k, weights[k], item);
    }
}

static void fill_transposed(sd_tap_table *table, const sd_mapping *m, int item) {
    const sd_span targets = table->targets, sources = table->sources;
    const bool is_interpolated = m->kind >= LINEAR;
    sd_span reached = {sources.begin, sources.begin};
    int64_t numbers = 0;
    for (int64_t input = targets.begin; input < targets.end; input++) {
        while (reached.end < sources.end && span_of(m, reached.end).begin <= input) reached.end++;
        while (reached.begin < reached.end && span_of(m, reached.begin).end <= input)
            reached.begin++;
        /* An average has one weight for all the inputs of an output. */
        table->taps[input - targets.begin] =
            taps_at(table, reached.begin, sd_span_length(reached),
                    is_interpolated ? numbers : reached.begin - sources.begin);
        numbers += sd_span_length(reached);
    }
    table->weighing = WEIGHTED;
    for (int64_t s = 0; s < sd_span_length(sources); s++) {
        if (!is_interpolated) {
            set_number(table, s, 1 / divisor_of(m, sources.begin + s), item);
            continue;
        }
        double weights[MOST_WEIGHTS];
        const sd_span all = weigh(m, sources.begin + s, weights), span = clipped(all, targets);
        for (int64_t input = span.begin; input < span.end; input++) {
            const sd_taps taps = table->taps[input - targets.begin];
            set_number(table, taps.weight + s - taps.first, weights[input - all.begin], item);
        }
    }
}

void sd_fill_taps(sd_tap_table *table, const sd_mapping *m, int item) {
    if (m->is_transposed) fill_transposed(table, m, item);
    else if (m->kind >= LINEAR) fill_interpolated(table, m, item);
    else fill_pooled(table, m, item);
}
