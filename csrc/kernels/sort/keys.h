/* The order of every dtype, as int64 keys.
 *
 * Keys compare as NumPy sorts: the two zeros share a key, and so do all NaNs, which come last. A
 * complex number has a key of two words, and the second decides between equal first ones. */
#pragma once

#include "runtime/base.h"

#define sd_make_keys SD_ISA(sd_make_keys)
#define sd_take_items SD_ISA(sd_take_items)
#define sd_nan_key SD_ISA(sd_nan_key)

enum { KEY_BLOCK = 512 }; /* keys are made so many at a time, and used while they are in L1 */

SD_INLINE int sd_key_words(int dtype) {
    return dtype == SD_complex64 || dtype == SD_complex128 ? 2 : 1;
}

/* One word of the keys of contiguous items. Those of a dtype of up to 32 bits fit an int32. For a
 * `descending` order all their bits are inverted. */
void sd_make_keys(sd_int64 *keys, const void *items, int64_t count, int dtype, int word,
                  bool descending);

/* For a floating or complex dtype, the least first word of an ascending key with a NaN in it. For
 * other dtypes 0. */
int64_t sd_nan_key(int dtype);

/* to[i] = from[indices[i]], where the source has any stride. */
void sd_take_items(void *to, const char *from, int64_t stride, const sd_int64 *indices,
                   int64_t count, int item);
