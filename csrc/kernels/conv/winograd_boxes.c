/* Between a box of tiles in a tensor and its points, by way of strips that stay in L1. */
#include "kernels/conv/winograd.h"

sd_grid sd_tile_grid(const sd_conv_axis axis[AXES], int64_t most) {
    const int64_t tiles[AXES] = {1, sd_ceil_div(axis[HEIGHT].features, TILE), axis[BATCH].features,
                                 sd_ceil_div(axis[WIDTH].features, TILE)};
    return sd_cut_into_boxes(tiles, most, 1);
}

sd_box sd_windows_of_tiles(const sd_conv_axis axis[AXES], const sd_box *tiles) {
    sd_box box = *tiles;
    for (int a = HEIGHT; a <= WIDTH; a += WIDTH - HEIGHT) {
        box.first[a] *= TILE;
        box.count[a] = sd_min(box.count[a] * TILE, axis[a].features - box.first[a]);
    }
    return box;
}

/* Moves `lines` lines of `width` pixels between `at` in a tensor and bundles of `channels`. */
static void move_lines(const sd_convolution *conv, char *bundles, const sd_conv_tensor *tensor,
                       char *at, int64_t lines, int64_t width, int64_t channels, bool reads) {
    const bool is_plain = tensor->dtype == conv->dtype && tensor->along[WIDTH] == conv->item;
    if (tensor->along[HEIGHT] == width * tensor->along[WIDTH]) width *= lines, lines = 1;
    if (reads && channels * conv->item < BUNDLE)
        memset(bundles, 0, (size_t)(lines * width * BUNDLE));
    for (; lines; lines--, bundles += width * BUNDLE, at += tensor->along[HEIGHT]) {
        const sd_block near = {bundles, BUNDLE, conv->item};
        const sd_block far = {at, tensor->along[WIDTH], tensor->channel};
        if (is_plain && reads)
            conv->kernels->turn(bundles, BUNDLE, at, tensor->channel, channels, width, true);
        else if (is_plain)
            conv->kernels->turn(at, tensor->channel, bundles, BUNDLE, width, channels, false);
        else if (reads) sd_convert_block(near, conv->dtype, far, tensor->dtype, width, channels);
        else sd_convert_block(far, tensor->dtype, near, conv->dtype, width, channels);
    }
}

void sd_spread_box(const sd_convolution *conv, const sd_conv_axis axis[AXES], sd_spectra to,
                   const sd_conv_tensor *from, bool is_pixels, int64_t channels,
                   const sd_box *tiles, char *scratch) {
    const sd_winograd_kernels *kernels = sd_winograd_for(conv);
    const int size = is_pixels ? SPAN : TILE, lanes = BUNDLE / conv->item;
    const int64_t across = tiles->count[WIDTH];
    const int64_t height = is_pixels ? axis[HEIGHT].pixels : axis[HEIGHT].features,
                  width = is_pixels ? axis[WIDTH].pixels : axis[WIDTH].features,
                  top = tiles->first[HEIGHT] * TILE - is_pixels * axis[HEIGHT].before,
                  left = tiles->first[WIDTH] * TILE - is_pixels * axis[WIDTH].before,
                  start = sd_max(left, 0);
    sd_strip strip = {.first = left - start};
    strip.width = sd_max(0, sd_min(left + (across - 1) * TILE + size, width) - start);
    const int64_t line_bytes = strip.width * BUNDLE;
    char *zeros = memset(scratch + 2 * SPAN * line_bytes, 0, (size_t)line_bytes);

    for (int64_t c = 0; c < channels; c += lanes) {
        sd_spectra points = {to.data + c * conv->item, to.point, to.next};
        for (int64_t n = 0; n < tiles->count[BATCH]; n++) {
            char *image = from->data + c * from->channel + start * from->along[WIDTH] +
                          (tiles->first[BATCH] + n) * from->along[BATCH];
            for (int64_t row = 0; row < tiles->count[HEIGHT]; row++) {
                /* Lines that two rows of tiles share stay where they are, in the other half. */
                const int kept = row ? size - TILE : 0;
                for (int i = 0; i < kept; i++) strip.line[i] = strip.line[TILE + i];
                char *half = scratch + (is_pixels & row) * SPAN * line_bytes;
                const int64_t y = top + row * TILE, low = sd_max(y + kept, 0);
                const int64_t lines = sd_min(y + size, height) - low;
                for (int i = kept; i < size; i++)
                    strip.line[i] =
                        y + i >= 0 && y + i < height ? half + (y + i - low) * line_bytes : zeros;
                if (lines > 0 && strip.width)
                    move_lines(conv, half, from, image + low * from->along[HEIGHT], lines,
                               strip.width, sd_min(lanes, channels - c), true);
                (is_pixels ? kernels->spread_pixels : kernels->spread_features)(&points, &strip,
                                                                                across);
                points.data += across * points.next;
            }
        }
    }
}

bool sd_collect_box(const sd_convolution *conv, const sd_conv_axis axis[AXES],
                    const sd_conv_tensor *to, sd_spectra from, int64_t channels, const char *bias,
                    const sd_box *tiles, char *scratch) {
    const sd_box box = sd_windows_of_tiles(axis, tiles);
    const int lanes = BUNDLE / conv->item;
    sd_strip strip = {.width = box.count[WIDTH]};
    for (int i = 0; i < TILE; i++) strip.line[i] = scratch + i * strip.width * BUNDLE;
    char *corner = to->data + sd_offset_of(box.first, to->along);
    for (int64_t c = 0; c < channels; c += lanes) {
        sd_spectra points = {from.data + c * conv->item, from.point, from.next};
        for (int64_t n = 0; n < box.count[BATCH]; n++)
            for (int64_t y = 0; y < box.count[HEIGHT]; y += TILE) {
                if (!sd_winograd_for(conv)->collect_features(&strip, &points, tiles->count[WIDTH],
                                                             bias + c * conv->item))
                    return false;
                char *at = corner + c * to->channel + n * to->along[BATCH] + y * to->along[HEIGHT];
                move_lines(conv, scratch, to, at, sd_min(TILE, box.count[HEIGHT] - y), strip.width,
                           sd_min(lanes, channels - c), false);
                points.data += tiles->count[WIDTH] * points.next;
            }
    }
    return true;
}
