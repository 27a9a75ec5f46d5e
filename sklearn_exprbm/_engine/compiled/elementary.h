/* Branch-free float32 functions. Unlike libm's, they inline, so the loops that
   call them vectorise without -ffast-math. Each is good to a few parts in 1e7. */
#ifndef EXPRBM_ELEMENTARY_H
#define EXPRBM_ELEMENTARY_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Cython writes every literal as a double, which would halve the vector width. */
#define ZERO 0.0f
#define THIRD (1.0f / 3)
#define HALF 0.5f
#define ONE 1.0f
#define TWO 2.0f

static inline uint32_t bits_of(float x) { uint32_t b; memcpy(&b, &x, 4); return b; }
static inline float float_of(uint32_t b) { float x; memcpy(&x, &b, 4); return x; }

/* NaN passes through, so that divergence is noticed. */
static inline float at_least(float x, float low) { return low > x ? low : x; }
static inline float at_most(float x, float high) { return high < x ? high : x; }
static inline float clip(float x, float low, float high) {
    return at_most(at_least(x, low), high);
}

/* e^x = 2^n e^r with |r| <= log(2) / 2, and Taylor's series for e^r. */
static inline float fast_exp(float x) {
    const float rounder = 12582912.0f; /* adding 1.5 * 2^23 leaves n in the low bits */
    /* Clipping the bits is one instruction; GCC turns a float clip into branches. */
    uint32_t size = bits_of(fabsf(x)), limit = bits_of(87.0f);
    x = copysignf(float_of(size < limit ? size : limit), x);
    float shifted = x * 1.44269504f + rounder;
    float n = shifted - rounder;
    float r = x - n * 0.693359375f + n * 2.12194440e-4f;
    float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24
                     + r * (1.f / 120 + r * (1.f / 720))))));
    return series * float_of((bits_of(shifted) + 127) << 23);
}

/* log(1 + x) = 2 atanh(x / (2 + x)), for x in [-1/2, 1]. */
static inline float small_log1p(float x) {
    float s = x / (2 + x), q = s * s;
    return s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7 + q * (2.f / 9
              + q * (2.f / 11))))));
}

/* -Li2(-e^-|x|). The polynomial is a fit to its eighth root, and is good to 5e-6. */
static inline float dilog_tail(float x) {
    uint32_t size = bits_of(fabsf(x)), limit = bits_of(14.0f);
    float t = float_of(size < limit ? size : limit);
    float y = 0.97586448f + t * (-0.102782437f + t * (-9.21009432e-4f
            + t * (1.34394858e-3f + t * (-7.11462157e-5f + t * (-2.79267185e-5f
            + t * (5.62778042e-6f + t * (-4.12800045e-7f + t * 1.08879523e-8f)))))));
    y *= y, y *= y;
    return y * y;
}

/* log(2^n m) with m in [sqrt(1/2), sqrt(2)), for normal x > 0. */
static inline float fast_log(float x) {
    int32_t n = (int32_t)(bits_of(x) - bits_of(0.70710678f)) >> 23;
    float m = float_of(bits_of(x) - ((uint32_t)n << 23));
    return (float)n * 0.69314718f + small_log1p(m - 1);
}

/* Beyond z >= 0, a standard normal has the mean z + 1 / (z + tail). The polynomial is
   a fit, which is good to six parts in 1e6. */
static inline float mills_tail(float z) {
    float t = 4 / (4 + z), s = 2 * t - 1;
    return t * (0.864970446f + s * (0.463392621f + s * (0.0372206375f
         + s * (-0.111322641f + s * (-0.0383455483f + s * (0.031826183f
         + s * (0.0164468138f + s * (-0.00875812941f + s * (-0.00363774231f
         + s * 0.00151944921f)))))))));
}

/* Taylor's series, for x in [-pi/2, pi/2]. */
static inline float small_sin(float x) {
    float q = -x * x;
    return x * (1 + q * (1.f / 6 + q * (1.f / 120 + q * (1.f / 5040
              + q * (1.f / 362880 + q * (1.f / 39916800))))));
}
static inline float small_cos(float x) {
    float q = -x * x;
    return 1 + q * (1.f / 2 + q * (1.f / 24 + q * (1.f / 720 + q * (1.f / 40320
             + q * (1.f / 3628800)))));
}

#endif
