/* Adding the values of a batch to the table. */
#include "kernels/index/batch.h"
#include "simd/vec.h"

SD_INLINE vbits sum_of(vbits a, vbits b, int dtype) {
    switch (dtype) {
    case SD_boolean: return (vbits)(((vuint8)(a | b) != 0) & 1);
    case SD_uint8: return (vbits)((vuint8)a + (vuint8)b);
    case SD_uint16: return (vbits)((vuint16)a + (vuint16)b);
    case SD_uint32: return (vbits)((vuint32)a + (vuint32)b);
    case SD_uint64: return a + b;
    case SD_float32:
    case SD_complex64: return (vbits)((vfloat32)a + (vfloat32)b);
    default: return (vbits)((vfloat64)a + (vfloat64)b);
    }
}

SD_INLINE void add_item(char *to, const char *from, int dtype) {
    const int parts = dtype == SD_complex64 || dtype == SD_complex128 ? 2 : 1;
    for (int i = 0; i < parts; i++) switch (dtype) {
        case SD_boolean: *to = *to || *from; break;
        case SD_uint8: *(sd_uint8 *)to += *(const sd_uint8 *)from; break;
        case SD_uint16: *(sd_uint16 *)to += *(const sd_uint16 *)from; break;
        case SD_uint32: *(sd_uint32 *)to += *(const sd_uint32 *)from; break;
        case SD_uint64: *(sd_uint64 *)to += *(const sd_uint64 *)from; break;
        case SD_float32:
        case SD_complex64: ((sd_float32 *)to)[i] += ((const sd_float32 *)from)[i]; break;
        default: ((sd_float64 *)to)[i] += ((const sd_float64 *)from)[i]; break;
        }
}

SD_INLINE void add_run(char *run, char *values, int64_t bytes, int64_t step, int dtype) {
    const int item = sd_item_size(dtype);
    const char *end = run + bytes;
    if (step == item)
        for (; end - run >= VEC_BYTES; run += VEC_BYTES, values += VEC_BYTES)
            store_bits(run, sum_of(load_bits(run), load_bits(values), dtype));
    else if (step == 0)
        for (; end - run >= VEC_BYTES; run += VEC_BYTES)
            store_bits(run, sum_of(load_bits(run), splat_item(values, item), dtype));
    for (; run < end; run += item, values += step) add_item(run, values, dtype);
}

SD_INLINE void add_single(char *run, char *values, int64_t bytes, int64_t step, int dtype) {
    (void)bytes, (void)step;
    add_item(run, values, dtype);
}

SD_INLINE void add_batch(const sd_batch *batch, int dtype) {
    const int item = sd_item_size(dtype);
    if (batch->packed) sd_each_run(batch, item, true, dtype, add_single);
    else if (batch->length == 1) sd_each_run(batch, item, false, dtype, add_single);
    else sd_each_run(batch, batch->length * item, false, dtype, add_run);
}

#define ADDED_DTYPES(X) \
    X(boolean) X(uint8) X(uint16) X(uint32) X(uint64) X(float32) X(float64) X(complex64) X(complex128)

#define X(name) static void add_##name(const sd_batch *batch) { add_batch(batch, SD_##name); }
ADDED_DTYPES(X)
#undef X

sd_batch_function sd_adder(int dtype) {
#define X(name) [SD_##name] = add_##name,
    static const sd_batch_function adders[SD_DTYPE_COUNT] = {[SD_int8] = add_uint8,
                                                             [SD_int16] = add_uint16,
                                                             [SD_int32] = add_uint32,
                                                             [SD_int64] = add_uint64,
                                                             ADDED_DTYPES(X)};
#undef X
    return adders[dtype];
}
