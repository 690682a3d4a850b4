/* Roots of unity, accurate to the last bit of a double where long double is wider. */
#pragma once

#include "runtime/base.h"

#define fft_open_circle SD_ISA(fft_open_circle)
#define fft_close_circle SD_ISA(fft_close_circle)
#define fft_root_at SD_ISA(fft_root_at)

typedef struct {
    double re, im;
} fft_root;

/* Any root is the product of a coarse and a fine one, so that about sqrt(n) sines serve for all. */
typedef struct {
    int64_t n;
    int fine_bits;
    long double (*fine)[2], (*coarse)[2];
} fft_circle;

bool fft_open_circle(fft_circle *circle, int64_t n); /* false if there is no memory */
void fft_close_circle(fft_circle *circle);

/* exp(-2 pi i k / n), for k in [0, n). The circle's symmetries hold exactly. */
fft_root fft_root_at(const fft_circle *circle, int64_t k);
