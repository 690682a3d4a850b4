/* The arithmetic of SGD, Adam and clipping. Python lists the settings in the same order.
 * Built once for each of: float32 float64 */
#include "kernels/optim/update.h"
#include "simd/math/basics.h"

enum { LEARNING_RATE, WEIGHT_DECAY, MAXIMIZES };
enum { MOMENTUM = MAXIMIZES + 1, DAMPENING, IS_NESTEROV };
enum { BETA_1 = MAXIMIZES + 1, BETA_2, EPSILON, IS_DECOUPLED };

enum { GRADIENT, PARAMETER };

/* Local copies, which a store cannot change, stay in registers. */
typedef struct {
    elem of[MOST_FACTORS];
} factors;

SD_INLINE factors rounded(const sd_update_factors *exact) {
    factors f;
    for (int i = 0; i < MOST_FACTORS; i++) f.of[i] = (elem)exact->factor[i];
    return f;
}

#define EACH_OFFSET(run) for (int64_t at = 0; at < (run).bytes; at += VEC_BYTES)

/* The rules that read the gradient start with these factors. */
enum { SIGN, PENALTY, OWN };

SD_INLINE sd_update_factors for_gradient(const sd_float64 *settings, double penalty) {
    return (sd_update_factors){
        .factor = {[SIGN] = settings[MAXIMIZES] ? -1 : 1, [PENALTY] = penalty}};
}

/* The gradient of what is minimised, the penalty on the parameter included. */
SD_INLINE vec full_gradient(const char *gradient, const char *parameter, int64_t at, factors f) {
    vec g = load(gradient + at) * f.of[SIGN];
    return f.of[PENALTY] ? vfma(load(parameter + at), splat(f.of[PENALTY]), g) : g;
}

/* An average of zero gradients would sink among the subnormal numbers, where rounding holds it for
 * ever and every operation on it is slow. */
SD_INLINE vec flushed(vec average, elem below) {
    return pick(is_less(vabs(average), splat(below)), splat(0), average);
}

/* SGD's buffer, from the gradient and the parameter. */
enum { OF_OLD = OWN, OF_GRADIENT };

static sd_update_factors derive_momentum(const sd_float64 *settings, const void *step) {
    sd_update_factors f = for_gradient(settings, settings[WEIGHT_DECAY]);
    f.unread = (unsigned)!f.factor[PENALTY] << PARAMETER;
    f.factor[OF_OLD] = settings[MOMENTUM];
    f.factor[OF_GRADIENT] = *(const sd_int64 *)step == 1 ? 1 : 1 - settings[DAMPENING];
    return f;
}

static void apply_momentum(const sd_update_run *given, const sd_update_factors *exact) {
    const sd_update_run run = *given;
    const factors f = rounded(exact);
    EACH_OFFSET(run) {
        vec g = full_gradient(run.input[GRADIENT], run.input[PARAMETER], at, f);
        vec buffer = vfma(g, splat(f.of[OF_GRADIENT]), load(run.old[0] + at) * f.of[OF_OLD]);
        store(run.out[0] + at, flushed(buffer, SMALLEST_NORMAL));
    }
}

/* SGD's parameter, from the gradient and, if there is one, the buffer. */
enum { RATE = OWN, LOOK_AHEAD };
enum { BUFFER = GRADIENT + 1 };

static sd_update_factors derive_descent(const sd_float64 *settings, const void *step) {
    (void)step;
    sd_update_factors f = for_gradient(settings, settings[WEIGHT_DECAY]);
    f.factor[RATE] = -settings[LEARNING_RATE];
    f.factor[LOOK_AHEAD] = settings[IS_NESTEROV] ? settings[MOMENTUM] : 0;
    return f;
}

static void apply_descent(const sd_update_run *given, const sd_update_factors *exact) {
    const sd_update_run run = *given;
    const factors f = rounded(exact);
    const bool has_buffer = run.inputs > BUFFER, reads_gradient = !has_buffer || f.of[LOOK_AHEAD];
    EACH_OFFSET(run) {
        vec direction = has_buffer ? load(run.input[BUFFER] + at) : splat(0);
        if (reads_gradient)
            direction = vfma(direction, splat(f.of[LOOK_AHEAD]),
                             full_gradient(run.input[GRADIENT], run.old[0], at, f));
        store(run.out[0] + at, vfma(direction, splat(f.of[RATE]), load(run.old[0] + at)));
    }
}

/* Adam's mean, mean square and perhaps greatest mean square, from the gradient and the parameter.
 */
