/* The dot product of pairs of bfloat16, for callers that have asked sd_has_bfloat16_dot. */
#pragma once

#include "simd/vec.h"

#ifdef ISA_AVX512
/* As assembly, so that the compiler may use nothing else that the CPU could lack. */
SD_INLINE vfloat32 add_pair_products(vfloat32 sum, vuint32 a, vuint32 b) {
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#else
SD_INLINE float zero_if_subnormal(float x) {
    return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x;
}

/* A result is subnormal if it would be so when rounded to a full 24 bits. */
SD_INLINE float flushing_fma(float a, float b, float sum) {
    a = zero_if_subnormal(a), b = zero_if_subnormal(b), sum = zero_if_subnormal(sum);
    const float rounded = __builtin_fmaf(a, b, sum);
    const bool is_subnormal = __builtin_fabs((double)a * b + sum) < 0x1p-126 - 0x1p-151;
    return is_subnormal ? __builtin_copysignf(0, rounded) : rounded;
}

/* The instruction's bits, but for which NaN it gives. Each lane adds the product of the upper
 * halves and then that of the lower ones, in two fused steps that take subnormals as zero. */
SD_NOINLINE vfloat32 add_pair_products(vfloat32 sum, vuint32 a, vuint32 b) {
    EACH_LANE (sum) {
        sum[i] = flushing_fma(widen_bfloat16(a[i] >> 16), widen_bfloat16(b[i] >> 16), sum[i]);
        sum[i] = flushing_fma(widen_bfloat16(a[i] & 0xffff), widen_bfloat16(b[i] & 0xffff), sum[i]);
    }
    return sum;
}
#endif
