/* The convolution of two contiguous sequences: out[k] = sum of taps[j] * signal[first + k - j],
 * over the j for which both exist. Nothing is padded, so a NaN reaches only the outputs that it is
 * in.
 *
 * Operands: the output, the signal and the taps, all in one dtype: int64, float32 or float64. The
 * sequences lie along the last axis, and the other axes broadcast.
 * Parameter: `first`. Each output adds its terms in the order of j, in bursts that j alone fixes.
 */
#include "kernels/tuning.h"
#include "runtime/axes.h"
#include "runtime/threads.h"
#include "simd/folding.h"

enum { BLOCK_VECTORS = 8, BLOCK_BYTES = BLOCK_VECTORS * VEC_BYTES, BURST = 128 };
enum { OUT, SIGNAL, TAPS };

typedef struct {
    int dtype;
    int64_t size[3], first, blocks;
    sd_axes batch;
} convolve_plan;

typedef struct {
    const convolve_plan *plan;
    char *const *data;
} convolve_job;

SD_INLINE vbits add(vbits a, vbits b, int dtype) {
    if (dtype == SD_float32) return (vbits)((vfloat32)a + (vfloat32)b);
    return dtype == SD_float64 ? (vbits)((vfloat64)a + (vfloat64)b) : a + b;
}

SD_INLINE vbits multiply_add(vbits a, vbits b, vbits c, int dtype) {
    if (dtype == SD_float32) return (vbits)fma32((vfloat32)a, (vfloat32)b, (vfloat32)c);
    return dtype == SD_float64 ? (vbits)fma64((vfloat64)a, (vfloat64)b, (vfloat64)c) : a * b + c;
}

/* `sum` plus one term, in the lanes whose elements of the signal exist. `at` counts bytes. */
SD_INLINE vbits add_term_at_edge(vbits sum, vbits tap, const char *signal, int64_t bytes,
                                 int64_t at, int dtype) {
    if (at >= 0 && at + VEC_BYTES <= bytes)
        return multiply_add(tap, load_bits(signal + at), sum, dtype);
    if (at <= -VEC_BYTES || at >= bytes) return sum;
    vint32 place = {0};
    EACH (i, LANES32) place[i] = i * 4;
    const int32_t low = (int32_t)sd_max(-at, 0), high = (int32_t)sd_min(bytes - at, VEC_BYTES);
    char present[VEC_BYTES] = {0};
    memcpy(present + low, signal + at + low, (size_t)(high - low));
    return vselect((place >= low) & (place < high),
                   multiply_add(tap, load_bits(present), sum, dtype), sum);
}

SD_INLINE void convolve_block(const convolve_job *job, const sd_cursor *row, int64_t start,
                              int dtype) {
    const convolve_plan *plan = job->plan;
    const int item = sd_item_size(dtype), block = BLOCK_BYTES / item;
    const char *signal = job->data[SIGNAL] + row->offset[SIGNAL],
               *taps = job->data[TAPS] + row->offset[TAPS];
    const int64_t length = plan->size[SIGNAL], count = sd_min(block, plan->size[OUT] - start);
    const int64_t centre = plan->first + start, end = sd_min(plan->size[TAPS], centre + count);
    vbits total[BLOCK_VECTORS] = {0};
    for (int64_t j = sd_max(0, centre - length + 1); j < end;) {
        vbits sum[BLOCK_VECTORS] = {0};
        for (int64_t stop = sd_min(end, (j / BURST + 1) * BURST); j < stop; j++) {
            const vbits tap = splat_item(taps + j * item, item);
            const int64_t at = (centre - j) * item;
            if (SD_UNLIKELY(at < 0 || at + BLOCK_BYTES > length * item)) {
                EACH (k, BLOCK_VECTORS)
                    if (k * VEC_BYTES < count * item)
                        sum[k] = add_term_at_edge(sum[k], tap, signal, length * item,
                                                  at + k * VEC_BYTES, dtype);
                continue;
            }
            EACH (k, BLOCK_VECTORS)
                sum[k] = multiply_add(tap, load_bits(signal + at + k * VEC_BYTES), sum[k], dtype);
        }
        EACH (k, BLOCK_VECTORS) total[k] = add(total[k], sum[k], dtype);
    }
    char *to = job->data[OUT] + row->offset[OUT] + start * item, last[BLOCK_BYTES];
    EACH (k, BLOCK_VECTORS) store_bits((count == block ? to : last) + k * VEC_BYTES, total[k]);
    if (count < block) memcpy(to, last, (size_t)(count * item));
}

static int convolve_blocks(void *context, int64_t begin, int64_t end) {
    const convolve_job *job = context;
    const convolve_plan *plan = job->plan;
    sd_cursor row;
    sd_cursor_seek(&row, &plan->batch, begin / plan->blocks);
    for (int64_t task = begin, b = begin % plan->blocks; task < end; task++) {
        switch (plan->dtype) {
        case SD_float32: convolve_block(job, &row, b * (BLOCK_BYTES / 4), SD_float32); break;
        case SD_float64: convolve_block(job, &row, b * (BLOCK_BYTES / 8), SD_float64); break;
        default: convolve_block(job, &row, b * (BLOCK_BYTES / 8), SD_int64); break;
        }
        if (++b == plan->blocks) b = 0, sd_cursor_next(&row, &plan->batch);
    }
    return SD_OK;
}

static int run_convolve(const sd_plan *base, char *const *data) {
    const convolve_plan *plan = (const convolve_plan *)base->state;
    convolve_job job = {plan, data};
    return sd_parallel_for(sd_axes_size(&plan->batch) * plan->blocks,
                           GRAIN_BYTES / BLOCK_BYTES * 2 / (2 + plan->size[TAPS]), convolve_blocks,
                           &job);
}

static int prepare_convolve(sd_plan *base, const sd_request *request) {
    convolve_plan *plan = (convolve_plan *)base->state;
    plan->dtype = request->operand[OUT].dtype;
    plan->first = request->params[0];
    if (plan->dtype != SD_float32 && plan->dtype != SD_float64 && plan->dtype != SD_int64)
        return SD_UNSUPPORTED;
    base->run = sd_run_nothing;
    if (sd_layout_size(&request->operand[OUT]) == 0) return SD_OK;
    for (int i = 0; i < 3; i++) {
        const sd_layout *operand = &request->operand[i];
        plan->size[i] = operand->shape[operand->ndim - 1];
        if (operand->dtype != plan->dtype ||
            (plan->size[i] > 1 && operand->strides[operand->ndim - 1] != sd_item_size(plan->dtype)))
            return SD_UNSUPPORTED;
    }
    plan->blocks = sd_ceil_div(plan->size[OUT] * sd_item_size(plan->dtype), BLOCK_BYTES);
    sd_axes_broadcast(&plan->batch, request->operand, 3);
    plan->batch.axis[0].size = 1;
    base->run = run_convolve;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_convolve_kernel) = {prepare_convolve, sizeof(convolve_plan)};
