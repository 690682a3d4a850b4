/* Names for the one dtype that a file is being built for.
 *
 * A kernel file with a line "Built once for each of: float32 float64" is compiled once per dtype,
 * with ELEMENT, ELEMENT_BITS and one of ELEMENT_IS_INT, _UINT, _FLOAT, _COMPLEX or _BOOLEAN
 * defined. For a complex dtype, `elem` and `vec` hold its real and imaginary parts in turn. */
#pragma once

#include "simd/vec.h"

#define DTYPE SD_PASTE(SD_, ELEMENT)
#define ITEM (ELEMENT_BITS / 8)
#define LANES (VEC_BYTES / ITEM)

/* An exported name, unique to this dtype and instruction set. */
#define SD_TYPED(name) SD_ISA(SD_PASTE(name, SD_PASTE(_, ELEMENT)))

#if defined(ELEMENT_IS_COMPLEX) && ELEMENT_BITS == 64
#define PART float32
#define PART_BITS 32
#elif defined(ELEMENT_IS_COMPLEX)
#define PART float64
#define PART_BITS 64
#elif defined(ELEMENT_IS_BOOLEAN)
#define PART uint8
#define PART_BITS 8
#else
#define PART ELEMENT
#define PART_BITS ELEMENT_BITS
#endif

#define PARTS (ELEMENT_BITS / PART_BITS)

typedef SD_PASTE(sd_, PART) elem;
typedef SD_PASTE(v, PART) vec;
typedef SD_PASTE(vint, PART_BITS) vmask;
typedef SD_PASTE(vuint, PART_BITS) vunsigned;

SD_INLINE vec load(const void *from) { return (vec)load_bits(from); }
SD_INLINE void store(void *to, vec value) { store_bits(to, (vbits)value); }
SD_INLINE vec splat(elem value) { return value - (vec){0}; }
