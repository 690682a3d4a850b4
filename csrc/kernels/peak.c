/* The machine's limits, for `strida bench`: loops that do nothing but multiply and add, or copy.
 * Each thread gets one long task, so that neither pays for meeting the others. */
#include "runtime/plan.h"
#include "runtime/threads.h"
#include "simd/vec.h"

/* Enough independent sums to hide the latency of every FMA unit, and few enough for registers. */
#if defined(ISA_AVX512) || defined(__aarch64__)
enum { CHAINS = 24 };
#else
enum { CHAINS = 12 };
#endif

typedef struct {
    sd_task task;
    int64_t tasks, repeats, bytes_per_task;
} peak_plan;

typedef struct {
    const peak_plan *plan;
    char *const *data;
} peak_job;

static int run_peak(const sd_plan *base, char *const *data) {
    peak_job job = {(const peak_plan *)base->state, data};
    return sd_parallel_for(job.plan->tasks, 1, job.plan->task, &job);
}

SD_INLINE vbits halve_and_add_one(vbits sum, int dtype) {
    if (dtype == SD_float32) return (vbits)fma32((vfloat32)sum, splat32(0.5f), splat32(1));
    return (vbits)fma64((vfloat64)sum, splat64(0.5), splat64(1));
}

SD_INLINE int multiply_and_add(const peak_job *job, int64_t begin, int64_t end, int dtype) {
    int item = sd_item_size(dtype);
    for (int64_t task = begin; task < end; task++) {
        /* Unknown first values and a stored result keep the compiler from dropping any sum. */
        volatile vbits kept = {0};
        vbits sums[CHAINS];
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++) sums[c] = kept;
        for (int64_t step = 0; step < job->plan->repeats; step++) {
#pragma GCC unroll 24
            for (int c = 0; c < CHAINS; c++) sums[c] = halve_and_add_one(sums[c], dtype);
        }
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++) kept = sums[c];
        vbits last = kept;
        memcpy(job->data[0] + task * item, &last, (size_t)item);
    }
    return SD_OK;
}

static int multiply_and_add32(void *job, int64_t begin, int64_t end) {
    return multiply_and_add(job, begin, end, SD_float32);
}

static int multiply_and_add64(void *job, int64_t begin, int64_t end) {
    return multiply_and_add(job, begin, end, SD_float64);
}

/* The one operand is a dense float output with an element per task, where the sums' limit of 2
 * lands. The parameter is the floating-point operations per task. */
static int prepare_peak_fma(sd_plan *base, const sd_request *request) {
    const sd_layout *out = &request->operand[0];
    int64_t per_step = 2 * CHAINS * VEC_BYTES / sd_item_size(out->dtype);
    *(peak_plan *)base->state =
        (peak_plan){out->dtype == SD_float32 ? multiply_and_add32 : multiply_and_add64,
                    out->shape[0], sd_ceil_div(request->params[0], per_step), 0};
    base->run = run_peak;
    return SD_OK;
}

SD_INLINE int copy_rows(const peak_job *job, int64_t begin, int64_t end, bool streaming) {
    int64_t bytes = job->plan->bytes_per_task;
    for (int64_t task = begin; task < end; task++) {
        char *to = job->data[0] + task * bytes;
        const char *from = job->data[1] + task * bytes;
        for (int64_t pass = 0; pass < job->plan->repeats; pass++) {
#pragma GCC unroll 4
            for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
                if (streaming) stream_bits(to + at, load_bits(from + at));
                else store_bits(to + at, load_bits(from + at));
            }
            __asm__ volatile("" ::: "memory"); /* every pass must happen */
        }
    }
    stream_fence();
    return SD_OK;
}

static int copy_cached(void *job, int64_t begin, int64_t end) {
    return copy_rows(job, begin, end, false);
}

static int copy_streaming(void *job, int64_t begin, int64_t end) {
    return copy_rows(job, begin, end, true);
}

/* The operands are two dense matrices of bytes with a row of whole, aligned cache lines per task.
 * The parameters are the number of passes, and whether to write past the caches. */
static int prepare_peak_copy(sd_plan *base, const sd_request *request) {
    const sd_layout *out = &request->operand[0];
    *(peak_plan *)base->state = (peak_plan){request->params[1] ? copy_streaming : copy_cached,
                                            out->shape[0], request->params[0], out->shape[1]};
    base->run = run_peak;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_peak_fma_kernel) = {prepare_peak_fma, sizeof(peak_plan)};
const sd_kernel SD_ISA(sd_peak_copy_kernel) = {prepare_peak_copy, sizeof(peak_plan)};
