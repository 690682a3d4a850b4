/* Comparing and choosing, which every dtype does alike. */

SD_INLINE vmask equal_op(vec a, vec b) { return vequal(a, b); }
SD_INLINE vmask not_equal_op(vec a, vec b) { return ~vequal(a, b); }
SD_INLINE vmask less_op(vec a, vec b) { return vless(a, b); }
SD_INLINE vmask less_equal_op(vec a, vec b) { return vless_equal(a, b); }
SD_INLINE vmask greater_op(vec a, vec b) { return vless(b, a); }
SD_INLINE vmask greater_equal_op(vec a, vec b) { return vless_equal(b, a); }
SD_INLINE vec maximum_op(vec a, vec b) { return vmaximum(a, b); }
SD_INLINE vec minimum_op(vec a, vec b) { return vminimum(a, b); }
SD_INLINE vec fmax_op(vec a, vec b) { return vselect(vis_nan(b) | vless_equal(b, a), a, b); }
SD_INLINE vec fmin_op(vec a, vec b) { return vselect(vis_nan(b) | vless_equal(a, b), a, b); }
SD_INLINE vec clip_op(vec a, vec low, vec high) { return vminimum(vmaximum(a, low), high); }
SD_INLINE vec where_op(vmask condition, vec a, vec b) { return vselect(condition, a, b); }

#define ORDERING_LOOPS(X) \
    X(test2, equal, 1) \
    X(test2, not_equal, 1) \
    X(test2, less, 1) \
    X(test2, less_equal, 1) \
    X(test2, greater, 1) \
    X(test2, greater_equal, 1) \
    X(map2, maximum, 1) \
    X(map2, minimum, 1) \
    X(map2, fmax, 1) \
    X(map2, fmin, 1) \
    X(map3, clip, 1) \
    X(masked2, where, 1)
