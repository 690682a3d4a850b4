/* See staging.h. */
#include "kernels/conv/staging.h"

enum { MOVE_CYCLES = 5, STREAMS = 16, TURNED_ELEMENTS = 64 };

static const int OUTWARDS[AXES] = {WIDTH, HEIGHT, DEPTH, BATCH};

sd_grid sd_cut_into_boxes(const int64_t whole[AXES], int64_t most, int64_t unit) {
    sd_grid grid;
    for (int i = 0; i < AXES; i++) {
        const int a = OUTWARDS[i];
        grid.whole[a] = whole[a];
        grid.size[a] = sd_even_piece(whole[a], most, a == WIDTH ? unit : 1);
        grid.boxes[a] = sd_ceil_div(whole[a], grid.size[a]);
        most = grid.boxes[a] > 1 ? 1 : most / grid.size[a];
    }
    return grid;
}

sd_box sd_box_number(const sd_grid *grid, int64_t number) {
    sd_box box;
    for (int i = 0; i < AXES; i++) {
        const int a = OUTWARDS[i];
        const int64_t boxes = grid->boxes[a], whole = grid->whole[a];
        box.first[a] = 0, box.count[a] = whole;
        if (boxes == 1) continue;
        const int64_t at = number % boxes;
        number /= boxes;
        if (a == WIDTH || boxes > INT32_MAX) {
            box.first[a] = at * grid->size[a];
            box.count[a] = sd_min(grid->size[a], whole - box.first[a]);
        } else { /* larger and smaller boxes take turns, so that any run of them is a fair share */
            box.first[a] = at * (whole / boxes) + at * (whole % boxes) / boxes;
            box.count[a] =
                (at + 1) * (whole / boxes) + (at + 1) * (whole % boxes) / boxes - box.first[a];
        }
    }
    return box;
}

/* Whether sharing planes saves more copying than its gaps cost, per `inner` elements of a pixel. */
static bool sharing_pays(int64_t count, int64_t halo, int64_t taps, int64_t planes, int64_t inner,
                         int lanes, int64_t gap_cycles) {
    if (planes * (count + halo) > taps * count || (gap_cycles && 2 * halo > count)) return false;
    const int64_t moves_saved = taps * sd_ceil_div(count * inner, lanes) -
                                planes * sd_ceil_div((count + halo) * inner, lanes);
    return moves_saved * MOVE_CYCLES * lanes >= halo * inner * gap_cycles;
}

sd_staging sd_plan_staging(const sd_convolution *conv, const sd_conv_axis axis[AXES],
                           const sd_box *windows, const int64_t taps[AXES], int64_t gap_cycles) {
    sd_staging s = {.conv = conv, .axis = axis, .windows = *windows, .span = 1};
    int outermost = 0;
    while (outermost < WIDTH && windows->count[outermost] == 1) outermost++;
    int64_t inner = 1, taps_per_plane = 1;
    for (int a = AXES - 1; a >= 0; a--) {
        const int64_t count = windows->count[a];
        s.planes[a] = taps[a], s.length[a] = count;
        const int64_t common = taps[a] > 1 ? sd_gcd(axis[a].dilation, axis[a].stride) : 1;
        const int64_t planes = axis[a].stride / common, hop = axis[a].dilation / common;
        if (planes < taps[a] && hop < count) {
            const int64_t halo = (taps[a] - 1) / planes * hop;
            const int64_t cost = a == outermost ? 0 : gap_cycles * sd_volume(taps) / taps_per_plane;
            if (sharing_pays(count, halo, taps[a], planes, inner, VEC_BYTES / conv->item, cost))
                s.planes[a] = planes, s.hop[a] = hop, s.length[a] += halo;
        }
        taps_per_plane *= s.planes[a];
        s.pitch[a] = inner * conv->item;
        s.span += (count - 1) * inner;
        inner *= s.length[a];
    }
    /* A plane ends in room for the vector that its last row spills. */
    int64_t bytes = sd_round_up((inner - 1) * conv->item + VEC_BYTES, SD_CACHE_LINE);
    for (int a = AXES - 1; a >= 0; a--) s.plane_pitch[a] = bytes, bytes *= s.planes[a];
    s.channel_pitch = sd_odd_lines(bytes + VEC_BYTES); /* whole vectors pass the end */
    return s;
}

