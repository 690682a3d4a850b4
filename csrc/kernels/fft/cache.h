/* The cache of tables. Plans hold none: a run finds its tables here and gives them back, so the
 * memory that stays behind is bounded however many plans there are. */
#pragma once

#include "runtime/base.h"

#define fft_new_table SD_ISA(fft_new_table)
#define fft_find_table SD_ISA(fft_find_table)
#define fft_release_table SD_ISA(fft_release_table)

/* Fills a table from fft_new_table, or gives NULL if there is no memory. */
typedef void *(*fft_builder)(int64_t n, int variant);

/* Uninitialised and aligned to a cache line, with the caller as its one user; or NULL. */
void *fft_new_table(int64_t bytes);

/* What `build(n, variant)` gives, built now if need be. It stays valid until it is released. */
const void *fft_find_table(fft_builder build, int64_t n, int variant);

void fft_release_table(const void *table); /* which may be NULL */
