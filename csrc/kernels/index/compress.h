/* Counting and packing under a contiguous mask, in which any nonzero byte is true. */
#pragma once

#include "runtime/base.h"

#define sd_count_true SD_ISA(sd_count_true)
#define sd_compress SD_ISA(sd_compress)

int64_t sd_count_true(const char *mask, int64_t count);

/* Packs the selected elements at `to`, which needs room for all `count`, and returns how many. */
int64_t sd_compress(void *to, const void *from, const char *mask, int64_t count, int item);
