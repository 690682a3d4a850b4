/* What kernels may use beyond the instruction set that they were built for. */
#pragma once

#include "runtime/base.h"

/* Whether the avx512 kernels are selected, and the CPU has AVX512_BF16 or the build emulates it. */
bool sd_has_bfloat16_dot(void);
