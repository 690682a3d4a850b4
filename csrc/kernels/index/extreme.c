/* Keeping the larger or the smaller of each element and its value. The elementwise loops give the
 * same results, but cannot take a duplicate index without starting a new batch. */
#include "kernels/index/batch.h"

enum { SMALLER = 1 << 8 }; /* joins a dtype in a variant */

SD_INLINE double load_float(const char *from, int dtype) {
    return dtype == SD_float32 ? *(const sd_float32 *)from : *(const sd_float64 *)from;
}

/* NaN wins, and -0.0 is less than 0.0. */
SD_INLINE bool keeps_old(const char *old, const char *value, int dtype, bool smaller) {
    const char *a = smaller ? value : old, *b = smaller ? old : value;
    if (dtype == SD_int32) return *(const sd_int32 *)a >= *(const sd_int32 *)b;
    if (dtype == SD_int64) return *(const sd_int64 *)a >= *(const sd_int64 *)b;
    const double first = load_float(a, dtype), second = load_float(b, dtype);
    return first > second || (first == second && __builtin_signbit(second)) ||
           __builtin_isnan(smaller ? second : first);
}

SD_INLINE void keep_extremes(char *run, char *values, int64_t bytes, int64_t step, int variant) {
    const int dtype = variant & ~SMALLER, item = sd_item_size(dtype);
    for (int64_t at = 0; at < bytes; at += item, values += step)
        if (!keeps_old(run + at, values, dtype, variant & SMALLER)) memcpy(run + at, values, item);
}

SD_INLINE void keep_batch(const sd_batch *batch, int variant) {
    const int item = sd_item_size(variant & ~SMALLER);
    if (batch->length == 1) sd_each_run(batch, item, false, variant, keep_extremes);
    else sd_each_run(batch, batch->length * item, false, variant, keep_extremes);
}

#define COMPARED_DTYPES(X) X(int32) X(int64) X(float32) X(float64)

#define X(name) static void larger_##name(const sd_batch *b) { keep_batch(b, SD_##name); }
COMPARED_DTYPES(X)
#undef X
#define X(name) static void smaller_##name(const sd_batch *b) { keep_batch(b, SD_##name | SMALLER); }
COMPARED_DTYPES(X)
#undef X

sd_batch_function sd_extreme_keeper(int dtype, bool smaller) {
#define X(name) [SD_##name] = {larger_##name, smaller_##name},
    static const sd_batch_function keepers[SD_DTYPE_COUNT][2] = {COMPARED_DTYPES(X)};
#undef X
    return keepers[dtype][smaller];
}
