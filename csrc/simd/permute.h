/* Any choice of lanes from two vectors, for files that are built once per dtype. */
#pragma once

#include "simd/element.h"

/* 0, 1, 2 and so on, from which to compute the choice. */
SD_INLINE vmask lane_numbers(void) {
#if LANES == 2
    return (vmask){0, 1};
#elif LANES == 4
    return (vmask){0, 1, 2, 3};
#elif LANES == 8
    return (vmask){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (vmask){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#endif
}

/* The lanes of `b` are numbered from LANES on. */
SD_INLINE vec permute(vec a, vec b, vmask choice) {
#ifdef __clang__
    vec chosen = a;
#pragma clang loop unroll(full)
    EACH_LANE (a) chosen[i] = choice[i] < LANES ? a[choice[i] % LANES] : b[choice[i] % LANES];
    return chosen;
#else
    return __builtin_shuffle(a, b, choice);
#endif
}

/* The first `count` lanes, backwards. The other lanes get the rest. */
SD_INLINE vec reverse_first(vec a, int64_t count) {
    if (count == LANES) return permute(a, a, LANES - 1 - lane_numbers());
    return permute(a, a, ((int)count - 1 - lane_numbers()) & (LANES - 1));
}
