/* Memory for tensors and for kernels. All of it is 64-byte aligned and uninitialised, and NULL
 * means that the system has none, even after the pool gave back its own. */
#pragma once

#include "runtime/base.h"

void *sd_allocate(size_t bytes);
void sd_release(void *block, size_t bytes); /* `bytes` as given to sd_allocate */

/* The calling thread's work area, valid until its next call of sd_scratch. The thread keeps it
 * for life, so ask only for sizes that have a small bound. */
void *sd_scratch(size_t bytes);
