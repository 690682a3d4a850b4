/* Extends a Euclidean norm by the elements of one more tensor, without overflow or underflow.
 *
 * Operands: the output and the norm so far, each one float64, and a real tensor. The tensor is cut
 * into pieces by its size alone, and sums have a fixed number of lanes. */
#include <math.h>

#include "kernels/random/flat.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum { OUT, SO_FAR, INPUT };
enum { SUM_LANES = 32, BLOCK = 1024, MOST_PIECES = 256, LEAST_PIECE = 16 * BLOCK };

typedef struct {
    int dtype;
    int64_t size, piece;
    sd_axes axes;
} norm_plan;

typedef struct {
    const norm_plan *plan;
    char *input;
    double norms[MOST_PIECES + SUM_LANES];
} norm_job;

SD_INLINE double sum_of_squares(const double *values, int64_t count, double scale) {
    union {
        vfloat64 vectors[SUM_LANES / LANES64];
        double lanes[SUM_LANES];
    } sum = {0};
    for (int64_t at = 0; at < count; at += SUM_LANES)
        for (int k = 0; k < SUM_LANES / LANES64; k++) {
            vfloat64 x = (vfloat64)load_bits(values + at + k * LANES64) * scale;
            sum.vectors[k] = vfma(x, x, sum.vectors[k]);
        }
    for (int half = SUM_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) sum.lanes[i] += sum.lanes[i + half];
    return sum.lanes[0];
}

/* `values` has room to be padded to a multiple of SUM_LANES. */
static double norm_of(double *values, int64_t count) {
    memset(values + count, 0, (size_t)(-count & (SUM_LANES - 1)) * sizeof(double));
    const double sum = sum_of_squares(values, count, 1);
    if (sum > 0x1p-900 && sum < INFINITY) return sqrt(sum);
    const double scale = sum < 1 ? 0x1p600 : 0x1p-600;
    return sqrt(sum_of_squares(values, count, scale)) / scale;
}

static int measure_pieces(void *context, int64_t begin, int64_t end) {
    norm_job *job = context;
    const norm_plan *plan = job->plan;
    _Alignas(SD_CACHE_LINE) double values[BLOCK + SUM_LANES];
    for (int64_t piece = begin; piece < end; piece++) {
        const int64_t stop = sd_min((piece + 1) * plan->piece, plan->size);
        double norm = 0;
        for (int64_t first = piece * plan->piece; first < stop; first += BLOCK) {
            const int64_t count = sd_min(BLOCK, stop - first);
            sd_move_range((sd_strided){&plan->axes, 0, plan->dtype, job->input}, first, count,
                          TO_BUFFER, (sd_buffer){values, SD_float64, sizeof(double)});
            values[count] = norm;
            norm = norm_of(values, count + 1);
        }
        job->norms[piece] = norm;
    }
    return SD_OK;
}

static int run_norm(const sd_plan *base, char *const *data) {
    norm_job job;
    job.plan = (const norm_plan *)base->state, job.input = data[INPUT];
    const int64_t pieces = sd_ceil_div(job.plan->size, job.plan->piece);
    const int status = sd_parallel_for(pieces, 1, measure_pieces, &job);
    job.norms[pieces] = *(const sd_float64 *)data[SO_FAR];
    *(sd_float64 *)data[OUT] = norm_of(job.norms, pieces + 1);
    return status;
}

static int prepare_norm(sd_plan *base, const sd_request *request) {
    norm_plan *plan = (norm_plan *)base->state;
    const sd_layout *input = &request->operand[INPUT];
    plan->dtype = input->dtype;
    plan->size = sd_layout_size(input);
    plan->piece = sd_max(LEAST_PIECE, sd_round_up(sd_ceil_div(plan->size, MOST_PIECES), BLOCK));
    sd_axes_broadcast(&plan->axes, input, 1);
    sd_axes_sort(&plan->axes, 0);
    sd_axes_merge(&plan->axes, 2);
    base->may_be_output = 1u << SO_FAR;
    base->run = run_norm;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_running_norm_kernel) = {prepare_norm, sizeof(norm_plan)};
