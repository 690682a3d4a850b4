/* See phases.h. */
#include "kernels/conv/phases.h"

/* Taps this far apart reach the same phase. */
static int64_t period_of(const sd_conv_axis *axis) {
    return axis->stride == 1 ? 1 : axis->stride / sd_gcd(axis->stride, axis->dilation);
}

sd_grid sd_cut_phases(const sd_convolution *conv) {
    int64_t phases[AXES] = {1, 1, 1, 1}, together = MAX_PHASES;
    if (conv->gives == SD_GIVES_IMAGE)
        for (int a = 0; a < AXES; a++) {
            phases[a] = sd_min(period_of(&conv->axis[a]), conv->axis[a].taps);
            if (phases[a] > 1 && conv->axis[a].dilation > 1) together = 1; /* they lie far apart */
        }
    return sd_cut_into_boxes(phases, together, 1);
}

/* Narrows a phase along one axis, with its taps in reverse. Gives the padding that it needs. */
static int64_t narrow_phase(sd_phase *p, const sd_conv_axis *axis, int a, int64_t first_tap) {
    const int64_t period = period_of(axis), taps = sd_ceil_div(axis->taps - first_tap, period);
    const int64_t last = first_tap + (taps - 1) * period;
    const int64_t reach = last * axis->dilation - axis->before;
    const int64_t pixel = (reach % axis->stride + axis->stride) % axis->stride;
    const int64_t count = sd_ceil_div(sd_max(axis->pixels - pixel, 0), axis->stride);
    p->taps.count[a] = taps;
    p->windows.count[a] = sd_clamp(count - p->windows.first[a], 0, p->windows.count[a]);
    p->weight.data += last * p->weight.along[a], p->weight.along[a] *= -period;
    p->target.data += pixel * p->target.along[a], p->target.along[a] *= axis->stride;
    return (reach - pixel) / axis->stride;
}

void sd_find_phases(sd_phases *found, const sd_convolution *conv, const sd_sweep *sweep,
                    const sd_box *first_taps, const sd_box *windows) {
    found->count = (int)sd_volume(first_taps->count);
    for (int i = 0; i < found->count; i++)
        found->phase[i] =
            (sd_phase){.windows = *windows, .weight = sweep->weight, .target = sweep->target};
    for (int a = AXES - 1, inner = 1; a >= 0; inner *= (int)first_taps->count[a--]) {
        const sd_conv_axis *axis = &conv->axis[a];
        if (conv->gives == SD_GIVES_FEATURES) {
            found->axis[a] = *axis, found->phase[0].taps.count[a] = axis->taps;
            continue;
        }
        int64_t before[MAX_PHASES], most = INT64_MIN, taps = 0;
        for (int i = 0; i < found->count; i++) {
            const int64_t tap = first_taps->first[a] + i / inner % (int)first_taps->count[a];
            most = sd_max(most, before[i] = narrow_phase(&found->phase[i], axis, a, tap));
        }
        for (int i = 0; i < found->count; i++) {
            sd_phase *p = &found->phase[i];
            p->taps.first[a] = most - before[i];
            p->weight.data -= p->taps.first[a] * p->weight.along[a];
            taps = sd_max(taps, p->taps.first[a] + p->taps.count[a]);
        }
        const int64_t dilation = axis->dilation / (axis->stride / period_of(axis));
        found->axis[a] = (sd_conv_axis){axis->features, 0, taps, 1, dilation, most};
    }
}

void sd_write_box(const sd_conv_tensor *target, const sd_box *box, int64_t rows, char *from,
                  int dtype, int64_t row_stride, const int64_t pitch[AXES]) {
    char *corner = target->data + sd_offset_of(box->first, target->along);
    int64_t count[AXES], at[AXES] = {0};
    memcpy(count, box->count, sizeof count);
    if (target->along[HEIGHT] == count[WIDTH] * target->along[WIDTH] &&
        pitch[HEIGHT] == count[WIDTH] * pitch[WIDTH])
        count[WIDTH] *= count[HEIGHT], count[HEIGHT] = 1;
    const int run = count[WIDTH] == 1 ? BATCH : WIDTH;
    do {
        const sd_block to = {corner + sd_offset_of(at, target->along), target->channel,
                             target->along[run]};
        const sd_block sums = {from + sd_offset_of(at, pitch), row_stride, pitch[run]};
        sd_convert_block(to, target->dtype, sums, dtype, rows, count[run]);
    } while (sd_advance(at, count, run));
}

/* Two phases that take turns along the rows of the image, which is dense. */
static void write_pair(const sd_phase *even, const sd_phase *odd, const sd_staging *staging,
                       int64_t rows, int64_t row_stride) {
    const sd_conv_tensor *target = &even->target;
    const sd_box *box = &even->windows;
    char *corner = target->data + sd_offset_of(box->first, target->along);
    int64_t at[AXES] = {0};
    if (!sd_volume(box->count)) return;
    do {
        const int64_t offset = sd_offset_of(at, staging->pitch);
        staging->conv->kernels->zip(corner + sd_offset_of(at, target->along), target->channel,
                                    even->sums + offset, odd->sums + offset, row_stride, rows,
                                    box->count[WIDTH] + odd->windows.count[WIDTH]);
    } while (sd_advance(at, box->count, WIDTH));
}

void sd_write_phases(const sd_phases *phases, const sd_staging *staging, int64_t rows,
                     int64_t row_stride) {
    const sd_convolution *conv = staging->conv;
    const sd_phase *end = phases->phase + phases->count;
    const sd_conv_axis *width = &conv->axis[WIDTH];
    const bool has_pairs = phases->count > 1 && width->stride == 2 && width->taps > 1 &&
                           width->dilation == 1 && conv->image.dtype == conv->dtype;
    for (const sd_phase *p = phases->phase; p < end; p += 1 + has_pairs) {
        if (has_pairs) {
            const int even = (int)(width->before % 2); /* the phase of tap 0 comes first */
            write_pair(p + even, p + 1 - even, staging, rows, row_stride);
        } else if (sd_volume(p->windows.count)) {
            sd_write_box(&p->target, &p->windows, rows, p->sums, conv->dtype, row_stride,
                         staging->pitch);
        }
    }
}
