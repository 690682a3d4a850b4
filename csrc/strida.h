/* Everything that Python calls through cffi. cffi parses this file, so it holds no #include and
 * no include guard: C code includes runtime/base.h instead. */

#define SD_MAX_AXES 32
#define SD_MAX_OPERANDS 8
#define SD_MAX_THREADS 256

enum sd_dtype {
    SD_boolean,
    SD_int8,
    SD_int16,
    SD_int32,
    SD_int64,
    SD_uint8,
    SD_uint16,
    SD_uint32,
    SD_uint64,
    SD_float16,
    SD_bfloat16,
    SD_float32,
    SD_float64,
    SD_complex64,
    SD_complex128,
    SD_float8_e4m3fn, /* from here on for storage only: they are cast and moved, never computed in
                       */
    SD_float8_e5m2,
    SD_int4,
    SD_DTYPE_COUNT
};

enum sd_status {
    SD_OK,
    SD_NO_MEMORY,
    SD_UNSUPPORTED, /* no kernel for these dtypes */
    SD_OVERLAP,     /* the output overlaps an input; nothing was written */
    SD_BAD_VALUE    /* an operand holds a value that the operation refuses, such as a bad index */
};

enum sd_reduction {
    SD_SUM,
    SD_MEAN,
    SD_PROD,
    SD_MAX,
    SD_MIN,
    SD_ARGMAX,
    SD_ARGMIN,
    SD_REDUCTION_COUNT
};

/* Instruction sets. sd_select_isa takes the best one that is usable and no better than `cap`
 * (NULL for no cap), and returns its name, or NULL if `cap` names none. */
const char *sd_select_isa(const char *cap);
const char *sd_isa_name(int index); /* NULL past the last */
int sd_isa_usable(int index);
const char *sd_compiler(void);

/* Lookups in the selected instruction set. Both give 0 for "none". */
uintptr_t sd_find_kernel(const char *name);
uintptr_t sd_find_loop(const char *name, int first_dtype, int last_dtype);

/* A request is a run of int64: the number of operands; for each operand, output first, its dtype,
 * rank, shape and byte strides; then the kernel's own parameters. `plan` is the address of
 * sd_plan_size(kernel) zeroed bytes, which the caller owns and keeps the request with. */
size_t sd_plan_size(uintptr_t kernel);
int sd_prepare(uintptr_t plan, uintptr_t kernel, const char *request);

/* Runs a plan on the operands at these addresses. */
int sd_launch(uintptr_t plan, const uintptr_t *addresses);

/* A program is a run of int64 that ends in 0. Each step is a plan and a number of bindings, then
 * for each of the plan's operands a place in `addresses` and an offset from it. A step with no
 * bindings takes `addresses` as they are. The first step that fails ends the run. */
int sd_run_program(const char *program, const uintptr_t *addresses);

/* Whether a program is too short to be worth letting go of the GIL. */
int sd_is_brief(const char *program);

void sd_set_threads(int count);
int sd_get_threads(void);

typedef struct {
    size_t in_use, peak, cached;
} sd_memory_stats;

sd_memory_stats sd_get_memory_stats(void);
void sd_reset_peak_memory(void);
void sd_empty_cache(void);

/* Adds the types and functions of python/ to the module object at this address. */
int sd_export_to_python(uintptr_t module);
