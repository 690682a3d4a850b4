/* Fetching the next panel's input and output into L2, a little at each step of the work on this
 * one. Otherwise memory would idle during the arithmetic, and the arithmetic during the copies. */
#pragma once

#include "kernels/fft/points.h"

/* `left` pieces of the size of a `points`, which are `step` bytes apart. */
typedef struct {
    const char *next;
    int64_t step, left;
} fft_stream;

typedef struct {
    fft_stream in, out;
} fft_ahead;

enum {
    AHEAD_BYTES = 256 << 10, /* of one stream */
    ROWS_AHEAD = 8,          /* for loops that walk down columns */
};

/* Pieces whose addresses share their low bits can use only that part of a cache. */
FFT_ONCE fft_stream strided_stream(const void *first, int64_t step, int64_t count) {
    const int shared_bits = __builtin_ctzll((uint64_t)step | 1 << 16);
    const int64_t room = sd_min(AHEAD_BYTES >> shared_bits, AHEAD_BYTES / sizeof(points));
    return (fft_stream){first, step, sd_min(count, room)};
}

SD_INLINE fft_stream dense_stream(const void *first, int64_t bytes) {
    return strided_stream(first, sizeof(points), sd_ceil_div(bytes, sizeof(points)));
}

SD_INLINE void fetch_piece(fft_stream *stream) {
    if (stream->left <= 0) return;
    fetch_points(stream->next);
    stream->next += stream->step, stream->left--;
}

/* To be called for about every four `points` that a loop handles. */
SD_INLINE void fetch_ahead(fft_ahead *ahead) {
    fetch_piece(&ahead->in);
    fetch_piece(&ahead->out);
}

/* The same for a loop that handles LANES vectors at a time, and has come to number `at`. */
SD_INLINE void fetch_for_square(fft_ahead *ahead, int64_t at) {
    if (LANES >= 8 || at % 8 < LANES)
        for (int i = 0; i < LANES; i += 8) fetch_ahead(ahead);
}
