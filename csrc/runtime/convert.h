/* The one definition of a cast between any two dtypes, an element at a time. Given constant dtypes
 * it folds to a few instructions, which is how kernels/cast.c gets its loops.
 *
 * Integers wrap. Floats saturate into integers, with NaN as 0. Complex numbers lose their
 * imaginary part, except that either part makes a bool true. Every result is rounded once. The
 * storage types, int4 too, count as floating here: everything rounds and saturates into them. */
#pragma once

#include "simd/narrow.h"

SD_INLINE bool sd_is_integer(int dtype) { return dtype >= SD_int8 && dtype <= SD_uint64; }
SD_INLINE bool sd_is_complex(int dtype) { return dtype == SD_complex64 || dtype == SD_complex128; }

SD_INLINE void sd_store_bits(char *to, int size, uint64_t bits) {
    if (size == 1) *(sd_uint8 *)to = (uint8_t)bits;
    else if (size == 2) *(sd_uint16 *)to = (uint16_t)bits;
    else if (size == 4) *(sd_uint32 *)to = (uint32_t)bits;
    else *(sd_uint64 *)to = bits;
}

/* Stores a number in a floating dtype, given its rounding for each; only one is ever computed. */
SD_INLINE void sd_store_floating(char *to, int dtype, float for_narrowing, float single,
                                 double wide) {
    if (dtype == SD_float16) *(sd_uint16 *)to = narrow_to_float16(for_narrowing);
    if (dtype == SD_bfloat16) *(sd_uint16 *)to = narrow_to_bfloat16(for_narrowing);
    if (dtype == SD_float8_e4m3fn) *(sd_uint8 *)to = narrow_to_float8(for_narrowing, 3, 448, 0x7f);
    if (dtype == SD_float8_e5m2) *(sd_uint8 *)to = narrow_to_float8(for_narrowing, 2, 57344, 0x7e);
    if (dtype == SD_int4) *(sd_uint8 *)to = narrow_to_int4(for_narrowing);
    if (dtype == SD_float32 || dtype == SD_complex64) *(sd_float32 *)to = single;
    if (dtype == SD_float64 || dtype == SD_complex128) *(sd_float64 *)to = wide;
    if (dtype == SD_complex64) ((sd_float32 *)to)[1] = 0;
    if (dtype == SD_complex128) ((sd_float64 *)to)[1] = 0;
}

SD_INLINE void sd_store_int32(char *to, int dtype, int32_t value) {
    if (dtype == SD_boolean) *to = value != 0;
    else if (sd_is_integer(dtype)) sd_store_bits(to, sd_item_size(dtype), (uint64_t)(int64_t)value);
    else sd_store_floating(to, dtype, float_for_narrowing(value), (float)value, value);
}

SD_INLINE void sd_store_uint64(char *to, int dtype, uint64_t value) {
    if (dtype == SD_boolean) *to = value != 0;
    else if (sd_is_integer(dtype)) sd_store_bits(to, sd_item_size(dtype), value);
    else
        sd_store_floating(to, dtype, float_for_narrowing(double_for_narrowing(value)), (float)value,
                          (double)value);
}

SD_INLINE void sd_store_int64(char *to, int dtype, int64_t value) {
    if (dtype == SD_boolean || sd_is_integer(dtype)) {
        sd_store_uint64(to, dtype, (uint64_t)value);
        return;
    }
    float magnitude =
        float_for_narrowing(double_for_narrowing(value < 0 ? -(uint64_t)value : (uint64_t)value));
    sd_store_floating(to, dtype, value < 0 ? -magnitude : magnitude, (float)value, (double)value);
}

/* The range of an integer dtype of at most 32 bits. */
SD_INLINE double sd_lowest(int dtype) {
    return dtype >= SD_uint8 ? 0 : -(double)(INT64_C(1) << (8 * sd_item_size(dtype) - 1));
}

SD_INLINE double sd_highest(int dtype) {
    return sd_lowest(dtype) + (double)(INT64_C(1) << 8 * sd_item_size(dtype)) - 1;
}

