/* Block conversions between dtypes. runtime/convert.h defines the values. */
#include "kernels/block.h"
#include "runtime/convert.h"
#include "simd/vec.h"

enum {
    STAGE_ELEMENTS = 512,
    LONG_ROW = 32, /* rows this long are converted where they lie */
};

typedef struct {
    char *to;
    const char *from;
    int64_t count;
    int to_dtype;
} cast_run;

/* The storage types have loops to and from float32, and from the dtypes that float32 would round
 * too early. Their other casts go by way of float32, and so do those of float16, for which the CPU
 * has conversions. */
SD_INLINE bool goes_by_float32(int to_dtype, int from_dtype) {
    if (to_dtype == SD_float32 || from_dtype == SD_float32) return false;
    if (from_dtype == SD_float64 || from_dtype == SD_complex128) return false;
    return to_dtype >= SD_float8_e4m3fn || from_dtype >= SD_float8_e4m3fn ||
           to_dtype == SD_float16 || from_dtype == SD_float16;
}

SD_INLINE bool saturates_in_int32(int to_dtype, int from_dtype) {
    return (from_dtype == SD_float32 || from_dtype == SD_float64) && sd_is_integer(to_dtype) &&
           (to_dtype == SD_int32 || sd_item_size(to_dtype) <= 2);
}

/* Floats as int32, within the range of `to_dtype` and with NaN as 0. Compilers make slow vectors of
 * the scalar definition. Only whole vectors are done, and their elements are counted. */
static int64_t saturate(char *to, int to_dtype, const char *from, int from_dtype, int64_t count) {
    typedef int32_t half_vector __attribute__((vector_size(VEC_BYTES / 2)));
    const double low = sd_lowest(to_dtype), high = sd_highest(to_dtype);
    count -= count % LANES32;
    if (from_dtype == SD_float64) {
#pragma GCC unroll 2
        for (int64_t i = 0; i < count; i += LANES64) {
            vfloat64 x = (vfloat64)load_bits(from + 8 * i);
            x = vgreater_of((vfloat64)((vint64)x & (x == x)), splat64(low));
            const half_vector whole =
                __builtin_convertvector(vlesser_of(x, splat64(high)), half_vector);
            memcpy(to + 4 * i, &whole, sizeof whole);
        }
        return count;
    }
    /* No float is INT32_MAX, so what exceeds the one below it gets the missing bits. */
    const vfloat32 top = splat32(to_dtype == SD_int32 ? 0x1.fffffep30f : (float)high);
    for (int64_t i = 0; i < count; i += LANES32) {
        vfloat32 x = (vfloat32)load_bits(from + 4 * i);
        x = vgreater_of((vfloat32)((vint32)x & (x == x)), splat32((float)low));
        const vint32 whole = __builtin_convertvector(vlesser_of(x, top), vint32);
        store_bits(to + 4 * i, (vbits)(whole | ((x > top) & (int32_t)high)));
    }
    return count;
}

SD_INLINE void cast(char *restrict to, int to_dtype, const char *restrict from, int from_dtype,
                    int64_t count) {
    int64_t i = 0;
    if (to_dtype == from_dtype || goes_by_float32(to_dtype, from_dtype)) return; /* never here */
    if (saturates_in_int32(to_dtype, from_dtype)) return;                        /* nor here */
    if (from_dtype == SD_float16 && to_dtype == SD_float32)
        for (; i + LANES32 <= count; i += LANES32)
            store_bits(to + 4 * i, (vbits)load_float16(from + 2 * i));
    if (from_dtype == SD_float32 && to_dtype == SD_float16)
        for (; i + LANES32 <= count; i += LANES32)
            store_float16(to + 2 * i, (vfloat32)load_bits(from + 4 * i));
    if (from_dtype == SD_float64 && to_dtype == SD_float16)
        for (; i + LANES32 <= count; i += LANES32) {
            float singles[LANES32];
            for (int k = 0; k < LANES32; k++)
                singles[k] = float_for_narrowing(((const sd_float64 *)from)[i + k]);
            store_float16(to + 2 * i, (vfloat32)load_bits(singles));
        }
    for (; i < count; i++)
        sd_convert(to + i * sd_item_size(to_dtype), to_dtype, from + i * sd_item_size(from_dtype),
                   from_dtype);
}

SD_INLINE void cast_from(cast_run run, int dtype) {
    switch (run.to_dtype) {
#define X(name, bytes) case SD_##name: cast(run.to, SD_##name, run.from, dtype, run.count); break;
        SD_DTYPES(X)
#undef X
    }
}

#define X(name, bytes) static void from_##name(const cast_run *run) { cast_from(*run, SD_##name); }
SD_DTYPES(X)
#undef X

