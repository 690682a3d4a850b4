/* Plans Fourier transforms. No choice here that bears on arithmetic looks at the vector width. */
#include "kernels/fft/problem.h"

enum {
    WIDEST_VECTOR = 64,
    /* Vectors lie across lines of at most this many points; or of the second, if a line's elements
     * are further apart than the lines are. */
    MOST_POINTS_ACROSS = 2048,
    MOST_STRIDED_POINTS = 16384,
    SHORT_LINE = 256, /* below this, setting out along a line costs as much as transforming it */
    LEAST_MIRRORED = 64,
};

/* Lines of more points could not be allocated, and their sizes in bytes might wrap. */
#define MOST_POINTS (INT64_C(1) << 48)

FFT_COLD int fft_factorize(int64_t n, uint8_t radices[FFT_MOST_PASSES]) {
    int count = 0, twos = __builtin_ctzll((uint64_t)n);
    n >>= twos;
    while (twos) {
        const int taken = twos == 4 ? 2 : (int)sd_min(twos, 3);
        radices[count++] = (uint8_t)(1 << taken);
        twos -= taken;
    }
    for (int p = 3; p <= FFT_LARGEST_RADIX && n > 1; p += 2)
        for (; n % p == 0; n /= p) radices[count++] = (uint8_t)p;
    return n == 1 ? count : -1;
}

FFT_COLD int64_t fft_rows_of(int64_t n) {
    uint8_t radices[FFT_MOST_PASSES];
    int64_t sides[2] = {1, 1};
    for (int i = fft_factorize(n, radices) - 1; i >= 0 && radices[i] % 2; i--)
        sides[sides[1] < sides[0]] *= radices[i];
    for (; n % 2 == 0; n /= 2) sides[sides[1] < sides[0]] *= 2;
    return sd_min(sides[0], sides[1]);
}

FFT_COLD int64_t fft_convolution_length(int64_t n, int kind) {
    const int64_t least = fft_before(n, kind) + fft_after(n, kind) - 1;
    int64_t best = INT64_MAX;
    for (int64_t odd = 1; odd <= 9; odd += 2) {
        int64_t length = odd;
        while (length < least) length *= 2;
        best = sd_min(best, length);
    }
    return best;
}

void fft_seek(sd_cursor *cursor, const fft_problem *problem, int64_t item) {
    sd_cursor_seek(cursor, &problem->batch, item);
}

void fft_advance(sd_cursor *cursor, const fft_problem *problem) {
    sd_cursor_next(cursor, &problem->batch);
}

/* The share of the widest vectors' lanes that `count` things fill. */
static double filling(int64_t count, int item) {
    return (double)count / (double)sd_round_up(count, WIDEST_VECTOR / item);
}

static FFT_COLD bool is_better_across(const fft_problem *problem, const sd_axis *lines, int item) {
    const int64_t n = problem->convolved ? problem->convolved : problem->points;
    const bool is_strided =
        lines->size > 1 && (sd_abs(lines->stride[0]) < sd_abs(problem->output_step) ||
                            sd_abs(lines->stride[1]) < sd_abs(problem->input_step));
    if (n > (is_strided ? MOST_STRIDED_POINTS : MOST_POINTS_ACROSS)) return false;
    const int64_t rows = fft_rows_of(n);
    const double along = (filling(rows, item) + filling(n / rows, item)) / 2;
    const double handicap = is_strided || n < SHORT_LINE ? 0.4 : 0.9;
    return rows == 1 || filling(lines->size, item) > handicap * along;
}

static int run_out_of_memory(const sd_plan *plan, char *const *data) {
    (void)plan, (void)data;
    return SD_NO_MEMORY;
}

/* The parameters are the kind, the axis, the length n, and the power of sqrt(n) to divide by. */
static FFT_COLD int prepare(sd_plan *plan, const sd_request *request) {
    fft_problem *problem = (fft_problem *)plan->state;
    const sd_layout *out = &request->operand[0], *in = &request->operand[1];
    int kind = (int)request->params[0];
    const int axis = (int)request->params[1];
    const int64_t n = request->params[2], power = request->params[3];
    if (sd_layout_size(out) == 0 || n > MOST_POINTS) {
        plan->run = sd_layout_size(out) ? run_out_of_memory : sd_run_nothing;
        return SD_OK;
    }

    const bool is_real = in->dtype != SD_complex64 && in->dtype != SD_complex128;
    if (kind == FFT_FORWARD && is_real && n >= LEAST_MIRRORED) kind = FFT_FROM_REAL;
    problem->kind = kind, problem->n = n, problem->input_dtype = in->dtype;
    problem->is_halved = kind >= FFT_FROM_REAL && n % 2 == 0;
    problem->points = problem->is_halved ? n / 2 : n;
    uint8_t radices[FFT_MOST_PASSES];
    if (fft_factorize(problem->points, radices) < 0)
        problem->convolved = fft_convolution_length(problem->points, fft_inner_kind(problem));
    problem->inputs = sd_min(in->shape[axis], fft_before(n, kind));
    problem->outputs = out->shape[axis];
    problem->input_step = in->strides[axis], problem->output_step = out->strides[axis];
    problem->scale = power == 0 ? 1 : 1 / (power == 1 ? __builtin_sqrt((double)n) : (double)n);

    sd_axes *batch = &problem->batch;
    sd_axes_broadcast(batch, request->operand, 2);
    bool is_alike = in->dtype == out->dtype;
    for (int d = 0; d < batch->count; d++)
        is_alike &= batch->axis[d].stride[0] == batch->axis[d].stride[1];
    plan->may_be_output = (unsigned)is_alike << 1; /* all of a line is read before any is written */
    batch->axis[out->ndim - 1 - axis].size = 1;
    sd_axes_sort(batch, 0);
    sd_axes_merge(batch, 1);

    const bool is_single = out->dtype == SD_float32 || out->dtype == SD_complex64;
    const int item = is_single ? 4 : 8;
    const int lines = filling(batch->axis[0].size, item) > 0.5 ? 0 : sd_axes_longest(batch, 0);
    if (is_better_across(problem, &batch->axis[lines], item)) {
        problem->lanes = sd_axes_cut(batch, lines, VEC_BYTES / item);
        plan->run = is_single ? SD_ISA(fft_across_float32) : SD_ISA(fft_across_float64);
    } else {
        plan->run = is_single ? SD_ISA(fft_along_float32) : SD_ISA(fft_along_float64);
    }
    return SD_OK;
}

const sd_kernel SD_ISA(sd_fft_kernel) = {prepare, sizeof(fft_problem)};
