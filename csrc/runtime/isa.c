/* Picks one build of the kernels. Like all of runtime/, this is compiled for the baseline CPU. */
#include "runtime/isa.h"

#include "runtime/plan.h"

extern const sd_kernel_table sd_table_generic, sd_table_avx2, sd_table_avx512;

static bool always(void) { return true; }

#ifdef __x86_64__
#include <cpuid.h>

/* __builtin_cpu_supports also asks whether the operating system saves the wide registers. Not
 * every compiler lets it name F16C. */
static bool has_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void) {
#ifdef SD_EMULATE_AVX512
    return has_avx2();
#else
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
}

static bool has_avx512_bf16(void) {
#ifdef SD_EMULATE_AVX512
    return true;
#else
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVX512BF16);
#endif
}
#else
static bool never(void) { return false; }
#endif

static const struct {
    const char *name;
    bool (*usable)(void);
    const sd_kernel_table *table;
} builds[] = {
    {"generic", always, &sd_table_generic},
#ifdef __x86_64__
    {"avx2", has_avx2, &sd_table_avx2},
    {"avx512", has_avx512, &sd_table_avx512},
#else
    {"avx2", never, NULL},
    {"avx512", never, NULL},
#endif
};

static const sd_kernel_table *selected = &sd_table_generic;
static bool has_bfloat16_dot; /* asking can cost a trip to the hypervisor */

bool sd_has_bfloat16_dot(void) { return has_bfloat16_dot; }

const char *sd_isa_name(int index) {
    return (size_t)index < SD_LENGTH(builds) ? builds[index].name : NULL;
}

int sd_isa_usable(int index) { return builds[index].usable(); }

const char *sd_select_isa(const char *cap) {
    int index = SD_LENGTH(builds) - 1;
    while (cap && index >= 0 && strcmp(builds[index].name, cap) != 0) index--;
    if (index < 0) return NULL;
    while (!builds[index].usable()) index--;
    selected = builds[index].table;
#ifdef __x86_64__
    has_bfloat16_dot = selected == &sd_table_avx512 && has_avx512_bf16();
#endif
    return builds[index].name;
}

const char *sd_compiler(void) {
#ifdef __clang__
    return "clang " __clang_version__;
#else
    return "gcc " __VERSION__;
#endif
}

uintptr_t sd_find_kernel(const char *name) { return (uintptr_t)selected->find_kernel(name); }

uintptr_t sd_find_loop(const char *name, int first_dtype, int last_dtype) {
    return (uintptr_t)selected->find_loop(name, first_dtype, last_dtype);
}
