/* What every C file needs: the public header, element types and a few small helpers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "strida.h"

#define SD_INLINE static inline __attribute__((always_inline))
#define SD_NOINLINE static __attribute__((noinline))
#define SD_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define SD_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define SD_PASTE_NOW(a, b) a##b
#define SD_PASTE(a, b) SD_PASTE_NOW(a, b)

/* Kernels are built once per instruction set, so their exported names carry its name. */
#define SD_ISA(name) SD_PASTE(name, SD_PASTE(_, ISA_NAME))

#define SD_CACHE_LINE 64

/* X(name, bytes) */
#define SD_DTYPES(X) \
    X(boolean, 1) \
    X(int8, 1) \
    X(int16, 2) \
    X(int32, 4) \
    X(int64, 8) \
    X(uint8, 1) \
    X(uint16, 2) \
    X(uint32, 4) \
    X(uint64, 8) \
    X(float16, 2) \
    X(bfloat16, 2) \
    X(float32, 4) \
    X(float64, 8) \
    X(complex64, 8) \
    X(complex128, 16) \
    X(float8_e4m3fn, 1) \
    X(float8_e5m2, 1) \
    X(int4, 1)

#define SD_MAX_ITEM 16

SD_INLINE int sd_item_size(int dtype) {
#define X(name, bytes) [SD_##name] = bytes,
    static const uint8_t sizes[] = {SD_DTYPES(X)};
#undef X
    return sizes[dtype];
}

/* Foreign memory may be misaligned and may be viewed under several dtypes, so tensor elements
 * are only ever reached through these types or through memcpy. */
#define SD_ANYWHERE __attribute__((aligned(1), may_alias))
typedef int8_t sd_int8 SD_ANYWHERE;
typedef int16_t sd_int16 SD_ANYWHERE;
typedef int32_t sd_int32 SD_ANYWHERE;
typedef int64_t sd_int64 SD_ANYWHERE;
typedef uint8_t sd_uint8 SD_ANYWHERE;
typedef uint16_t sd_uint16 SD_ANYWHERE;
typedef uint32_t sd_uint32 SD_ANYWHERE;
typedef uint64_t sd_uint64 SD_ANYWHERE;
typedef float sd_float32 SD_ANYWHERE;
typedef double sd_float64 SD_ANYWHERE;

SD_INLINE int64_t sd_min(int64_t a, int64_t b) { return a < b ? a : b; }
SD_INLINE int64_t sd_max(int64_t a, int64_t b) { return a > b ? a : b; }
SD_INLINE int64_t sd_abs(int64_t a) { return a < 0 ? -a : a; }
SD_INLINE int64_t sd_clamp(int64_t a, int64_t low, int64_t high) {
    return sd_max(low, sd_min(a, high));
}
SD_INLINE int64_t sd_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
SD_INLINE int64_t sd_round_up(int64_t a, int64_t multiple) {
    return sd_ceil_div(a, multiple) * multiple;
}
