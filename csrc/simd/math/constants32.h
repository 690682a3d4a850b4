/* Constants for float32. Written by tools/math_constants.py. */
#pragma once

/* clang-format off */
#define LN2_1 (0x1.62ep-1f)
#define LN2_2 (0x1.0bfbe8p-15f)
#define LOG2_E_1 (0x1.715476p0f)
#define LOG2_E_2 (0x1.4ae0cp-26f)
#define LOG10_E_1 (0x1.bcb7b2p-2f)
#define LOG10_E_2 (-0x1.5b235ep-27f)
#define LOG10_2_1 (0x1.344136p-2f)
#define LOG10_2_2 (-0x1.ec10cp-27f)
#define HALF_PI_1 (0x1.921fb6p0f)
#define HALF_PI_2 (-0x1.777a5cp-25f)
#define HALF_PI_3 (-0x1.ee59dap-50f)
#define LOG_TABLE_FROM (0x1.78p-1f)

/* exp x = 1 + x + x^2 P(x), with P on [-0.347, 0.347]. Error: 2^-28.2 */
static const float EXP_TERMS[] = {
    0x1.fffffcp-2f, 0x1.555492p-3f, 0x1.5558bp-5f, 0x1.1239aep-7f, 0x1.6a4f96p-10f};

/* exp x = 1 + x + x^2 P(x), with P on [-0.0218, 0.0218]. Error: 2^-29.2 */
static const float EXP_SIXTEENTH_TERMS[] = {
    0x1.000228p-1f, 0x1.555838p-3f};

/* 2^x = 1 + x P(x), with P on [-0.5, 0.5]. Error: 2^-23.4 */
static const float EXP2_TERMS[] = {
    0x1.62e42ap-1f, 0x1.ebf9c2p-3f, 0x1.c6b6d8p-5f, 0x1.3ce8b4p-7f, 0x1.5bdaeep-10f};

/* log(1 + x) = x + x^2 P(x), with P on [-0.0342, 0.0312]. Error: 2^-31.1 */
static const float LOG_TERMS[] = {
    -0x1.fffffcp-2f, 0x1.55552ep-2f, -0x1.0039f4p-2f, 0x1.9bcbd4p-3f};

/* log(1 + x) = x - x^2 / 2 + x^3 P(x), with P on [-0.0342, 0.0312]. Error: 2^-36.6 */
static const float LOG_PRECISE_TERMS[] = {
    0x1.555552p-2f, -0x1.ffff8ap-3f, 0x1.99fc96p-3f, -0x1.57fd1cp-3f};

/* log(1 + x) = x + x^2 P(x), with P on [-0.293, 0.414]. Error: 2^-25.0 */
static const float LOG_WIDE_TERMS[] = {
    -0x1.fffffap-2f, 0x1.5556f4p-2f, -0x1.0004c4p-2f, 0x1.98d33cp-3f, -0x1.5356ccp-3f,
    0x1.3178a8p-3f, -0x1.252602p-3f, 0x1.6656b6p-4f};

/* sin x = x + x^3 P(x^2), with P on [0, 0.64]. Error: 2^-27.7 */
static const float SIN_TERMS[] = {
    -0x1.555544p-3f, 0x1.1106aep-7f, -0x1.990f96p-13f};

/* cos x = 1 + x^2 P(x^2), with P on [0, 0.64]. Error: 2^-32.6 */
static const float COS_TERMS[] = {
    -0x1p-1f, 0x1.555548p-5f, -0x1.6c0af4p-10f, 0x1.999122p-16f};

/* asin x = x + x^3 P(x^2), with P on [0, 0.25]. Error: 2^-27.6 */
static const float ASIN_TERMS[] = {
    0x1.5555c8p-3f, 0x1.330204p-4f, 0x1.747bc8p-5f, 0x1.8c3d36p-6f, 0x1.595d8cp-5f};

/* atan x = x + x^3 P(x^2), with P on [0, 0.25]. Error: 2^-27.5 */
static const float ATAN_TERMS[] = {
    -0x1.555512p-2f, 0x1.997bp-3f, -0x1.224928p-3f, 0x1.9ff3dep-4f, -0x1.a3b7bp-5f};

/* sinh x = x + x^3 P(x^2), with P on [0, 0.12]. Error: 2^-34.3 */
static const float SINH_TERMS[] = {
    0x1.555556p-3f, 0x1.110fbep-7f, 0x1.a2e26ep-13f};

/* cosh x = 1 + x^2 P(x^2), with P on [0, 0.12]. Error: 2^-33.3 */
static const float COSH_TERMS[] = {
    0x1p-1f, 0x1.5554e6p-5f, 0x1.6d4f3cp-10f};