void sd_tap_offsets(const sd_staging *s, const int64_t taps[AXES], int32_t *offsets) {
    int64_t known = 1;
    offsets[0] = 0;
    for (int a = AXES - 1; a >= 0; known *= taps[a--])
        for (int64_t t = 1, plane = 0, shift = 0; t < taps[a]; t++) {
            if (++plane == s->planes[a]) plane = 0, shift += s->hop[a];
            const int32_t offset = (int32_t)(plane * s->plane_pitch[a] + shift * s->pitch[a]);
            for (int64_t i = 0; i < known; i++) offsets[t * known + i] = offsets[i] + offset;
        }
}

/* Of `count` pixels `stride` apart from `first` on, the number that lie before `limit`. */
SD_INLINE int64_t pixels_before(int64_t limit, int64_t first, int64_t stride, int64_t count) {
    if (first >= limit) return 0;
    return sd_min(count, stride == 1 ? limit - first : sd_ceil_div(limit - first, stride));
}

/* Copies rows of the work's dtype, by the quickest way that their layout allows. Those ways spill
 * zeros up to the end of a vector. */
static void stage_rows(const sd_convolution *conv, char *to, int64_t to_stride, sd_block from,
                       int dtype, int64_t rows, int64_t cols) {
    const int item = conv->item;
    if (dtype == conv->dtype && (from.col_stride == item || from.col_stride == 2 * item))
        conv->kernels->gather(to, to_stride, from, rows, cols);
    else if (dtype == conv->dtype && from.row_stride == item && rows * cols >= TURNED_ELEMENTS &&
             sd_min(rows, cols) > 4)
        conv->kernels->turn(to, to_stride, from.data, from.col_stride, cols, rows, true);
    else sd_convert_block((sd_block){to, to_stride, item}, conv->dtype, from, dtype, rows, cols);
}

/* Stages `planes` that follow each other along the width, and lie in the image as far as the first
 * does. Rows go in order, since each may spill over the start of the next. */
static void stage_planes(const sd_staging *s, char *to, const sd_conv_tensor *from,
                         int64_t channels, const int64_t first[AXES], int64_t planes) {
    int64_t count[AXES], step[AXES];
    char *source = from->data;
    for (int a = 0; a < AXES; a++) {
        const int64_t stride = s->axis[a].stride;
        const int64_t skipped = pixels_before(0, first[a], stride, s->length[a]);
        count[a] = pixels_before(s->axis[a].pixels, first[a], stride, s->length[a]) - skipped;
        if (count[a] <= 0) return;
        to += skipped * s->pitch[a];
        source += (first[a] + skipped * stride) * from->along[a];
        step[a] = stride * from->along[a];
    }
    const int run = s->length[WIDTH] == 1 ? BATCH : WIDTH;
    if (count[run] == 1) step[run] = s->conv->item;
    const bool is_planar = sd_abs(from->channel) > sd_abs(step[run]);
    const int64_t together = planes > 1                            ? 1
                             : is_planar && channels > 2 * STREAMS ? STREAMS
                                                                   : channels;
    const int64_t to_stride = planes > 1 ? s->plane_pitch[WIDTH] : s->channel_pitch;
    for (int64_t c = 0; c < channels; c += together) {
        int64_t at[AXES] = {0};
        do {
            const sd_block block = {source + c * from->channel + sd_offset_of(at, step),
                                    planes > 1 ? from->along[WIDTH] : from->channel, step[run]};
            stage_rows(s->conv, to + c * s->channel_pitch + sd_offset_of(at, s->pitch), to_stride,
                       block, from->dtype, planes > 1 ? planes : sd_min(together, channels - c),
                       count[run]);
        } while (sd_advance(at, count, run));
    }
}

