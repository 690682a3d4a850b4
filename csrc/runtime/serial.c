#include "runtime/serial.h"

#define subtract(a, b) (a - b)
#define multiply(a, b) (a * b)
#define divide(a, b) (a / b)
#define bitwise_and(a, b) (a & b)
#define bitwise_or(a, b) (a | b)
#define bitwise_xor(a, b) (a ^ b)
#define larger(a, b) (b > a ? b : a)
#define smaller(a, b) (b < a ? b : a)

/* For floats, only NaN and ties take a branch. -0.0 is below 0.0. */
#define IS_PLAIN(a, b) __builtin_expect(__builtin_fabs(a - b) > 0, 1)
#define maximum(a, b) (IS_PLAIN(a, b) ? larger(a, b) : a != a || a > b || (a == b && __builtin_signbit(b)) ? a : b)
#define minimum(a, b) (IS_PLAIN(a, b) ? smaller(a, b) : a != a || a < b || (a == b && __builtin_signbit(a)) ? a : b)
#define fmax(a, b) (SD_UNLIKELY(a != a && b == b) ? b : larger(a, b))
#define fmin(a, b) (SD_UNLIKELY(a != a && b == b) ? b : smaller(a, b))

/* X(name, operation, dtype, the other dtype that has the same bits) */
#define ORDERED(X, type) X(maximum, larger, type, type) X(minimum, smaller, type, type)
#define INTEGERS(X, bits) \
    X(subtract, subtract, uint##bits, int##bits) \
    X(multiply, multiply, uint##bits, int##bits) \
    X(bitwise_and, bitwise_and, uint##bits, int##bits) \
    X(bitwise_or, bitwise_or, uint##bits, int##bits) \
    X(bitwise_xor, bitwise_xor, uint##bits, int##bits) \
    ORDERED(X, int##bits) \
    ORDERED(X, uint##bits)
#define FLOATS(X, type) \
    X(subtract, subtract, type, type) \
    X(multiply, multiply, type, type) \
    X(divide, divide, type, type) \
    X(maximum, maximum, type, type) \
    X(minimum, minimum, type, type) \
    X(fmax, fmax, type, type) \
    X(fmin, fmin, type, type)
#define OPERATIONS(X) \
    INTEGERS(X, 8) INTEGERS(X, 16) INTEGERS(X, 32) INTEGERS(X, 64) FLOATS(X, float32) FLOATS(X, float64)

SD_INLINE void each_element(sd_batch b, void step(char *element, const char *value)) {
    const int64_t prefetched = b.far ? b.count - AHEAD_RUNS : 0;
    for (int64_t i = 0; i < b.count; i++) {
        char *element = b.table + b.table_at[i];
        const char *value = b.values + b.values_at[i];
        if (i < prefetched) __builtin_prefetch(b.table + b.table_at[i + AHEAD_RUNS]);
        step(element, value);
        for (int64_t k = 1; SD_UNLIKELY(k < b.length); k++)
            step(element += b.item, value += b.value_step);
    }
}

#define X(name, op, type, alike) \
    static void chain_##name##_##type(const sd_chain *chain, const char *start) { \
        sd_chain line = *chain; \
        sd_##type a = *(const sd_##type *)start; \
        for (; line.count > 0; line.count--, line.to += line.to_step, line.from += line.from_step) { \
            const sd_##type b = *(const sd_##type *)line.from; \
            *(sd_##type *)line.to = a = op(a, b); \
        } \
    } \
    SD_INLINE void step_##name##_##type(char *element, const char *value) { \
        const sd_##type a = *(sd_##type *)element, b = *(const sd_##type *)value; \
        *(sd_##type *)element = op(a, b); \
    } \
    static void update_##name##_##type(const sd_batch *batch) { \
        each_element(*batch, step_##name##_##type); \
    }
OPERATIONS(X)
#undef X

const sd_serial *sd_find_serial(const char *name, int dtype) {
#define X(name, op, type, alike) {#name, SD_##type, SD_##alike, {chain_##name##_##type, update_##name##_##type}},
    static const struct {
        char name[12];
        uint8_t dtype, alike;
        sd_serial functions;
    } table[] = {OPERATIONS(X)};
#undef X
    for (size_t i = 0; i < SD_LENGTH(table); i++)
        if ((table[i].dtype == dtype || table[i].alike == dtype) && !strcmp(table[i].name, name))
            return &table[i].functions;
    return NULL;
}
