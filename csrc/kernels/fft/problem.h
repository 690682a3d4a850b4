/* What a plan knows of a batch of transforms along one axis. Each row of the batch is a "line". */
#pragma once

#include "runtime/axes.h"

#define fft_factorize SD_ISA(fft_factorize)
#define fft_seek SD_ISA(fft_seek)
#define fft_advance SD_ISA(fft_advance)
#define fft_rows_of SD_ISA(fft_rows_of)
#define fft_convolution_length SD_ISA(fft_convolution_length)

/* These two keep the build short: for code whose time does not count, and code to compile once. */
#define FFT_COLD __attribute__((cold, noinline))
#ifdef __clang__
#define FFT_ONCE SD_NOINLINE
#else
#define FFT_ONCE SD_NOINLINE __attribute__((noclone))
#endif

/* src/strida/fft/_primitives.py has the same numbers. */
enum { FFT_FORWARD, FFT_INVERSE, FFT_FROM_REAL, FFT_TO_REAL };

enum {
    FFT_LARGEST_RADIX = 127, /* a larger prime factor takes Bluestein's convolution */
    FFT_MOST_PASSES = 40,
    FFT_GRAIN_BYTES = 32 << 10, /* of complex points: the least that is worth another thread */
};

typedef struct {
    /* FFT_FROM_REAL also stands for FFT_FORWARD on real input, and then has all n outputs. */
    int kind, input_dtype;
    /* A real transform of even length is a complex one of half as many points. */
    bool is_halved;
    int64_t n, points;
    int64_t convolved;       /* the length of Bluestein's convolution, or 0 */
    int64_t inputs, outputs; /* of a line. Inputs that it lacks are zeros. */
    int64_t input_step, output_step;
    double scale;
    sd_axes batch;
    sd_cut lanes; /* if vectors lie across lines, the batch's axis that they lie along */
} fft_problem;

/* The radices of the passes of a transform of n points, and how many there are; or -1 if n has a
 * prime factor beyond FFT_LARGEST_RADIX. */
int fft_factorize(int64_t n, uint8_t radices[FFT_MOST_PASSES]);

/* The rows of a matrix, close to square, of n points that can be factorized. */
int64_t fft_rows_of(int64_t n);

/* Bluestein's method gives `after` outputs from `before` inputs. A complex transform has n of both,
 * but a real one needs only half of the spectrum. */
SD_INLINE int64_t fft_before(int64_t n, int kind) { return kind == FFT_TO_REAL ? n / 2 + 1 : n; }
SD_INLINE int64_t fft_after(int64_t n, int kind) { return kind == FFT_FROM_REAL ? n / 2 + 1 : n; }
int64_t fft_convolution_length(int64_t n, int kind);

/* The kind that the transform of `points` points has for those three. */
SD_INLINE int fft_inner_kind(const fft_problem *problem) {
    return problem->is_halved || problem->kind == FFT_INVERSE ? FFT_FORWARD : problem->kind;
}

/* Sets the cursor at an item of the batch, or moves it to the next. */
void fft_seek(sd_cursor *cursor, const fft_problem *problem, int64_t item);
void fft_advance(sd_cursor *cursor, const fft_problem *problem);

/* Vectors lie either across neighbouring lines, or along one line. */
int SD_ISA(fft_across_float32)(const sd_plan *plan, char *const *data);
int SD_ISA(fft_across_float64)(const sd_plan *plan, char *const *data);
int SD_ISA(fft_along_float32)(const sd_plan *plan, char *const *data);
int SD_ISA(fft_along_float64)(const sd_plan *plan, char *const *data);
