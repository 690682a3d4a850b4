/* Constants for float64. Written by tools/math_constants.py. */
#pragma once

/* clang-format off */
#define LN2_1 (0x1.62e42fefap-1)
#define LN2_2 (0x1.cf79abc9e3b3ap-40)
#define LOG2_E_1 (0x1.71547652b82fep0)
#define LOG2_E_2 (0x1.777d0ffda0d24p-56)
#define LOG10_E_1 (0x1.bcb7b1526e50ep-2)
#define LOG10_E_2 (0x1.95355baaafad3p-57)
#define LOG10_2_1 (0x1.34413509f79ffp-2)
#define LOG10_2_2 (-0x1.9dc1da994fd21p-59)
#define HALF_PI_1 (0x1.921fb54442d18p0)
#define HALF_PI_2 (0x1.1a62633145c07p-54)
#define HALF_PI_3 (-0x1.f1976b7ed8fbcp-110)
#define LOG_TABLE_FROM (0x1.78p-1)

/* exp x = 1 + x + x^2 P(x), with P on [-0.347, 0.347]. Error: 2^-57.9 */
static const double EXP_TERMS[] = {
    0x1.000000000000ap-1, 0x1.5555555555509p-3, 0x1.555555555075ap-5, 0x1.1111111124fep-7,
    0x1.6c16c1844f2bdp-10, 0x1.a01a0135f6e58p-13, 0x1.a01999c576b52p-16, 0x1.71df0fe1eb0bfp-19,
    0x1.28ada8519321ep-22, 0x1.ad9cbd162db18p-26};

/* exp x = 1 + x + x^2 P(x), with P on [-0.0218, 0.0218]. Error: 2^-56.2 */
static const double EXP_SIXTEENTH_TERMS[] = {
    0x1.0000000000005p-1, 0x1.555555548a283p-3, 0x1.555555548637cp-5, 0x1.11123eb52b944p-7,
    0x1.6c1839943e54ap-10};

/* 2^x = 1 + x P(x), with P on [-0.5, 0.5]. Error: 2^-57.8 */
static const double EXP2_TERMS[] = {
    0x1.62e42fefa39efp-1, 0x1.ebfbdff82c59cp-3, 0x1.c6b08d704a0d5p-5, 0x1.3b2ab6fba11eep-7,
    0x1.5d87fe78b37c8p-10, 0x1.4309130c032d4p-13, 0x1.ffcbfbfa15652p-17, 0x1.62bfcdd874671p-20,
    0x1.b5260aa0ed33ap-24, 0x1.e611ab9cf6882p-28, 0x1.e813cf97a5b45p-32};

/* log(1 + x) = x + x^2 P(x), with P on [-0.0342, 0.0312]. Error: 2^-61.4 */
static const double LOG_TERMS[] = {
    -0x1p-1, 0x1.55555555554e3p-2, -0x1.fffffffffd791p-3, 0x1.9999999bc91e8p-3,
    -0x1.5555558ca71d6p-3, 0x1.24922f729d67ap-3, -0x1.fffd2166ab781p-4, 0x1.c8084a806921p-4,
    -0x1.9fcb7f18b62a4p-4};

/* log(1 + x) = x - x^2 / 2 + x^3 P(x), with P on [-0.0342, 0.0312]. Error: 2^-67.3 */
static const double LOG_PRECISE_TERMS[] = {
    0x1.5555555555556p-2, -0x1.ffffffffffe95p-3, 0x1.9999999994771p-3, -0x1.555555580e862p-3,
    0x1.24924971c9154p-3, -0x1.ffffc880b5c1bp-4, 0x1.c7191d18967cap-4, -0x1.9a811bb3beb61p-4,
    0x1.7ac211776ca98p-4};

/* 2 atanh x = 2 x + x^3 P(x^2), with P on [0, 0.0294]. Error: 2^-59.5 */
static const double LOG_WIDE_TERMS[] = {
    0x1.5555555555592p-1, 0x1.999999997ff13p-2, 0x1.24924941e1bd5p-2, 0x1.c71c5213fd449p-3,
    0x1.74663cfe6f093p-3, 0x1.39a1e6f640378p-3, 0x1.2f03cf3552354p-3};

/* sin x = x + x^3 P(x^2), with P on [0, 0.64]. Error: 2^-57.5 */
static const double SIN_TERMS[] = {
    -0x1.5555555555545p-3, 0x1.111111110f26bp-7, -0x1.a01a019b4db56p-13, 0x1.71de34cc89604p-19,
    -0x1.ae5ddf6fffa91p-26, 0x1.5d6bc44495e2fp-33};

