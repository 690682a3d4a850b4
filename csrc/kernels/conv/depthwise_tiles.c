/* Moves tiles by one of three ways: rows of planes are transposed in registers; channels that lie
 * side by side are copied; and anything else goes through dense rows first.
 * Built once for each of: float32 float64 */
#include "kernels/conv/depthwise_tiles.h"

#include "kernels/block.h"
#include "simd/lanes.h"
#include "simd/unroll.h"

void find_planes(lane_tiles *tiles, const depthwise_image *image, char *data,
                 const int64_t *channel) {
    tiles->image = image, tiles->same_corner = true;
    for (int a = 0; a < 2; a++) tiles->corner[a][0] = 0, tiles->size[a] = image->size[a];
    for (int l = 0; l < LANES; l++) tiles->plane[l] = data + channel[l] * image->channel_stride;
}

void find_tiles(lane_tiles *tiles, const depthwise_plan *plan, bool of_source, char *data,
                const lane_work *work, const int64_t *channel) {
    find_planes(tiles, of_source ? &plan->source : &plan->target, data, channel);
    for (int l = 0; l < LANES; l++)
        tiles->plane[l] += work->example[l] * tiles->image->batch_stride;
    tiles->same_corner = work->same_tile;
    for (int a = 0; a < 2; a++) {
        const depthwise_axis *axis = &plan->axis[a];
        for (int l = 0; l < (work->same_tile ? 1 : LANES); l++)
            tiles->corner[a][l] = of_source ? work->position[a][l] * axis->step + axis->first
                                            : work->position[a][l] * axis->phases;
        tiles->size[a] =
            of_source ? source_extent(axis, axis->positions) : axis->positions * axis->phases;
    }
    if (of_source) tiles->size[X] = plan->source_pitch;
}

/* The part of a tile that is inside its image. */
typedef struct {
    int64_t top, left, rows, cols;
} region;

SD_INLINE int64_t corner(const lane_tiles *tiles, int axis, int lane) {
    return tiles->corner[axis][tiles->same_corner ? 0 : lane];
}

SD_INLINE region inside(const lane_tiles *tiles, int lane) {
    int64_t low[2], count[2];
    for (int a = 0; a < 2; a++) {
        const int64_t at = corner(tiles, a, lane);
        low[a] = sd_max(-at, 0);
        count[a] = sd_min(tiles->image->size[a] - at, tiles->size[a]) - low[a];
        if (count[a] <= 0) return (region){0};
    }
    return (region){low[Y], low[X], count[Y], count[X]};
}

/* From a lane's plane to the first pixel of its region, in bytes. */
SD_INLINE int64_t region_offset(const lane_tiles *tiles, int lane, region part) {
    return (corner(tiles, Y, lane) + part.top) * tiles->image->stride[Y] +
           (corner(tiles, X, lane) + part.left) * tiles->image->stride[X];
}

static void clear_around(vec *tile, int64_t pitch, const int64_t *size, region part) {
    vec zero = {0};
    __asm__("" : "+m"(zero)); /* or each short gap becomes a call of memset */
    vec *at = tile, *kept = tile + part.top * pitch + part.left;
    for (int64_t r = 0; r < part.rows; r++, at += part.cols, kept += pitch)
        while (at < kept) *at++ = zero;
    for (vec *end = tile + size[Y] * pitch; at < end;) *at++ = zero;
}

SD_INLINE void transpose(vbits *square) {
    EACH (round, __builtin_ctz(LANES))
        EACH (l, LANES)
            if (!(l >> round & 1))
                exchange_lanes(&square[l], &square[l + (1 << round)], ITEM << round);
}

/* Moves `count` neighbouring elements of each lane, from `offset` on, to or from pixels that lie
 * in rows of `cols` with a `gap` after each. */