static void cast_saturating(char *to, int to_dtype, const char *from, int from_dtype,
                            int64_t count) {
    _Alignas(SD_CACHE_LINE) char wholes[STAGE_ELEMENTS * 4], last[LANES32 * 8];
    const int to_item = sd_item_size(to_dtype), from_item = sd_item_size(from_dtype);
    int64_t at = to_dtype == SD_int32 ? saturate(to, to_dtype, from, from_dtype, count) : 0;
    for (int64_t some; at < count; at += some) {
        some = saturate(wholes, to_dtype, from + at * from_item, from_dtype,
                        sd_min(STAGE_ELEMENTS, count - at));
        if (!some) {
            some = count - at;
            memset(last, 0, sizeof last);
            memcpy(last, from + at * from_item, (size_t)(some * from_item));
            saturate(wholes, to_dtype, last, from_dtype, LANES32);
        }
        if (to_dtype == SD_int32) memcpy(to + at * 4, wholes, (size_t)(some * 4));
        else from_int32(&(cast_run){to + at * to_item, wholes, some, to_dtype});
    }
}

static void cast_contiguous(char *to, int to_dtype, const char *from, int from_dtype,
                            int64_t count) {
#define X(name, bytes) [SD_##name] = from_##name,
    static void (*const loops[])(const cast_run *) = {SD_DTYPES(X)};
#undef X
    if (saturates_in_int32(to_dtype, from_dtype)) {
        cast_saturating(to, to_dtype, from, from_dtype, count);
        return;
    }
    if (!goes_by_float32(to_dtype, from_dtype)) {
        loops[from_dtype](&(cast_run){to, from, count, to_dtype});
        return;
    }
    _Alignas(SD_CACHE_LINE) char singles[STAGE_ELEMENTS * 4];
    for (int64_t at = 0; at < count; at += STAGE_ELEMENTS) {
        int64_t some = sd_min(STAGE_ELEMENTS, count - at);
        loops[from_dtype](
            &(cast_run){singles, from + at * sd_item_size(from_dtype), some, SD_float32});
        cast_contiguous(to + at * sd_item_size(to_dtype), to_dtype, singles, SD_float32, some);
    }
}

/* At most STAGE_ELEMENTS, through dense copies of whichever sides are not dense. */
SD_NOINLINE void convert_staged(sd_block to, int to_dtype, sd_block from, int from_dtype,
                                int64_t rows, int64_t cols) {
    _Alignas(SD_CACHE_LINE) char before[STAGE_ELEMENTS * SD_MAX_ITEM],
        after[STAGE_ELEMENTS * SD_MAX_ITEM];
    int to_item = sd_item_size(to_dtype), from_item = sd_item_size(from_dtype);
    if (!sd_block_is_dense(from, rows, cols, from_item)) {
        sd_copy_block(sd_dense_block(before, cols, from_item), from, rows, cols, from_item);
        from.data = before;
    }
    bool direct = sd_block_is_dense(to, rows, cols, to_item);
    cast_contiguous(direct ? to.data : after, to_dtype, from.data, from_dtype, rows * cols);
    if (!direct) sd_copy_block(to, sd_dense_block(after, cols, to_item), rows, cols, to_item);
}

void sd_convert_block(sd_block to, int to_dtype, sd_block from, int from_dtype, int64_t rows,
                      int64_t cols) {
    int to_item = sd_item_size(to_dtype), from_item = sd_item_size(from_dtype);
    if (to_dtype == from_dtype) {
        sd_copy_block(to, from, rows, cols, to_item);
    } else if (sd_block_is_dense(to, rows, cols, to_item) &&
               sd_block_is_dense(from, rows, cols, from_item)) {
        cast_contiguous(to.data, to_dtype, from.data, from_dtype, rows * cols);
    } else if (cols >= LONG_ROW && to.col_stride == to_item && from.col_stride == from_item) {
        for (int64_t r = 0; r < rows; r++)
            cast_contiguous(to.data + r * to.row_stride, to_dtype, from.data + r * from.row_stride,
                            from_dtype, cols);
    } else if (rows > 0 && cols > 0) {
        /* Sixteen rows at a time let the copies transpose in registers. */
        int64_t wide = sd_min(cols, STAGE_ELEMENTS / sd_min(rows, 16)),
                tall = STAGE_ELEMENTS / wide;
        for (int64_t r = 0; r < rows; r += tall)
            for (int64_t c = 0; c < cols; c += wide)
                convert_staged(sd_block_at(to, r, c), to_dtype, sd_block_at(from, r, c), from_dtype,
                               sd_min(tall, rows - r), sd_min(wide, cols - c));
    }
}
