/* Scalar conversions to and from the 16-bit floats and the storage types, rounding to nearest even.
 * They have no branches, so that loops over them vectorise. Those of float16 give the same bits as
 * the F16C instructions. */
#pragma once

#include "runtime/base.h"

SD_INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SD_INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SD_INLINE float widen_bfloat16(uint16_t half) { return float_of_bits((uint32_t)half << 16); }

SD_INLINE uint16_t narrow_to_bfloat16(float value) {
    uint32_t bits = bits_of_float(value);
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (uint16_t)((value != value ? bits | 0x400000 : rounded) >> 16);
}

SD_INLINE float widen_float16(uint16_t half) {
    int32_t magnitude = half & 0x7fff;
    uint32_t normal = ((uint32_t)magnitude << 13) + ((127 - 15) << 23);
    uint32_t subnormal = bits_of_float((float)magnitude * 0x1p-24f);
    uint32_t special = normal | 0x7f800000 | (magnitude > 0x7c00 ? 0x400000 : 0);
    uint32_t bits = magnitude < 0x400 ? subnormal : magnitude < 0x7c00 ? normal : special;
    return float_of_bits(bits | (uint32_t)(half & 0x8000) << 16);
}

SD_INLINE uint16_t narrow_to_float16(float value) {
    uint32_t bits = bits_of_float(value);
    int32_t magnitude = bits & 0x7fffffff;
    uint32_t normal =
        ((uint32_t)magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* The last place of 0.5 is float16's smallest subnormal, so the addition does the rounding. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5f) - bits_of_float(0.5f);
    uint32_t special = magnitude > 0x7f800000 ? 0x7e00 | (magnitude >> 13 & 0x3ff) : 0x7c00;
    uint32_t half = magnitude < 0x38800000 ? subnormal : magnitude < 0x47800000 ? normal : special;
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

SD_INLINE float widen_float8_e5m2(uint8_t byte) { return widen_float16((uint16_t)(byte << 8)); }

SD_INLINE float widen_float8_e4m3fn(uint8_t byte) {
    int32_t magnitude = byte & 0x7f;
    uint32_t normal = ((uint32_t)magnitude << 20) + ((127 - 7) << 23);
    uint32_t subnormal = bits_of_float((float)magnitude * 0x1p-9f);
    uint32_t bits = magnitude < 8 ? subnormal : magnitude < 0x7f ? normal : 0x7fc00000;
    return float_of_bits(bits | (uint32_t)(byte & 0x80) << 24);
}

/* To a byte with `fraction` bits after the point. It saturates at `largest`, infinities too. */
SD_INLINE uint8_t narrow_to_float8(float value, int fraction, float largest, uint32_t nan) {
    const int dropped = 23 - fraction, bias = (64 >> fraction) - 1;
    const uint32_t lowest_normal = (uint32_t)(128 - bias) << 23;
    const uint32_t rounder = lowest_normal + ((uint32_t)dropped << 23); /* as 0.5 is for float16 */
    float size = __builtin_fabsf(value) < largest ? __builtin_fabsf(value) : largest;
    uint32_t bits = bits_of_float(size), half = (1u << (dropped - 1)) - 1 + (bits >> dropped & 1);
    uint32_t normal = (bits - lowest_normal + (1 << 23) + half) >> dropped;
    uint32_t subnormal = bits_of_float(size + float_of_bits(rounder)) - rounder;
    uint32_t byte = value != value ? nan : size < float_of_bits(lowest_normal) ? subnormal : normal;
    return (uint8_t)(byte | (bits_of_float(value) >> 24 & 0x80));
}

/* An int4 is the low half of its byte, as in ml_dtypes. */
SD_INLINE int32_t widen_int4(uint8_t byte) { return ((byte & 15) ^ 8) - 8; }

/* Saturates, with NaN as 0. The last place of 1.5 * 2^23 is 1, so the addition does the rounding.
 */
SD_INLINE uint8_t narrow_to_int4(float value) {
    float number = value == value ? value : 0;
    number = number > -8 ? number : -8;
    return bits_of_float((number < 7 ? number : 7) + 0x1.8p23f) & 15;
}

/* Rounds to odd: an inexact result keeps its last bit set. A second rounding to a narrower type
 * then gives what a single one would have. Twelve bits of fraction are enough for float16, and few
 * enough to fit float32's subnormals wherever bfloat16 has any. */
SD_INLINE float float_for_narrowing(double value) {
    const uint64_t dropped = (UINT64_C(1) << 40) - 1;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
    memcpy(&value, &bits, sizeof value);
    return (float)value;
}

/* The same from 64 bits to 53. */
SD_INLINE double double_for_narrowing(uint64_t value) {
    return (double)(value >> 53 && value & 0x7ff ? (value & ~UINT64_C(0x7ff)) | 0x800 : value);
}
