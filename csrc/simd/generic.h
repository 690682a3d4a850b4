/* The operations of vec.h in portable C, for any VEC_BYTES. This is their definition. */
#pragma once

#if defined(__FMA__) || defined(__aarch64__)
#define HAS_FMA 1
#else
#define HAS_FMA 0 /* emulating it is a hundred times slower, so vfma rounds twice */
#endif

SD_INLINE vfloat32 fma32(vfloat32 a, vfloat32 b, vfloat32 c) {
    if (!HAS_FMA) return a * b + c;
    EACH_LANE (a) a[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return a;
}

SD_INLINE vfloat64 fma64(vfloat64 a, vfloat64 b, vfloat64 c) {
    if (!HAS_FMA) return a * b + c;
    EACH_LANE (a) a[i] = __builtin_fma(a[i], b[i], c[i]);
    return a;
}

SD_INLINE vfloat32 sqrt32(vfloat32 a) {
    EACH_LANE (a) a[i] = __builtin_sqrtf(a[i]);
    return a;
}

SD_INLINE vfloat64 sqrt64(vfloat64 a) {
    EACH_LANE (a) a[i] = __builtin_sqrt(a[i]);
    return a;
}

/* Adding the first power of two that has no fraction rounds to nearest even. */
SD_INLINE vfloat32 rint32(vfloat32 a) {
    vint32 sign = (vint32)a & INT32_MIN;
    vfloat32 size = (vfloat32)((vint32)a ^ sign), rounded = (size + 0x1p23f) - 0x1p23f;
    return (vfloat32)select_bits((vbits)(size < 0x1p23f), (vbits)rounded | (vbits)sign, (vbits)a);
}

SD_INLINE vfloat64 rint64(vfloat64 a) {
    vint64 sign = (vint64)a & INT64_MIN;
    vfloat64 size = (vfloat64)((vint64)a ^ sign), rounded = (size + 0x1p52) - 0x1p52;
    return (vfloat64)select_bits((vbits)(size < 0x1p52), (vbits)rounded | (vbits)sign, (vbits)a);
}

SD_INLINE vfloat32 floor32(vfloat32 a) {
    return rint32(a) - (vfloat32)((rint32(a) > a) & (vint32)splat32(1));
}

SD_INLINE vfloat64 floor64(vfloat64 a) {
    return rint64(a) - (vfloat64)((rint64(a) > a) & (vint64)splat64(1));
}

SD_INLINE vfloat32 ceil32(vfloat32 a) { return -floor32(-a); }
SD_INLINE vfloat64 ceil64(vfloat64 a) { return -floor64(-a); }

SD_INLINE vfloat32 trunc32(vfloat32 a) {
    return (vfloat32)select_bits((vbits)(a < 0), (vbits)ceil32(a), (vbits)floor32(a));
}

SD_INLINE vfloat64 trunc64(vfloat64 a) {
    return (vfloat64)select_bits((vbits)(a < 0), (vbits)ceil64(a), (vbits)floor64(a));
}

/* These four give `b` when the two are equal or either is NaN. */
SD_INLINE vfloat32 greater_of32(vfloat32 a, vfloat32 b) {
    return (vfloat32)select_bits((vbits)(a > b), (vbits)a, (vbits)b);
}
SD_INLINE vfloat64 greater_of64(vfloat64 a, vfloat64 b) {
    return (vfloat64)select_bits((vbits)(a > b), (vbits)a, (vbits)b);
}
SD_INLINE vfloat32 lesser_of32(vfloat32 a, vfloat32 b) {
    return (vfloat32)select_bits((vbits)(a < b), (vbits)a, (vbits)b);
}
SD_INLINE vfloat64 lesser_of64(vfloat64 a, vfloat64 b) {
    return (vfloat64)select_bits((vbits)(a < b), (vbits)a, (vbits)b);
}

/* The position of a mask's first set byte, or VEC_BYTES if it has none. */
SD_INLINE int first_set_byte(vbits mask) {
    EACH_LANE (mask)
        if (mask[i]) return 8 * (int)i + __builtin_ctzll(mask[i]) / 8;
    return VEC_BYTES;
}

/* Moves bytes [n, 2n) to [0, n), for a constant power of two n. The other bytes are unspecified. */
SD_INLINE vbits upper_half(vbits value, int n) {
    if (n < 8) return value >> 8 * n;
    for (int i = 0; i < n / 8; i++) value[i] = value[i + n / 8];
    return value;
}

/* load_first_by_copy, for a whole number of elements of `item` bytes. */
SD_INLINE vbits load_first(const void *from, int64_t bytes, int item, vbits fill) {
    (void)item;
    return load_first_by_copy(from, bytes, fill);
}

/* LANES32 elements. */
SD_INLINE vfloat32 load_float16(const void *from) {
    vfloat32 wide = {0};
    EACH_LANE (wide) wide[i] = widen_float16(((const sd_uint16 *)from)[i]);
    return wide;
}

SD_INLINE void store_float16(void *to, vfloat32 value) {
    EACH_LANE (value) ((sd_uint16 *)to)[i] = narrow_to_float16(value[i]);
}

/* A store to an aligned address that may bypass the caches. Other threads see it after a fence. */
SD_INLINE void stream_bits(void *to, vbits value) { store_bits(to, value); }
SD_INLINE void stream_fence(void) {}
