/* For loops over arrays of vectors, which stay in registers only if every index is constant. */
#pragma once

#ifdef __clang__ /* which would unroll by 16 even before it knows the count */
#define EACH(k, count) _Pragma("clang loop unroll(full)") for (int k = 0; k < (count); k++)
#else
#define EACH(k, count) _Pragma("GCC unroll 16") for (int k = 0; k < (count); k++)
#endif
