/* The spans and weights of pooling and resizing, by PyTorch's conventions. */
#include "kernels/pool/taps.h"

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
    case NEAREST: at = sd_nearest_input(m, output); return (sd_span){at, at + 1};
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

/* The inputs at the edges stand in for those beyond, and so take on their weights. */
SD_NOINLINE void merge_at_edges(double weights[MOST_WEIGHTS], sd_span full, sd_span inside) {
    double merged[MOST_WEIGHTS] = {0};
    for (int64_t i = full.begin; i < full.end; i++)
        merged[sd_clamp(i, inside.begin, inside.end - 1) - inside.begin] += weights[i - full.begin];
    memcpy(weights, merged, sizeof merged);
}

SD_INLINE double divisor_of(const sd_mapping *m, sd_span full) {
    const int64_t margin = m->division == BY_PADDED_INPUTS ? m->padding : 0;
    const sd_span counted = {-margin, m->inputs + margin};
    return m->divisor * (double)sd_span_length(clipped(full, counted));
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

sd_span sd_whole_windows(const sd_mapping *m, sd_span targets, sd_span sources) {
    const int64_t last_start = sources.end + m->padding - (m->size - 1) * m->dilation - 1;
    const int64_t begin = sd_ceil_div(sources.begin + m->padding, m->stride);
    const int64_t end = last_start < 0 ? 0 : last_start / m->stride + 1;
    return clipped((sd_span){begin, sd_max(begin, end)}, targets);
}

SD_INLINE double number_at(const sd_tap_table *table, int64_t at, int item) {
    return item == 4 ? ((const float *)table->numbers)[at] : ((const double *)table->numbers)[at];
}

SD_INLINE void set_number(const sd_tap_table *table, int64_t at, double number, int item) {
    if (item == 4) ((float *)table->numbers)[at] = (float)number;
    else ((double *)table->numbers)[at] = number;
}

SD_INLINE bool is_power_of_two(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits << 12 == 0;
}

SD_INLINE sd_taps taps_of(int64_t first, int64_t count, int64_t weight) {
    return (sd_taps){(int32_t)first, (int32_t)count, (int32_t)weight};
}

/* These take copies, which their stores cannot alias. */
SD_INLINE sd_weighing fill_pooled(sd_tap_table table, sd_mapping m, int item, int kind,
                                  bool is_plain) {
    m.kind = kind;
    const bool is_uniform = is_plain || m.division == UNDIVIDED;
    const bool is_exact = is_uniform && is_power_of_two(m.divisor);
    set_number(&table, 0, is_exact ? 1 / m.divisor : m.divisor, item);
    for (int64_t t = 0; t < sd_span_length(table.targets); t++) {
        double fraction;
        const sd_span full = full_span(&m, table.targets.begin + t, &fraction);
        sd_span span = clipped(full, table.sources);
        int64_t count = sd_span_length(span);
        if (!is_plain && m.dilation > 1 && count) {
            span.begin = full.begin + sd_round_up(span.begin - full.begin, m.dilation);
            span.begin = sd_min(span.begin, span.end);
            count = sd_ceil_div(sd_span_length(span), m.dilation);
        }
        table.taps[t] = taps_of(span.begin - table.sources.begin, count, is_uniform ? 0 : t);
        if (!is_uniform) set_number(&table, t, divisor_of(&m, full), item);
    }
    return is_exact ? SCALED : DIVIDED;
}

SD_INLINE sd_weighing fill_interpolated(sd_tap_table table, sd_mapping m, int item, int width) {
    for (int64_t t = 0; t < sd_span_length(table.targets); t++) {
        double f;
        const int64_t first = input_before(&m, table.targets.begin + t, &f) - (width / 2 - 1);
        double weights[MOST_WEIGHTS] = {1 - f, f};
        if (width == 4) {
            weights[0] = cubic_far(1 + f), weights[1] = cubic_near(f);
            weights[2] = cubic_near(1 - f), weights[3] = cubic_far(2 - f);
        }
        sd_span all = {first, first + width}, span = all;
        if (SD_UNLIKELY(all.begin < table.sources.begin || all.end > table.sources.end)) {
            all = clipped(span, (sd_span){0, m.inputs});
            merge_at_edges(weights, span, all);
            span = clipped(all, table.sources);
        }
        table.taps[t] = taps_of(span.begin - table.sources.begin, sd_span_length(span),
                                width * t + span.begin - all.begin);
        for (int k = 0; k < width; k++) set_number(&table, width * t + k, weights[k], item);
    }
    return WEIGHTED;
}

SD_NOINLINE void fill_forward(sd_tap_table *table, const sd_mapping *m, int item) {
    const bool is_plain = m->division == UNDIVIDED && m->dilation == 1;
    table->weighing = m->kind == LINEAR    ? fill_interpolated(*table, *m, item, 2)
                      : m->kind == CUBIC   ? fill_interpolated(*table, *m, item, 4)
                      : m->kind == NEAREST ? fill_pooled(*table, *m, item, NEAREST, true)
                      : is_plain           ? fill_pooled(*table, *m, item, WINDOWS, true)
                                           : fill_pooled(*table, *m, item, m->kind, false);
}

static sd_weighing transpose(sd_tap_table table, sd_tap_table forward, bool is_uniform, int item) {
    const int64_t outputs = sd_span_length(forward.targets);
    const sd_taps *of = forward.taps;
    int64_t begin = 0, end = 0, numbers = 0;
    for (int64_t input = 0; input < sd_span_length(table.targets); input++) {
        while (end < outputs && of[end].first <= input) end++;
        while (begin < end && of[begin].first + of[begin].count <= input) begin++;
        if (forward.weighing != WEIGHTED) {
            table.taps[input] = taps_of(begin, end - begin, is_uniform ? 0 : begin);
            continue;
        }
        table.taps[input] = taps_of(begin, end - begin, numbers);
        for (int64_t o = begin; o < end; o++)
            set_number(&table, numbers++,
                       number_at(&forward, of[o].weight + input - of[o].first, item), item);
    }
    if (forward.weighing == WEIGHTED) return WEIGHTED;
    /* A mean has one weight for all of its inputs. */
    for (int64_t o = 0; o < (is_uniform ? 1 : outputs); o++) {
        const double number = number_at(&forward, o, item);
        set_number(&table, o, forward.weighing == SCALED ? number : 1 / number, item);
    }
    return is_uniform ? SCALED : WEIGHTED;
}

void sd_fill_taps(sd_tap_table *table, const sd_mapping *m, int item) {
    if (!m->is_transposed) {
        fill_forward(table, m, item);
        return;
    }
    sd_tap_table forward = {.targets = table->sources,
                            .sources = table->targets,
                            .taps = table->taps + table->capacity,
                            .numbers = (double *)table->numbers + MOST_WEIGHTS * table->capacity};
    fill_forward(&forward, m, item);
    table->weighing = transpose(*table, forward, m->division == UNDIVIDED, item);
}
