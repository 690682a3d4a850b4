#include "kernels/fft/roots.h"

#include <math.h>

#include "runtime/heap.h"

/* Angles are counted in n-ths of an eighth of a turn. */
static void set_angle(long double point[2], int64_t steps, int64_t n) {
    const long double angle = 0.785398163397448309615660845819875721L * steps / n;
    point[0] = cosl(angle), point[1] = sinl(angle);
}

bool fft_open_circle(fft_circle *circle, int64_t n) {
    const int bits = (64 - __builtin_clzll((uint64_t)n)) / 2;
    const int64_t fine = INT64_C(1) << bits, coarse = (n >> bits) + 1;
    long double (*points)[2] = sd_malloc((size_t)(fine + coarse) * sizeof *points);
    if (!points) return false;
    *circle = (fft_circle){n, bits, points, points + fine};
    for (int64_t i = 0; i < fine; i++) set_angle(circle->fine[i], i, n);
    for (int64_t i = 0; i < coarse; i++) set_angle(circle->coarse[i], i << bits, n);
    return true;
}

void fft_close_circle(fft_circle *circle) { sd_free(circle->fine); }

fft_root fft_root_at(const fft_circle *circle, int64_t k) {
    const int64_t n = circle->n;
    int64_t steps = 8 * k;
    const bool is_past_half = steps > 4 * n;
    if (is_past_half) steps = 8 * n - steps;
    const bool is_left = steps > 2 * n;
    if (is_left) steps = 4 * n - steps;
    const bool is_steep = steps > n;
    if (is_steep) steps = 2 * n - steps;

    const long double *a = circle->coarse[steps >> circle->fine_bits],
                      *b = circle->fine[steps & ((INT64_C(1) << circle->fine_bits) - 1)];
    const double x = (double)(a[0] * b[0] - a[1] * b[1]), y = (double)(a[0] * b[1] + a[1] * b[0]);
    const double cosine = is_steep ? y : x, sine = is_steep ? x : y;
    return (fft_root){is_left ? -cosine : cosine, is_past_half ? sine : -sine};
}