/* cos x = 1 + x^2 P(x^2), with P on [0, 0.64]. Error: 2^-63.5 */
static const double COS_TERMS[] = {
    -0x1p-1, 0x1.5555555555548p-5, -0x1.6c16c16c149a5p-10, 0x1.a01a019bef01bp-16,
    -0x1.27e4f77e27ca5p-22, 0x1.1ee98d771bddp-29, -0x1.8f7dfe10173d6p-37};

/* asin x = x + x^3 P(x^2), with P on [0, 0.25]. Error: 2^-55.9 */
static const double ASIN_TERMS[] = {
    0x1.555555555539p-3, 0x1.333333336e833p-4, 0x1.6db6db42784dfp-5, 0x1.f1c72c39baf8p-6,
    0x1.6e89f42c54214p-6, 0x1.1c6be2e6dbde2p-6, 0x1.c6fda78a36107p-7, 0x1.8ec3af78e1193p-7,
    0x1.abc924cba4b78p-8, 0x1.3ff8fd67fb90dp-6, -0x1.09d9fd18b89c9p-6, 0x1.056fc18e1cf9cp-5};

/* atan x = x + x^3 P(x^2), with P on [0, 0.25]. Error: 2^-57.8 */
static const double ATAN_TERMS[] = {
    -0x1.5555555555516p-2, 0x1.999999999113fp-3, -0x1.249249215dc9dp-3, 0x1.c71c7090de02ep-4,
    -0x1.745cf4ca022a7p-4, 0x1.3b113daca37dep-4, -0x1.10f31e3fdafd6p-4, 0x1.dfe96bc12b60dp-5,
    -0x1.a3982f29339c4p-5, 0x1.56f52ae65da77p-5, -0x1.c17de259d153bp-6, 0x1.4b8162e533f83p-7};

/* sinh x = x + x^3 P(x^2), with P on [0, 0.12]. Error: 2^-61.7 */
static const double SINH_TERMS[] = {
    0x1.5555555555559p-3, 0x1.111111110f625p-7, 0x1.a01a01b024282p-13, 0x1.71ddf7a1f024bp-19,
    0x1.af6012b28a366p-26};

/* cosh x = 1 + x^2 P(x^2), with P on [0, 0.12]. Error: 2^-58.0 */
static const double COSH_TERMS[] = {
    0x1.000000000000bp-1, 0x1.5555555550242p-5, 0x1.6c16c18549befp-10, 0x1.a0199767bcfa3p-16,
    0x1.28afa2575d7dfp-22};

/* tanh x = x - x^3 / P(-x^2), with P on [-1, 0]. Error: 2^-60.1 */
static const double TANH_TERMS[] = {
    0x1.8000000000002p1, -0x1.3333333333296p0, -0x1.767dce42c596bp-8, -0x1.0a4e154df3f5p-12,
    -0x1.997c9eb547c36p-17, -0x1.41721ce8d4ec6p-21, -0x1.fb459e1fcb235p-26, -0x1.891f7c72c957cp-30,
    -0x1.f184d9a418469p-35};

/* erf x = x + x P(x^2), with P on [0, 1]. Error: 2^-56.0 */
static const double ERF_TERMS[] = {
    0x1.06eba8214db68p-3, -0x1.812746b03799dp-2, 0x1.ce2f21a03f8b3p-4, -0x1.b82ce311a93fep-6,
    0x1.565bcceecb8fcp-8, -0x1.c02daeb371c79p-11, 0x1.f9a296340a8f7p-14, -0x1.f4c8240e9cbc6p-17,
    0x1.b96ac4bc481fp-20, -0x1.5b87d78e798d5p-23, 0x1.d3b5a19d8b255p-27, -0x1.a1ab634ebc199p-31};

/* erf(1 + x) = 1 - 2^P(x), with P on [0, 5]. Error: 2^-54.9 */
static const double ERFC_TERMS[] = {
    -0x1.558eada6637f3p1, -0x1.e75328fe78bcp1, -0x1.37627e9b61111p0, -0x1.eb31367be1b08p-5,
    0x1.da57624dc7657p-7, -0x1.7603abf293401p-9, 0x1.66fbbdd4af874p-12, 0x1.3ec30ead58697p-15,
    -0x1.4a2f97e7984ap-15, 0x1.d9eadc2b7b1ep-17, -0x1.b4514a82605p-19, 0x1.c9ed4a670867fp-22,
    0x1.a78401c762864p-27, -0x1.5bffe145a14c7p-26, 0x1.410df4641956bp-28, -0x1.23246f705d7adp-31,
    0x1.bf5f544de7296p-36};