SD_INLINE void sd_store_double(char *to, int dtype, double value) {
    double number = value == value ? value : 0;
    if (dtype == SD_boolean) {
        *to = value != 0;
    } else if (dtype == SD_int64) {
        *(sd_int64 *)to = number >= 0x1p63    ? INT64_MAX
                          : number <= -0x1p63 ? INT64_MIN
                                              : (int64_t)number;
    } else if (dtype == SD_uint64) {
        *(sd_uint64 *)to = number >= 0x1p64 ? UINT64_MAX : number <= 0 ? 0 : (uint64_t)number;
    } else if (sd_is_integer(dtype)) {
        number = number > sd_lowest(dtype) ? number : sd_lowest(dtype);
        number = number < sd_highest(dtype) ? number : sd_highest(dtype);
        sd_store_bits(to, sd_item_size(dtype),
                      dtype == SD_uint32 ? (uint32_t)number : (uint32_t)(int32_t)number);
    } else {
        sd_store_floating(to, dtype, float_for_narrowing(value), (float)value, value);
    }
}

/* Stays in single precision where it can, since vectors then hold twice as many. */
SD_INLINE void sd_store_float(char *to, int dtype, float value) {
    if (dtype == SD_boolean) {
        *to = value != 0;
    } else if (sd_is_integer(dtype) && sd_item_size(dtype) < 8 && dtype != SD_uint32) {
        float low = (float)sd_lowest(dtype);
        float high = dtype == SD_int32 ? 0x1.fffffep30f : (float)sd_highest(dtype);
        float number = value == value ? value : 0;
        number = number > low ? number : low;
        int32_t whole = (int32_t)(number < high ? number : high);
        if (dtype == SD_int32) whole |= value > high ? INT32_MAX : 0;
        sd_store_bits(to, sd_item_size(dtype), (uint32_t)whole);
    } else if (sd_is_integer(dtype)) {
        sd_store_double(to, dtype, value);
    } else {
        sd_store_floating(to, dtype, value, value, value);
    }
}

SD_INLINE void sd_store_complex(char *to, int dtype, double real, double imaginary) {
    sd_store_double(to, dtype, real);
    if (dtype == SD_boolean) *to |= imaginary != 0;
    if (dtype == SD_complex64) ((sd_float32 *)to)[1] = (float)imaginary;
    if (dtype == SD_complex128) ((sd_float64 *)to)[1] = imaginary;
}

SD_INLINE void sd_convert(char *to, int dtype, const char *from, int from_dtype) {
    const sd_float32 *singles = (const sd_float32 *)from;
    const sd_float64 *doubles = (const sd_float64 *)from;
    switch (from_dtype) {
    case SD_boolean: sd_store_int32(to, dtype, *from != 0); break;
    case SD_int8: sd_store_int32(to, dtype, *(const sd_int8 *)from); break;
    case SD_int16: sd_store_int32(to, dtype, *(const sd_int16 *)from); break;
    case SD_int32: sd_store_int32(to, dtype, *(const sd_int32 *)from); break;
    case SD_int64: sd_store_int64(to, dtype, *(const sd_int64 *)from); break;
    case SD_uint8: sd_store_int32(to, dtype, *(const sd_uint8 *)from); break;
    case SD_uint16: sd_store_int32(to, dtype, *(const sd_uint16 *)from); break;
    case SD_uint32: sd_store_int64(to, dtype, *(const sd_uint32 *)from); break;
    case SD_uint64: sd_store_uint64(to, dtype, *(const sd_uint64 *)from); break;
    case SD_float16: sd_store_float(to, dtype, widen_float16(*(const sd_uint16 *)from)); break;
    case SD_bfloat16: sd_store_float(to, dtype, widen_bfloat16(*(const sd_uint16 *)from)); break;
    case SD_float32: sd_store_float(to, dtype, singles[0]); break;
    case SD_float64: sd_store_double(to, dtype, doubles[0]); break;
    case SD_complex64: sd_store_complex(to, dtype, singles[0], singles[1]); break;
    case SD_complex128: sd_store_complex(to, dtype, doubles[0], doubles[1]); break;
    case SD_float8_e4m3fn: sd_store_float(to, dtype, widen_float8_e4m3fn((uint8_t)*from)); break;
    case SD_float8_e5m2: sd_store_float(to, dtype, widen_float8_e5m2((uint8_t)*from)); break;
    case SD_int4: sd_store_int32(to, dtype, widen_int4((uint8_t)*from)); break;
    }
}
