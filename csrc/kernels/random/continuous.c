/* The uniform, normal, exponential and lognormal distributions. The first two are standard if
 * they are given no parameters. The last two are always computed in float64.
 *
 * Built once for each of: float32 float64 */
#include "kernels/random/portable_math.h"
#include "kernels/random/sampler.h"

enum { WORDS_PER_BLOCK = 8 / ITEM };

typedef union {
    uint64_t blocks[BATCH];
    word words[BATCH];
} random_bits;

/* Element n gets word n of the stream. */
SD_INLINE void fill_words(const sd_batch *batch, int count, random_bits *bits) {
    sd_blocks_from(batch->key, (uint64_t)batch->first / WORDS_PER_BLOCK,
                   (int)sd_ceil_div(count, WORDS_PER_BLOCK), bits->blocks);
}

/* The neighbour towards minus infinity, in a floating format with this sign bit. */
SD_INLINE word bits_below(word bits, word sign) {
    return bits == 0 ? sign | 1 : bits & sign ? bits + 1 : bits - 1;
}

SD_INLINE real value_below(real x, int dtype) {
    if (dtype == SD_float16)
        return widen_float16((uint16_t)bits_below(narrow_to_float16((float)x), 0x8000));
    if (dtype == SD_bfloat16)
        return widen_bfloat16((uint16_t)bits_below(narrow_to_bfloat16((float)x), 0x8000));
    return real_of(bits_below(bits_of(x), SIGN_BIT));
}

/* Turns (low, high) into low, the width, and the last value of the output's dtype below high. */
SD_INLINE bool admit_interval_in(sd_batch *batch, int dtype) {
    real *low = batch->column[0].ELEMENT, *width = batch->column[1].ELEMENT;
    real *last = batch->column[2].ELEMENT;
    word refused = 0;
    for (int i = 0, count = batch->count; i < count; i++) {
        real high = width[i], below = value_below(high, dtype);
        width[i] = high - low[i];
        last[i] = below > low[i] ? below : low[i];
        refused |= !((width[i] >= 0) & (width[i] < (real)__builtin_inf()));
    }
    return !refused;
}

static bool admit_interval(sd_batch *batch) {
    int dtype = batch->plan->out_dtype;
    return ITEM == 8 || dtype == DTYPE ? admit_interval_in(batch, DTYPE)
                                       : admit_interval_in(batch, dtype);
}

static void draw_uniform(const sd_batch *batch, void *restrict to) {
    const real *low = batch->column[0].ELEMENT, *width = batch->column[1].ELEMENT;
    const real *last = batch->column[2].ELEMENT;
    elem *out = to;
    int count = batch->count;
    SD_ALIGNED random_bits bits;
    fill_words(batch, count, &bits);
    if (!batch->plan->parameters) {
        for (int i = 0; i < count; i++) out[i] = unit_interval(bits.words[i]);
        return;
    }
    for (int i = 0; i < count; i++) {
        real value = low[i] + width[i] * unit_interval(bits.words[i]);
        out[i] = value < last[i] ? value : last[i];
    }
}

/* -log(u), where u = (k + 1/2) / 2**n. In float64, k is the 64 bits of `high`; in float32 it has
 * 40 bits, those of `high` and then the low byte of `low`. Near 1, u is held as its distance from
 * 1, which keeps small results as finely spaced as large ones. */
SD_INLINE real standard_exponential(word high, word low) {
    word near_one = (word)0 - ((high & high << 1) >> (ELEMENT_BITS - 1));
    high ^= near_one, low ^= near_one;
    real u = ITEM == 8 ? small_integer(high >> ELEMENT_BITS / 2) * (real)0x1p-32 +
                             (small_integer(high & UINT32_MAX) + (real)0.5) * (real)0x1p-64
                       : small_integer(high >> 12) * (real)0x1p-20 +
                             (small_integer((high & 0xfff) << 8 | (low & 0xff)) + (real)0.5) *
                                 (real)0x1p-40;
    reduced x = reduce(u);
    x.excess = real_of((bits_of(-u) & near_one) | (bits_of(x.excess) & ~near_one));
    x.exponent = real_of(bits_of(x.exponent) & ~near_one);
    return -log_of_reduced(x);
}

/* Box and Muller's method: words 2n and 2n + 1 give a radius and an angle, whose cosine and sine
 * make elements 2n and 2n + 1. The angle's top two bits pick a quarter turn. */