enum { OF_MEAN = OWN, INTO_MEAN, OF_SQUARE, INTO_SQUARE, FLOOR };
enum { MEAN, SQUARE, GREATEST };

/* Beside an epsilon of this size, the root of a subnormal number counts for nothing. */
#define ROBUST_EPSILON 1e-10

static sd_update_factors derive_moments(const sd_float64 *settings, const void *step) {
    (void)step;
    sd_update_factors f =
        for_gradient(settings, settings[IS_DECOUPLED] ? 0 : settings[WEIGHT_DECAY]);
    f.unread = (unsigned)!f.factor[PENALTY] << PARAMETER;
    f.factor[OF_MEAN] = settings[BETA_1], f.factor[INTO_MEAN] = 1 - settings[BETA_1];
    f.factor[OF_SQUARE] = settings[BETA_2], f.factor[INTO_SQUARE] = 1 - settings[BETA_2];
    f.factor[FLOOR] = settings[EPSILON] >= ROBUST_EPSILON ? SMALLEST_NORMAL : 0;
    return f;
}

static void apply_moments(const sd_update_run *given, const sd_update_factors *exact) {
    const sd_update_run run = *given;
    const factors f = rounded(exact);
    EACH_OFFSET(run) {
        vec g = full_gradient(run.input[GRADIENT], run.input[PARAMETER], at, f);
        vec mean = vfma(g, splat(f.of[INTO_MEAN]), load(run.old[MEAN] + at) * f.of[OF_MEAN]);
        vec square = vfma(g * f.of[INTO_SQUARE], g, load(run.old[SQUARE] + at) * f.of[OF_SQUARE]);
        square = flushed(square, f.of[FLOOR]);
        store(run.out[MEAN] + at, flushed(mean, f.of[FLOOR]));
        store(run.out[SQUARE] + at, square);
        if (run.parts > GREATEST) /* a NaN in the square stays there, and so wins here for good */
            store(run.out[GREATEST] + at, vgreater_of(load(run.old[GREATEST] + at), square));
    }
}

/* Adam's parameter, from the mean and one of the mean squares. */
enum { SHRINKAGE, STEP_SIZE, OF_ROOT, BESIDE_ROOT };

static sd_update_factors derive_adam(const sd_float64 *settings, const void *step) {
    const double steps = (double)*(const sd_int64 *)step, rate = settings[LEARNING_RATE];
    return (sd_update_factors){
        .factor = {[SHRINKAGE] = settings[IS_DECOUPLED] ? 1 - rate * settings[WEIGHT_DECAY] : 1,
                   [STEP_SIZE] = -rate / (1 - pow(settings[BETA_1], steps)),
                   [OF_ROOT] = 1 / sqrt(1 - pow(settings[BETA_2], steps)),
                   [BESIDE_ROOT] = settings[EPSILON]}};
}

static void apply_adam(const sd_update_run *given, const sd_update_factors *exact) {
    const sd_update_run run = *given;
    const factors f = rounded(exact);
    EACH_OFFSET(run) {
        vec root = vsqrt(load(run.input[SQUARE] + at));
        vec ratio =
            load(run.input[MEAN] + at) / vfma(root, splat(f.of[OF_ROOT]), splat(f.of[BESIDE_ROOT]));
        store(run.out[0] + at,
              vfma(ratio, splat(f.of[STEP_SIZE]), load(run.old[0] + at) * f.of[SHRINKAGE]));
    }
}

/* A gradient, scaled down. A ratio that would underflow is applied as two factors. */
static sd_update_factors derive_clip(const sd_float64 *most, const void *norm) {
    const double found = *(const sd_float64 *)norm + 1e-6, ratio = *most / found;
    if (ratio >= 1) return (sd_update_factors){.factor = {1, 1}, .keeps_all = true};
    const double lift = ratio < SMALLEST_NORMAL ? 0x1p64 : 1;
    return (sd_update_factors){.factor = {*most * lift / found, 1 / lift}};
}

static void apply_clip(const sd_update_run *given, const sd_update_factors *exact) {
    const sd_update_run run = *given;
    const factors f = rounded(exact);
    EACH_OFFSET(run) store(run.out[0] + at, load(run.old[0] + at) * f.of[0] * f.of[1]);
}

const sd_update_rule SD_TYPED(sd_update_rules)[SD_UPDATE_RULES] = {
    [SD_MOMENTUM] = {derive_momentum, apply_momentum},
    [SD_DESCENT] = {derive_descent, apply_descent},
    [SD_MOMENTS] = {derive_moments, apply_moments},
    [SD_ADAM] = {derive_adam, apply_adam},
    [SD_CLIP] = {derive_clip, apply_clip},
};