SD_INLINE void turn(vec *pixel, int64_t cols, int64_t gap, char *const *lanes, int64_t offset,
                    int64_t count, bool writes) {
    for (int64_t room = cols; count > 0; count -= LANES, offset += VEC_BYTES) {
        vbits square[LANES] = {0};
        if (!writes) {
            if (count >= LANES) {
                EACH (l, LANES) square[l] = load_bits(lanes[l] + offset);
            } else {
                EACH (l, LANES)
                    square[l] = load_first(lanes[l] + offset, count * ITEM, ITEM, (vbits){0});
            }
            transpose(square);
        }
        if (room > LANES) {
            EACH (k, LANES)
                if (writes) square[k] = (vbits)pixel[k];
                else pixel[k] = (vec)square[k];
            pixel += LANES, room -= LANES;
        } else {
            EACH (k, LANES) {
                if (k >= count) break;
                if (writes) square[k] = (vbits)*pixel++;
                else *pixel++ = (vec)square[k];
                if (--room == 0) room = cols, pixel += gap;
            }
        }
        if (writes) {
            transpose(square);
            if (count >= LANES) {
                EACH (l, LANES) store_bits(lanes[l] + offset, square[l]);
            } else {
                EACH (l, LANES)
                    store_first_words(lanes[l] + offset, square[l], count * ITEM, false);
            }
        }
    }
}

SD_INLINE void turn_region(vec *tile, int64_t pitch, region part, char *const *lanes,
                           int64_t offset, int64_t row_stride, bool writes) {
    const int64_t together = row_stride == part.cols * ITEM ? part.rows : 1;
    for (int64_t r = 0; r < part.rows; r += together)
        turn(tile + (part.top + r) * pitch + part.left, part.cols, pitch - part.cols, lanes,
             offset + r * row_stride, together * part.cols, writes);
}

SD_INLINE void convert(sd_block ours, sd_block theirs, int dtype, int64_t rows, int64_t cols,
                       bool writes) {
    if (writes) sd_convert_block(theirs, dtype, ours, DTYPE, rows, cols);
    else sd_convert_block(ours, DTYPE, theirs, dtype, rows, cols);
}

/* Lanes of neighbouring channels go together. */
SD_INLINE void move_channels(vec *tile, int64_t pitch, const lane_tiles *tiles, bool writes) {
    const depthwise_image *image = tiles->image;
    for (int l = 0, count; l < LANES; l += count) {
        for (count = 1; l + count < LANES; count++)
            if (tiles->plane[l + count] != tiles->plane[l] + count * image->channel_stride ||
                corner(tiles, Y, l + count) != corner(tiles, Y, l) ||
                corner(tiles, X, l + count) != corner(tiles, X, l))
                break;
        const region part = inside(tiles, l);
        const int64_t step = image->stride[X];
        for (int64_t r = 0; r < part.rows; r++) {
            vec *row = tile + (part.top + r) * pitch + part.left;
            char *at = tiles->plane[l] + region_offset(tiles, l, part) + r * image->stride[Y];
            if (count < LANES || image->dtype != DTYPE || image->channel_stride != ITEM)
                convert((sd_block){(char *)row + l * ITEM, VEC_BYTES, ITEM},
                        (sd_block){at, step, image->channel_stride}, image->dtype, part.cols, count,
                        writes);
            else
                for (int64_t c = 0; c < part.cols; c++)
                    if (writes) store(at + c * step, row[c]);
                    else row[c] = load(at + c * step);
        }
    }
}

/* Whether the lanes' regions fill one run of memory, as small planes do. */
static bool is_one_run(const lane_tiles *tiles, region all) {
    const depthwise_image *image = tiles->image;
    const int item = sd_item_size(image->dtype);
    const sd_block first = {tiles->plane[0], image->stride[Y], image->stride[X]};
    bool is_run = tiles->same_corner && sd_block_is_dense(first, all.rows, all.cols, item);
    for (int l = 1; l < LANES && is_run; l++)
        is_run = tiles->plane[l] == first.data + l * all.rows * all.cols * item;
    return is_run;
}

