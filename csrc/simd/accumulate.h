/* Steps of the sums that tile kernels keep in registers. */
#pragma once

#include "simd/vec.h"

/* vfma(a, b, sum), in the register that holds the sum. Left to choose among the instruction's
 * forms, GCC moves the sums of an unrolled loop from register to register, and spills some. With
 * AVX2's few registers it does worse still if it is not left to choose. */
SD_INLINE vfloat32 add_product32(vfloat32 sum, vfloat32 a, vfloat32 b) {
#ifdef ISA_AVX512
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return fma32(a, b, sum);
#endif
}

SD_INLINE vfloat64 add_product64(vfloat64 sum, vfloat64 a, vfloat64 b) {
#ifdef ISA_AVX512
    __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return fma64(a, b, sum);
#endif
}

#define add_product(sum, a, b) SD_BY_WIDTH(add_product, sum)(sum, a, b)