/* tanh x = x - x^3 / P(-x^2), with P on [-1, 0]. Error: 2^-28.4 */
static const float TANH_TERMS[] = {
    0x1.800006p1f, -0x1.3332bap0f, -0x1.750632p-8f, -0x1.daf2b4p-13f};

/* erf x = x + x P(x^2), with P on [0, 1]. Error: 2^-29.3 */
static const float ERF_TERMS[] = {
    0x1.06eba8p-3f, -0x1.81273ep-2f, 0x1.ce2ce6p-4f, -0x1.b7f71ap-6f, 0x1.53f224p-8f,
    -0x1.a35166p-11f, 0x1.477224p-14f};

/* erf(1 + x) = 1 - 2^P(x), with P on [0, 3]. Error: 2^-27.7 */
static const float ERFC_TERMS[] = {
    -0x1.558eaep1f, -0x1.e75308p1f, -0x1.376612p0f, -0x1.e916e4p-5f, 0x1.c95e04p-7f,
    -0x1.38d704p-9f, 0x1.9f84f2p-13f};

/* 1 / cbrt x = P(x), with P on [1, 2]. Error: 2^-17.4 */
static const float CBRT_TERMS[] = {
    0x1.c7f2f6p0f, -0x1.90e5ep0f, 0x1.3e6706p0f, -0x1.321a56p-1f, 0x1.3fa00ep-3f, -0x1.16d4d6p-6f};

/* Near 1 / m, and so short that m * inverse - 1 is exact. */
static const float LOG_INVERSES[] = {
    0x1.58p0f, 0x1.48p0f, 0x1.38p0f, 0x1.3p0f, 0x1.28p0f, 0x1.18p0f, 0x1.1p0f, 0x1.08p0f, 0x1p0f,
    0x1.ep-1f, 0x1.c8p-1f, 0x1.bp-1f, 0x1.98p-1f, 0x1.88p-1f, 0x1.7p-1f, 0x1.6p-1f};

/* -log(inverse), so short that adding n * LN2_1 is exact. */
static const float LOG_TABLE_1[] = {
    -0x1.2e9p-2f, -0x1.fb98p-3f, -0x1.9528p-3f, -0x1.5ff8p-3f, -0x1.2958p-3f, -0x1.6f1p-4f,
    -0x1.f0cp-5f, -0x1.f84p-6f, 0x0p0f, 0x1.085p-4f, 0x1.da7p-4f, 0x1.5bfp-3f, 0x1.d1p-3f,
    0x1.1178p-2f, 0x1.5228p-2f, 0x1.7facp-2f};

/* The rest of it. */
static const float LOG_TABLE_2[] = {
    0x1.d451eep-18f, 0x1.9e4a88p-17f, 0x1.2b185ep-18f, 0x1.3e3d62p-17f, 0x1.683fp-18f,
    0x1.6ba8d4p-19f, 0x1.cf3feep-17f, 0x1.64f188p-18f, 0x0p0f, 0x1.316b3cp-17f, 0x1.3b1c22p-19f,
    0x1.01ad5p-17f, 0x1.bf932ap-18f, 0x1.d044fcp-19f, 0x1.7039c6p-17f, 0x1.d1decp-17f};

/* 2^(i / 16) */
static const float EXP_TABLE[] = {
    0x1p0f, 0x1.0b5586p0f, 0x1.172b84p0f, 0x1.2387a6p0f, 0x1.306fep0f, 0x1.3dea64p0f, 0x1.4bfdaep0f,
    0x1.5ab07ep0f, 0x1.6a09e6p0f, 0x1.7a1148p0f, 0x1.8ace54p0f, 0x1.9c4918p0f, 0x1.ae89fap0f,
    0x1.c199bep0f, 0x1.d5818ep0f, 0x1.ea4afap0f};

/* What that lacks, relatively. */
static const float EXP_TABLE_ERRORS[] = {
    0x0p0f, 0x1.8d96d4p-25f, -0x1.9c0c22p-27f, 0x1.964904p-25f, 0x1.125002p-25f, 0x1.370be4p-25f,
    -0x1.0a355p-25f, -0x1.00d8acp-27f, 0x1.26055cp-26f, -0x1.05cb44p-25f, 0x1.67a1cap-28f,
    0x1.a3b5e4p-28f, -0x1.f9c304p-27f, -0x1.6961b4p-28f, -0x1.a5217cp-28f, 0x1.61428ep-28f};

/* 2 / pi, with the point after the first word. */
static const uint64_t TWO_OVER_PI_BITS[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0};