/* Between the image and a dense copy of the region `all` for each lane. */
SD_INLINE void move_dense(char *const *dense, region all, const lane_tiles *tiles, bool as_run,
                          bool writes) {
    const depthwise_image *image = tiles->image;
    if (as_run) {
        const int64_t count = LANES * all.rows * all.cols;
        char *run = tiles->plane[0] + region_offset(tiles, 0, all);
        convert(sd_dense_block(dense[0], count, ITEM),
                sd_dense_block(run, count, sd_item_size(image->dtype)), image->dtype, 1, count,
                writes);
        return;
    }
    for (int l = 0; l < LANES; l++) {
        const region part = tiles->same_corner ? all : inside(tiles, l);
        if (!writes && part.rows * part.cols < all.rows * all.cols)
            memset(dense[l], 0, (size_t)(all.rows * all.cols * ITEM));
        if (!part.rows) continue;
        const sd_block ours = sd_dense_block(dense[l], all.cols, ITEM),
                       theirs = {tiles->plane[l] + region_offset(tiles, l, part), image->stride[Y],
                                 image->stride[X]};
        convert(sd_block_at(ours, part.top - all.top, part.left - all.left), theirs, image->dtype,
                part.rows, part.cols, writes);
    }
}

/* The least region that holds those of all lanes. */
static region inside_any(const lane_tiles *tiles) {
    region all = inside(tiles, 0);
    for (int l = 1; l < LANES && !tiles->same_corner; l++) {
        const region part = inside(tiles, l);
        if (!all.rows) all = part;
        if (!part.rows) continue;
        const int64_t top = sd_min(all.top, part.top), left = sd_min(all.left, part.left);
        all = (region){top, left, sd_max(all.top + all.rows, part.top + part.rows) - top,
                       sd_max(all.left + all.cols, part.left + part.cols) - left};
    }
    return all;
}

SD_INLINE void move_tiles(vec *tile, int64_t pitch, const lane_tiles *tiles, vec *spare,
                          bool writes) {
    const depthwise_image *image = tiles->image;
    const region all = inside_any(tiles);
    const bool by_channel = is_channels_last(image);
    if (!writes)
        clear_around(tile, pitch, tiles->size,
                     by_channel && !tiles->same_corner ? (region){0} : all);
    if (!all.rows) return;
    if (by_channel) {
        move_channels(tile, pitch, tiles, writes);
        return;
    }
    const bool direct = tiles->same_corner && image->dtype == DTYPE && image->stride[X] == ITEM;
    const bool as_run = !direct && is_one_run(tiles, all);
    char *dense[LANES];
    if (!direct) {
        /* An odd number of vectors apart, the copies fall in different sets of the cache. */
        const int64_t count = all.rows * all.cols,
                      apart = as_run ? count : (sd_ceil_div(count, LANES) | 1) * LANES;
        for (int l = 0; l < LANES; l++) dense[l] = (char *)spare + l * apart * ITEM;
        if (!writes) move_dense(dense, all, tiles, as_run, false);
    }
    turn_region(tile, pitch, all, direct ? tiles->plane : dense,
                direct ? region_offset(tiles, 0, all) : 0,
                direct ? image->stride[Y] : all.cols * ITEM, writes);
    if (writes && !direct) move_dense(dense, all, tiles, as_run, true);
}

void look_ahead(lookahead *ahead, const lane_tiles *tiles, int64_t steps) {
    const depthwise_image *image = tiles->image;
    const region all = inside_any(tiles);
    const int64_t row_bytes = all.cols * image->stride[X];
    ahead->lines_per_step = ahead->stream = ahead->line = 0;
    if (!all.rows || (all.rows > 1 && image->stride[Y] != row_bytes)) return;
    if (is_channels_last(image)) {
        ahead->streams = 1, ahead->lines = all.rows * all.cols, ahead->stride = image->stride[X];
    } else if (image->stride[X] == sd_item_size(image->dtype)) {
        ahead->streams = LANES, ahead->stride = SD_CACHE_LINE;
        ahead->lines = all.rows * row_bytes / SD_CACHE_LINE + 1;
    } else {
        return;
    }
    /* Where a pixel's lanes span two lines, the group before has brought in the first. */
    for (int s = 0, l = LANES - (int)ahead->streams; l < LANES; s++, l++)
        ahead->start[s] = tiles->plane[l] + region_offset(tiles, l, all);
    ahead->lines_per_step = sd_ceil_div(ahead->lines * ahead->streams, steps);
}

void read_tiles(vec *to, int64_t pitch, const lane_tiles *tiles, vec *spare) {
    move_tiles(to, pitch, tiles, spare, false);
}

void write_tiles(vec *from, int64_t pitch, const lane_tiles *tiles, vec *spare) {
    move_tiles(from, pitch, tiles, spare, true);
}
