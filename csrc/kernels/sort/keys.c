#include "kernels/sort/keys.h"

/* The bits of infinity. */
#define INFINITE_float16 0x7c00
#define INFINITE_bfloat16 0x7f80
#define INFINITE_float32 0x7f800000
#define INFINITE_float64 INT64_C(0x7ff0000000000000)

/* A float's key is its magnitude's bits with its sign. `bits` has the float's sign extended. */
SD_INLINE int32_t narrow_float_key(int32_t bits, int32_t magnitude_mask, int32_t infinite) {
    int32_t magnitude = bits & magnitude_mask, sign = bits >> 31;
    return magnitude > infinite ? infinite + 1 : (magnitude ^ sign) - sign;
}

SD_INLINE int64_t float64_key(int64_t bits) {
    int64_t magnitude = bits & INT64_MAX;
    return magnitude > INFINITE_float64 ? INFINITE_float64 + 1 : bits < 0 ? -magnitude : magnitude;
}

/* After all numbers come those with a NaN imaginary part, by their real parts; then those with a
 * NaN real part, by their imaginary parts. */
SD_INLINE int64_t complex_key(int64_t real, int64_t imaginary, int64_t nan, int word) {
    if (real == nan) return word ? imaginary : nan + 1;
    if (imaginary == nan) return word ? real : nan;
    return word ? imaginary : real;
}

SD_INLINE int64_t key_at(const void *items, int64_t i, int dtype, int word) {
    const sd_int16 *halves = items;
    const sd_int32 *singles = items;
    const sd_int64 *doubles = items;
    switch (dtype) {
    case SD_boolean: return ((const sd_uint8 *)items)[i] != 0;
    case SD_int8: return ((const sd_int8 *)items)[i];
    case SD_uint8: return ((const sd_uint8 *)items)[i];
    case SD_int16: return halves[i];
    case SD_uint16: return (uint16_t)halves[i];
    case SD_int32: return singles[i];
    case SD_uint32: return singles[i] ^ INT32_MIN;
    case SD_int64: return doubles[i];
    case SD_uint64: return doubles[i] ^ INT64_MIN;
    case SD_float16: return narrow_float_key(halves[i], INT16_MAX, INFINITE_float16);
    case SD_bfloat16: return narrow_float_key(halves[i], INT16_MAX, INFINITE_bfloat16);
    case SD_float32: return narrow_float_key(singles[i], INT32_MAX, INFINITE_float32);
    case SD_float64: return float64_key(doubles[i]);
    case SD_complex64:
        return complex_key(narrow_float_key(singles[2 * i], INT32_MAX, INFINITE_float32),
                           narrow_float_key(singles[2 * i + 1], INT32_MAX, INFINITE_float32),
                           INFINITE_float32 + 1, word);
    default:
        return complex_key(float64_key(doubles[2 * i]), float64_key(doubles[2 * i + 1]),
                           INFINITE_float64 + 1, word);
    }
}

SD_INLINE void make_keys_of(sd_int64 *restrict keys, const void *restrict items, int64_t count,
                            int dtype, int word, int64_t toggle) {
    for (int64_t i = 0; i < count; i++) keys[i] = key_at(items, i, dtype, word) ^ toggle;
}

void sd_make_keys(sd_int64 *keys, const void *items, int64_t count, int dtype, int word,
                  bool descending) {
    switch (dtype) {
#define X(name, bytes) \
    case SD_##name: \
        if (SD_##name <= SD_complex128) make_keys_of(keys, items, count, SD_##name, word, -(int64_t)descending); \
        break;
        SD_DTYPES(X)
#undef X
    }
}

int64_t sd_nan_key(int dtype) {
    switch (dtype) {
    case SD_float16: return INFINITE_float16 + 1;
    case SD_bfloat16: return INFINITE_bfloat16 + 1;
    case SD_float32:
    case SD_complex64: return INFINITE_float32 + 1;
    case SD_float64:
    case SD_complex128: return INFINITE_float64 + 1;
    default: return 0;
    }
}

SD_INLINE void take_items_of(char *to, const char *from, int64_t stride, const sd_int64 *indices,
                             int64_t count, int item) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) memcpy(to + i * item, from + indices[i] * stride, item);
}

void sd_take_items(void *to, const char *from, int64_t stride, const sd_int64 *indices,
                   int64_t count, int item) {
    switch (item) {
    case 1: take_items_of(to, from, stride, indices, count, 1); break;
    case 2: take_items_of(to, from, stride, indices, count, 2); break;
    case 4: take_items_of(to, from, stride, indices, count, 4); break;
    case 8: take_items_of(to, from, stride, indices, count, 8); break;
    default: take_items_of(to, from, stride, indices, count, 16); break;
    }
}
