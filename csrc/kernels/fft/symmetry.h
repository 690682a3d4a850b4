/* Passes over a dense line that use the symmetry of a real sequence's spectrum. */
#pragma once

#include "kernels/fft/points.h"

#define untangle_line SD_TYPED(fft_untangle_line)
#define mirror_spectrum SD_TYPED(fft_mirror_spectrum)
#define to_hartley SD_TYPED(fft_to_hartley)

/* `untangle` from `half` points to one more, or if `is_inverse` back. It may work in place. */
void untangle_line(point *to, const point *from, const point *turns, int64_t half, bool is_inverse);

/* Completes a spectrum of n elements from the first n / 2 + 1. */
void mirror_spectrum(point *spectrum, int64_t n);

/* The Hartley transform of a real sequence of odd length, from the first half of its spectrum.
 * That transform is its own inverse, so two of these turn a forward transform into an inverse. */
void to_hartley(elem *to, const point *from, int64_t n);