SD_NOINLINE void fill_standard_normal(const sd_batch *batch, real *restrict out) {
    int pairs = (batch->count + 1) / 2;
    SD_ALIGNED random_bits bits;
    SD_ALIGNED real radius[BATCH / 2];
    fill_words(batch, 2 * pairs, &bits);
    for (int i = 0; i < pairs; i++)
        radius[i] = real_sqrt(2 * standard_exponential(bits.words[2 * i], bits.words[2 * i + 1]));
    for (int i = 0; i < pairs; i++) {
        word angle = bits.words[2 * i + 1];
        word fraction = angle << 2 >> (ELEMENT_BITS - FRACTION_BITS) | 1;
        real x = (real_of(bits_of(1) | fraction) - (real)1.5) * (real)HALF_PI;
        word cosine = bits_of(portable_cos(x)), sine = bits_of(portable_sin(x));
        word swap = (cosine ^ sine) & ((word)0 - (angle >> (ELEMENT_BITS - 2) & 1));
        out[2 * i] = radius[i] * real_of(cosine ^ swap ^ ((angle ^ angle << 1) & SIGN_BIT));
        out[2 * i + 1] = radius[i] * real_of(sine ^ swap ^ (angle & SIGN_BIT));
    }
}

/* The last parameter is a scale. As in NumPy it may be NaN, but not negative. */
static bool admit_scale(sd_batch *batch) {
    const real *scale = batch->column[batch->plan->parameters - 1].ELEMENT;
    word refused = 0;
    for (int i = 0; i < batch->count; i++) refused |= scale[i] < 0;
    return !refused;
}

static void draw_normal(const sd_batch *batch, void *restrict to) {
    const real *mean = batch->column[0].ELEMENT, *scale = batch->column[1].ELEMENT;
    elem *out = to;
    SD_ALIGNED real standard[BATCH];
    fill_standard_normal(batch, standard);
    if (!batch->plan->parameters) memcpy(out, standard, (size_t)batch->count * ITEM);
    else
        for (int i = 0; i < batch->count; i++) out[i] = mean[i] + scale[i] * standard[i];
}

const sd_sampler SD_TYPED(sd_uniform) = {
    DTYPE, {DTYPE, DTYPE}, 64 / ITEM, admit_interval, draw_uniform};
const sd_sampler SD_TYPED(sd_normal) = {DTYPE, {DTYPE, DTYPE}, 32 / ITEM, admit_scale, draw_normal};

#if ELEMENT_BITS == 64
extern const sd_sampler SD_ISA(sd_uniform_float32), SD_ISA(sd_normal_float32);

static void draw_exponential(const sd_batch *batch, void *restrict to) {
    elem *out = to;
    SD_ALIGNED random_bits bits;
    fill_words(batch, batch->count, &bits);
    for (int i = 0; i < batch->count; i++)
        out[i] = batch->column[0].float64[i] * standard_exponential(bits.words[i], 0);
}

static void draw_lognormal(const sd_batch *batch, void *restrict to) {
    elem *out = to;
    draw_normal(batch, out);
    for (int i = 0; i < batch->count; i++) out[i] = portable_exp(out[i]);
}

static int prepare_uniform(sd_plan *base, const sd_request *request) {
    bool wide = request->operand[0].dtype == SD_float64;
    return sd_prepare_sampler(base, request,
                              wide ? &SD_TYPED(sd_uniform) : &SD_ISA(sd_uniform_float32));
}

static int prepare_normal(sd_plan *base, const sd_request *request) {
    bool wide = request->operand[0].dtype == SD_float64;
    return sd_prepare_sampler(base, request,
                              wide ? &SD_TYPED(sd_normal) : &SD_ISA(sd_normal_float32));
}

static int prepare_exponential(sd_plan *base, const sd_request *request) {
    static const sd_sampler sampler = {DTYPE, {DTYPE}, 4, admit_scale, draw_exponential};
    return sd_prepare_sampler(base, request, &sampler);
}

static int prepare_lognormal(sd_plan *base, const sd_request *request) {
    static const sd_sampler sampler = {DTYPE, {DTYPE, DTYPE}, 2, admit_scale, draw_lognormal};
    return sd_prepare_sampler(base, request, &sampler);
}

const sd_kernel SD_ISA(sd_uniform_kernel) = {prepare_uniform, sizeof(sd_sampler_plan)};
const sd_kernel SD_ISA(sd_normal_kernel) = {prepare_normal, sizeof(sd_sampler_plan)};
const sd_kernel SD_ISA(sd_exponential_kernel) = {prepare_exponential, sizeof(sd_sampler_plan)};
const sd_kernel SD_ISA(sd_lognormal_kernel) = {prepare_lognormal, sizeof(sd_sampler_plan)};
#endif