void sd_stage(const sd_staging *s, char *to, const sd_conv_tensor *from, int64_t channels,
              const sd_box *taps, bool is_repeat) {
    int64_t corner[AXES], planes[AXES];
    bool is_padded = sd_volume(s->planes) > 1; /* or has slack between its planes */
    for (int a = 0; a < AXES; a++) {
        const sd_conv_axis *axis = &s->axis[a];
        corner[a] =
            s->windows.first[a] * axis->stride + taps->first[a] * axis->dilation - axis->before;
        planes[a] = sd_min(s->planes[a], taps->count[a]);
        is_padded |= corner[a] < 0 || pixels_before(axis->pixels, corner[a], axis->stride,
                                                    s->length[a]) < s->length[a];
    }
    /* Lanes that no result keeps must be tame too: a stale subnormal would slow its vector. */
    const int64_t used = sd_volume(s->length) * s->conv->item;
    if (!is_repeat && is_padded) memset(to, 0, (size_t)(channels * s->channel_pitch));
    else if (!is_repeat)
        for (int64_t c = 0; c < channels; c++)
            memset(to + c * s->channel_pitch + used, 0, VEC_BYTES);

    /* Wide patches are transposed, all their planes at once. */
    const sd_conv_axis *width = &s->axis[WIDTH];
    const bool has_patches =
        planes[WIDTH] >= 4 && width->stride >= 4 && width->dilation == 1 &&
        from->along[WIDTH] == sd_item_size(from->dtype) && corner[WIDTH] >= 0 &&
        corner[WIDTH] + (s->length[WIDTH] - 1) * width->stride + planes[WIDTH] <= width->pixels;
    const int64_t together = has_patches ? planes[WIDTH] : 1;
    if (has_patches) planes[WIDTH] = 1;
    int64_t plane[AXES] = {0}, first[AXES];
    do {
        for (int a = 0; a < AXES; a++) first[a] = corner[a] + plane[a] * s->axis[a].dilation;
        stage_planes(s, to + sd_offset_of(plane, s->plane_pitch), from, channels, first, together);
    } while (sd_advance(plane, planes, AXES));
}

void sd_queue_pixels(sd_fetch_queue *queue, const sd_conv_tensor *from, int64_t channels,
                     const sd_conv_axis *axis, const sd_box *windows) {
    const int item = sd_item_size(from->dtype);
    const bool is_planar = from->along[WIDTH] == item;
    if (!is_planar && from->channel != item) return;
    sd_box box = *windows;
    int64_t step[AXES];
    for (int a = 0; a < AXES; a++) {
        step[a] = from->along[a];
        if (!axis) continue;
        const int64_t first = box.first[a] * axis[a].stride - axis[a].before;
        const int64_t last =
            first + (box.count[a] - 1) * axis[a].stride + (axis[a].taps - 1) * axis[a].dilation;
        box.first[a] = sd_max(first, 0);
        box.count[a] = sd_min(last + 1, axis[a].pixels) - box.first[a];
        if (box.count[a] <= 0 || box.count[a] > 4 * windows->count[a] + 8) return; /* sparse */
        if (a != WIDTH && axis[a].taps == 1 && first >= 0)
            box.count[a] = sd_ceil_div(box.count[a], axis[a].stride), step[a] *= axis[a].stride;
    }
    const char *corner = from->data + sd_offset_of(box.first, from->along);
    int64_t bytes = (is_planar ? box.count[WIDTH] : channels) * item, at[AXES] = {0};
    if (is_planar && step[HEIGHT] >= 0 && step[HEIGHT] <= bytes + SD_CACHE_LINE)
        bytes += (box.count[HEIGHT] - 1) * step[HEIGHT], box.count[HEIGHT] = 1;
    do
        sd_queue_rows(queue, corner + sd_offset_of(at, step),
                      is_planar ? from->channel : step[WIDTH],
                      is_planar ? channels : box.count[WIDTH], bytes);
    while (queue->end < QUEUE_LINES && sd_advance(at, box.count, WIDTH));
}
