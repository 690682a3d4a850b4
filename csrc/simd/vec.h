/* Vector types, and the operations on them that C has no operator for.
 *
 * The build defines VEC_BYTES and at most one of ISA_AVX2 and ISA_AVX512. generic.h says what each
 * operation means; avx2.h and avx512.h give the same bits faster. Intrinsics appear nowhere outside
 * this folder. A comparison gives a mask: a signed integer vector with lanes of all ones or zero.
 */
#pragma once

#include "simd/narrow.h"

#define SD_VECTOR __attribute__((vector_size(VEC_BYTES)))
typedef int8_t vint8 SD_VECTOR;
typedef int16_t vint16 SD_VECTOR;
typedef int32_t vint32 SD_VECTOR;
typedef int64_t vint64 SD_VECTOR;
typedef uint8_t vuint8 SD_VECTOR;
typedef uint16_t vuint16 SD_VECTOR;
typedef uint32_t vuint32 SD_VECTOR;
typedef uint64_t vuint64 SD_VECTOR;
typedef float vfloat32 SD_VECTOR;
typedef double vfloat64 SD_VECTOR;

/* Lanes of no particular type. A cast between vector types keeps the bits. */
typedef vuint64 vbits;
typedef vbits vbits_anywhere SD_ANYWHERE;

enum { LANES32 = VEC_BYTES / 4, LANES64 = VEC_BYTES / 8 };

#define EACH_LANE(v) for (size_t i = 0; i < sizeof(v) / sizeof((v)[0]); i++)

SD_INLINE vbits load_bits(const void *from) { return *(const vbits_anywhere *)from; }
SD_INLINE void store_bits(void *to, vbits value) { *(vbits_anywhere *)to = value; }

/* Subtracting zero is the one way to broadcast that keeps the sign of -0.0. */
SD_INLINE vfloat32 splat32(float value) { return value - (vfloat32){0}; }
SD_INLINE vfloat64 splat64(double value) { return value - (vfloat64){0}; }

/* One element of `item` bytes in every lane. */
SD_INLINE vbits splat_item(const void *from, int item) {
    if (item == 1) return (vbits)((vuint8){0} + *(const sd_uint8 *)from);
    if (item == 2) return (vbits)((vuint16){0} + *(const sd_uint16 *)from);
    if (item == 4) return (vbits)((vuint32){0} + *(const sd_uint32 *)from);
    if (item == 8) return (vbits){0} + *(const sd_uint64 *)from;
    vbits pairs = {0};
    for (int i = 0; i < LANES64; i++) pairs[i] = ((const sd_uint64 *)from)[i % 2];
    return pairs;
}

SD_INLINE vbits select_bits(vbits mask, vbits yes, vbits no) { return (mask & yes) | (~mask & no); }

/* The first `bytes` bytes at `from`, then the rest of `fill`. Nothing beyond them is read. */
SD_INLINE vbits load_first_by_copy(const void *from, int64_t bytes, vbits fill) {
    memcpy(&fill, from, (size_t)bytes);
    return fill;
}

#if defined(ISA_AVX512)
#include "simd/avx512.h"
#elif defined(ISA_AVX2)
#include "simd/avx2.h"
#else
#include "simd/generic.h"
#endif

#define SD_BY_WIDTH(name, x) _Generic((x), vfloat32: name##32, vfloat64: name##64)
#define vfma(a, b, c) SD_BY_WIDTH(fma, a)(a, b, c)
#define vsqrt(a) SD_BY_WIDTH(sqrt, a)(a)
#define vfloor(a) SD_BY_WIDTH(floor, a)(a)
#define vceil(a) SD_BY_WIDTH(ceil, a)(a)
#define vtrunc(a) SD_BY_WIDTH(trunc, a)(a)
#define vrint(a) SD_BY_WIDTH(rint, a)(a)
#define vgreater_of(a, b) SD_BY_WIDTH(greater_of, a)(a, b)
#define vlesser_of(a, b) SD_BY_WIDTH(lesser_of, a)(a, b)
#define vabs(a) SD_BY_WIDTH(abs, a)(a)
#define vcopysign(a, b) SD_BY_WIDTH(copysign, a)(a, b)
#define vselect(mask, yes, no) ((__typeof__(yes))select_bits((vbits)(mask), (vbits)(yes), (vbits)(no)))
#define vany(mask) (first_set_byte((vbits)(mask)) < VEC_BYTES)

SD_INLINE vfloat32 abs32(vfloat32 a) { return (vfloat32)((vint32)a & INT32_MAX); }
SD_INLINE vfloat64 abs64(vfloat64 a) { return (vfloat64)((vint64)a & INT64_MAX); }
SD_INLINE vfloat32 copysign32(vfloat32 a, vfloat32 b) {
    return vselect((vint32){0} + INT32_MIN, b, a);
}
SD_INLINE vfloat64 copysign64(vfloat64 a, vfloat64 b) {
    return vselect((vint64){0} + INT64_MIN, b, a);
}