/* 1 / cbrt x = P(x), with P on [1, 2]. Error: 2^-17.4 */
static const double CBRT_TERMS[] = {
    0x1.c7f2f69162ceap0, -0x1.90e5e14f658c4p0, 0x1.3e67064bb64bcp0, -0x1.321a52800de12p-1,
    0x1.3f9fffdb14afep-3, -0x1.16d4b509dbed7p-6};

/* Near 1 / m, and so short that m * inverse - 1 is exact. */
static const double LOG_INVERSES[] = {
    0x1.58p0, 0x1.48p0, 0x1.38p0, 0x1.3p0, 0x1.28p0, 0x1.18p0, 0x1.1p0, 0x1.08p0, 0x1p0, 0x1.ep-1,
    0x1.c8p-1, 0x1.bp-1, 0x1.98p-1, 0x1.88p-1, 0x1.7p-1, 0x1.6p-1};

/* -log(inverse), so short that adding n * LN2_1 is exact. */
static const double LOG_TABLE_1[] = {
    -0x1.2e8e2bae12p-2, -0x1.fb9186d5e4p-3, -0x1.9525a9cf46p-3, -0x1.5ff3070a7ap-3,
    -0x1.29552f82p-3, -0x1.6f0d28ae58p-4, -0x1.f0a30c0118p-5, -0x1.f829b0e79p-6, 0x0p0,
    0x1.08598b59ep-4, 0x1.da72763844p-4, 0x1.5bf406b542p-3, 0x1.d1037f2654p-3, 0x1.1178e8227ep-2,
    0x1.522ae0738ap-2, 0x1.7fafa3bd81p-2};

/* The rest of it. */
static const double LOG_TABLE_2[] = {
    0x1.67b1e99b72bd8p-45, 0x1.d572aab993c87p-47, 0x1.297137d9f158fp-44, 0x1.8586f183bebf2p-44,
    0x1.5b967f4471dfcp-44, 0x1.4b4641b664613p-44, 0x1.d599e83368e91p-45, 0x1.99ff660e07d87p-43,
    0x0p0, 0x1.d034451fecdfbp-43, 0x1.a89401fa71733p-46, 0x1.db1fb8292ecfdp-43,
    0x1.e7b5818a49092p-43, 0x1.1ef78ce2d07f2p-44, 0x1.ebe708164c759p-45, 0x1.46fb79bf6d4cbp-44};

/* 2^(i / 16) */
static const double EXP_TABLE[] = {
    0x1p0, 0x1.0b5586cf9890fp0, 0x1.172b83c7d517bp0, 0x1.2387a6e756238p0, 0x1.306fe0a31b715p0,
    0x1.3dea64c123422p0, 0x1.4bfdad5362a27p0, 0x1.5ab07dd485429p0, 0x1.6a09e667f3bcdp0,
    0x1.7a11473eb0187p0, 0x1.8ace5422aa0dbp0, 0x1.9c49182a3f09p0, 0x1.ae89f995ad3adp0,
    0x1.c199bdd85529cp0, 0x1.d5818dcfba487p0, 0x1.ea4afa2a490dap0};

/* What that lacks, relatively. */
static const double EXP_TABLE_ERRORS[] = {
    0x0p0, 0x1.79aa65d837b6dp-54, -0x1.01b15eaa59348p-55, 0x1.68efde3a8a894p-54,
    0x1.34d754db0abb6p-55, 0x1.59f48a72a4c6dp-55, 0x1.690cebb7aafbp-56, 0x1.063e1e21c5409p-54,
    -0x1.3b3efbf5e2228p-54, -0x1.b32dcb94da51dp-56, 0x1.db72fc1f0eab4p-55, 0x1.1affc2b91ce27p-56,
    0x1.c1a7792cb3387p-55, 0x1.36eae30af0cb3p-56, 0x1.4a385a63d07a7p-56, -0x1.ff7128fd391fp-55};

/* 2 / pi, with the point after the first word. */
static const uint64_t TWO_OVER_PI_BITS[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
