/* The primitives that need explicit vector registers. A panel is a matrix of PANEL
   columns whose rows are contiguous. */
#ifndef EXPRBM_VECTOR_H
#define EXPRBM_VECTOR_H

#include <stddef.h>
#include <stdint.h>

#define PANEL 64 /* one bit of a uint64_t for each column */

typedef float *__restrict out_floats;
typedef const float *__restrict in_floats;
typedef double *__restrict out_doubles;
typedef uint32_t *__restrict out_words;
typedef const uint32_t *__restrict in_words;

#if defined(LANES) /* a test build may set it */
#elif defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#ifdef __GNUC__
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define UNROLLED _Pragma("GCC unroll 16")
#define SPECIALISED static inline __attribute__((always_inline))
#define lowest_bit __builtin_ctzll
#define count_bits __builtin_popcountll
#else /* no vector types: one lane, and the compiler does what it can */
#undef LANES
#define LANES 1
typedef float vec;
#define UNROLLED
#define SPECIALISED static inline
static inline int count_bits(uint64_t b) { int n = 0; for (; b; b &= b - 1) n++; return n; }
static inline int lowest_bit(uint64_t b) { return count_bits(~b & (b - 1)); }
#endif

#define ZEROS ((vec){0})

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* The left factor of a product: cell (i, k) is values[i * row_step + k * depth_step],
   and is not zero only if bit k % 64 of nonzero[k / 64 * word_step + i] is set. */
typedef struct {
    const float *values;
    ptrdiff_t row_step, depth_step;
    const uint64_t *nonzero;
    ptrdiff_t word_step;
    int depth;
} Factor;

/* Both products add to `out` if `add`, and else overwrite it. They sum in the same
   order, so they agree to the bit. */

/* Row i of left @ panel: the sum of those rows of the panel that meet a non-zero. */
SPECIALISED void sparse_row(
    const Factor *left, int i, in_floats panel, int add, out_floats out
) {
    enum { STRIP = PANEL / LANES < 8 ? PANEL / LANES : 8 };
    const ptrdiff_t step = left->depth_step;
    for (int j = 0; j < PANEL; j += STRIP * LANES) {
        vec sums[STRIP];
        UNROLLED for (int s = 0; s < STRIP; s++) sums[s] = add ? ((vec *)(out + j))[s] : ZEROS;
        const uint64_t *word = left->nonzero + i;
        for (ptrdiff_t base = 0; base < left->depth; base += 64, word += left->word_step) {
            const float *values = left->values + i * left->row_step + base * step;
            const float *rows = panel + base * PANEL + j;
            for (uint64_t bits = *word; bits; bits &= bits - 1) {
                const ptrdiff_t k = lowest_bit(bits);
                const vec *row = (const vec *)(rows + k * PANEL);
                UNROLLED for (int s = 0; s < STRIP; s++) sums[s] += values[k * step] * row[s];
            }
        }
        UNROLLED for (int s = 0; s < STRIP; s++) ((vec *)(out + j))[s] = sums[s];
    }
}

/* Rows i to i + n of left @ panel, for a constant n <= 6: the sums fill the registers. */
SPECIALISED void dense_rows(
    const Factor *left, int i, int n, in_floats panel, int width, int add, out_floats out
) {
    enum { STRIP = LANES == 16 ? 4 : 2 };
    const ptrdiff_t row_step = left->row_step, depth_step = left->depth_step;
    for (int j = 0; j < PANEL; j += STRIP * LANES) {
        vec sums[6][STRIP];
        UNROLLED for (int r = 0; r < n; r++)
            UNROLLED for (int s = 0; s < STRIP; s++)
                sums[r][s] = add ? ((vec *)(out + r * PANEL + j))[s] : ZEROS;
        const float *values = left->values + i * row_step;
        const ptrdiff_t depth = j < width ? left->depth : 0; /* Padding adds nothing. */
        for (ptrdiff_t k = 0; k < depth; k++) {
            const vec *row = (const vec *)(panel + k * PANEL + j);
            UNROLLED for (int r = 0; r < n; r++)
                UNROLLED for (int s = 0; s < STRIP; s++)
                    sums[r][s] += values[r * row_step + k * depth_step] * row[s];
        }
        UNROLLED for (int r = 0; r < n; r++)
            UNROLLED for (int s = 0; s < STRIP; s++)
                ((vec *)(out + r * PANEL + j))[s] = sums[r][s];
    }
}

/* These sums, over a vector or a row of PANEL values, have a fixed order. */
static inline float sum_lanes(const vec *sum) {
    const float *lanes = (const float *)sum;
#if defined(__AVX2__) && LANES >= 8
    __m256 eight = _mm256_loadu_ps(lanes);
    if (LANES == 16) eight += _mm256_loadu_ps(lanes + 8);
    __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    four += _mm_movehl_ps(four, four);
    return four[0] + four[1];
#else
    float total = 0;
    for (int s = 0; s < LANES; s++) total += lanes[s];
    return total;
#endif
}
static inline float sum_row(in_floats a) {
    vec sum = {0};
    UNROLLED for (int s = 0; s < PANEL / LANES; s++) sum += ((const vec *)a)[s];
    return sum_lanes(&sum);
}
static inline float dot_row(in_floats a, in_floats b) {
    vec sum = {0};
    UNROLLED for (int s = 0; s < PANEL / LANES; s++)
        sum += ((const vec *)a)[s] * ((const vec *)b)[s];
    return sum_lanes(&sum);
}

/* Bit j is set unless row[j] is zero. */
static inline uint64_t nonzero_bits(in_floats row) {
    uint64_t bits = 0;
#ifdef __AVX2__
    UNROLLED for (int j = 0; j < PANEL; j += 8) {
        __m256 differs = _mm256_cmp_ps(_mm256_loadu_ps(row + j), _mm256_setzero_ps(), _CMP_NEQ_UQ);
        bits |= (uint64_t)_mm256_movemask_ps(differs) << j;
    }
#else
    for (int j = 0; j < PANEL; j++) bits |= (uint64_t)(row[j] != 0) << j;
#endif
    return bits;
}

/* Transpose PANEL rows of a panel, in pieces of 8 x 4, into rows `step` apart. */
static inline void transpose_tile(in_floats tile, out_floats out, ptrdiff_t step) {
    for (int i = 0; i < PANEL; i += 8)
        for (int j = 0; j < PANEL; j += 4) {
            const float *from = tile + i * PANEL + j;
            float *to = out + j * step + i;
#ifdef __AVX2__
            __m256 r[4];
            UNROLLED for (int k = 0; k < 4; k++)
                r[k] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from + k * PANEL)),
                                            _mm_loadu_ps(from + (k + 4) * PANEL), 1);
            __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
            __m256 c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
            _mm256_storeu_ps(to, _mm256_shuffle_ps(a, b, 0x44));
            _mm256_storeu_ps(to + step, _mm256_shuffle_ps(a, b, 0xEE));
            _mm256_storeu_ps(to + 2 * step, _mm256_shuffle_ps(c, d, 0x44));
            _mm256_storeu_ps(to + 3 * step, _mm256_shuffle_ps(c, d, 0xEE));
#else
            for (int c = 0; c < 4; c++)
                for (int r = 0; r < 8; r++) to[c * step + r] = from[r * PANEL + c];
#endif
        }
}

#endif
