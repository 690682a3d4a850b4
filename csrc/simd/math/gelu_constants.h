/* Constants for activations.h. Written by tools/gelu_constants.py. */
#pragma once

#include "simd/element.h"

/* clang-format off */
#if PART_BITS == 32
#define ROOT_2PI (0x1.40d932p1f)
#define GELU_RATE (0x1.2444f2p-4f)
#define GELU_OFFSET_1 (0x1.65d24p4f)
#define GELU_OFFSET_2 (0x1.edd9eep-16f)
#define GELU_STEP_1 (0x1.36cp3f)
#define GELU_STEP_2 (0x1.9d56d8p-9f)

/* exp(-t^2 / 2) / Phi(-t) = ROOT_2PI t + P(t) / Q(t) on [0, 15]. Error: 2^-25.7 */
static const float GELU_P_TERMS[] = {
    0x1p1f, 0x1.d63a3ap-1f, 0x1.d76886p-3f, 0x1.8c9208p-6f, 0x1.39aa44p-19f};

/* Its denominator. */
static const float GELU_Q_TERMS[] = {
    0x1p0f, 0x1.d44b14p-1f, 0x1.948314p-2f, 0x1.74b43ap-4f, 0x1.3dd33cp-7f};
#else
#define ROOT_2PI (0x1.40d931ff62706p1)
#define GELU_RATE (0x1.2444f2a4d8b4bp-4)
#define GELU_OFFSET_1 (0x1.65d24p4)
#define GELU_OFFSET_2 (0x1.edd9ed81fd4f2p-16)
#define GELU_STEP_1 (0x1.36d9d56d6p3)
#define GELU_STEP_2 (0x1.752484e433d4p-33)

/* exp(-t^2 / 2) / Phi(-t) = ROOT_2PI t + P(t) / Q(t) on [0, 39]. Error: 2^-53.0 */
static const double GELU_P_TERMS[] = {
    0x1p1, 0x1.1d0e69b6810f2p1, 0x1.46b16b8469329p0, 0x1.e1c18d80c5d6fp-2, 0x1.ebd4e04f94569p-4,
    0x1.61492707a1917p-6, 0x1.5c446d14cd752p-9, 0x1.b0a5c0ea7f994p-13, 0x1.06754ec245ab9p-17,
    -0x1.f36c15c9bf2f5p-52};

/* Its denominator. */
static const double GELU_Q_TERMS[] = {
    0x1p0, 0x1.91a5721741d0cp0, 0x1.374b1fc1b355dp0, 0x1.328334f863584p-1, 0x1.a29d17a33e474p-3,
    0x1.99a349ee46db4p-5, 0x1.1f4672a1eaa58p-7, 0x1.17835984515efp-10, 0x1.5933e78996ab7p-14,
    0x1.a2d29f10b32cap-19};
#endif
