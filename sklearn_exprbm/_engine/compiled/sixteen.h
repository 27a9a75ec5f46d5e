/* Products of 16-bit numbers, summed in 32 bits. The instructions multiply two
   neighbours along the depth at once, so both factors are stored as pairs. A panel of
   pairs has a row of PANEL words for every two rows of the matrix. */
#ifndef EXPRBM_SIXTEEN_H
#define EXPRBM_SIXTEEN_H

#include "platform.h"
#include "vector.h"

/* The instructions of a product. The first two of 16 bits take int16, and give the same
   sums. AMX takes bfloat16. */
enum { FLOAT32, MULTIPLY_ADD, VNNI, AMX };

/* The halves of pairs, which are then read as words. */
#ifdef __GNUC__
typedef uint16_t __attribute__((may_alias)) half_word;
#else
typedef uint16_t half_word;
#endif
typedef half_word *__restrict out_halves;

#define SLAB 256 /* this many values of a row share a step, and a sum in int32 */

/* A left factor, slab by slab, with room for `capacity` rows in each. An int16 stands
   for itself times its step. */
typedef struct {
    uint32_t *pairs;   /* slabs x capacity x stride */
    uint64_t *nonzero; /* slabs x capacity x 2: a bit for each pair */
    float *steps;      /* slabs x capacity */
    ptrdiff_t capacity, stride;
    int depth;
} RoundedRows;

#ifdef __AVX2__

#ifdef __AVX512F__
#define WORDS 16
#define multiply_pairs(a, b) _mm512_madd_epi16((__m512i)(a), (__m512i)(b))
#else
#define WORDS 8
#define multiply_pairs(a, b) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
#endif
typedef int32_t words __attribute__((vector_size(4 * WORDS), aligned(4), may_alias));
typedef float reals __attribute__((vector_size(4 * WORDS), aligned(4), may_alias));

/* The newer instructions are in assembly, so that one build serves processors with
   and without them. */
SPECIALISED words add_products(int isa, words sums, words a, words b) {
#ifdef __AVX512F__
    if (isa == VNNI) {
        __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
        return sums;
    }
#endif
#if defined(__AVX512F__) && ASSEMBLES_AMX
    if (isa == AMX) {
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
        return sums;
    }
#endif
    sums += (words)multiply_pairs(a, b);
    __asm__("" : "+v"(sums)); /* or GCC regroups the sums, and runs out of registers */
    return sums;
}

SPECIALISED void store_sums(
    int isa, words sums, float step, in_floats steps, int add, out_floats out
) {
    reals before = add ? *(reals *)out : (reals){0};
    if (isa == AMX) *(reals *)out = before + (reals)sums;
    else *(reals *)out = before + __builtin_convertvector(sums, reals) * (step * *(reals *)steps);
}

/* Each product takes rows of one slab, counted through all the slabs, and the panel's
   `steps`, one for each column. It adds to `out` if `add`, and else overwrites it. */

SPECIALISED void sparse_pairs_by(
    int isa, const RoundedRows *left, ptrdiff_t row, const uint32_t *panel,
    in_floats steps, int add, out_floats out
) {
    words sums[PANEL / WORDS];
    UNROLLED for (int s = 0; s < PANEL / WORDS; s++) sums[s] = (words){0};
    for (int half = 0; half < 2; half++) {
        const int32_t *pairs = (const int32_t *)left->pairs + row * left->stride + 64 * half;
        const uint32_t *rows = panel + 64 * half * PANEL;
        for (uint64_t bits = left->nonzero[2 * row + half]; bits; bits &= bits - 1) {
            const ptrdiff_t k = lowest_bit(bits);
            const words pair = (words){0} + pairs[k], *right = (const words *)(rows + k * PANEL);
            UNROLLED for (int s = 0; s < PANEL / WORDS; s++)
                sums[s] = add_products(isa, sums[s], pair, right[s]);
        }
    }
    const float step = left->steps[row];
    UNROLLED for (int s = 0; s < PANEL / WORDS; s++)
        store_sums(isa, sums[s], step, steps + s * WORDS, add, out + s * WORDS);
}

/* For a constant n, whose sums fill the registers. */
SPECIALISED void dense_pairs_by(
    int isa, const RoundedRows *left, ptrdiff_t row, int n, int n_pairs,
    const uint32_t *panel, in_floats steps, int add, out_floats out
) {
    enum { STRIP = WORDS / 4 };
    const ptrdiff_t stride = left->stride;
    const int32_t *pairs = (const int32_t *)left->pairs + row * stride;
    for (int j = 0; j < PANEL; j += STRIP * WORDS) {
        words sums[6][STRIP];
        UNROLLED for (int r = 0; r < n; r++)
            UNROLLED for (int s = 0; s < STRIP; s++) sums[r][s] = (words){0};
        for (ptrdiff_t k = 0; k < n_pairs; k++) {
            const words *right = (const words *)(panel + k * PANEL + j);
            UNROLLED for (int r = 0; r < n; r++)
                UNROLLED for (int s = 0; s < STRIP; s++)
                    sums[r][s] = add_products(
                        isa, sums[r][s], (words){0} + pairs[r * stride + k], right[s]);
        }
        UNROLLED for (int r = 0; r < n; r++)
            UNROLLED for (int s = 0; s < STRIP; s++)
                store_sums(isa, sums[r][s], left->steps[row + r], steps + j + s * WORDS,
                           add, out + r * PANEL + j + s * WORDS);
    }
}

SPECIALISED void slab_product_by(
    int isa, int is_sparse, const RoundedRows *left, ptrdiff_t row, int n_rows,
    int n_pairs, const uint32_t *panel, in_floats steps, int add, out_floats out
) {
    const int most = isa == VNNI ? 6 : 5; /* the other needs a register for a product */
    int i = 0;
    if (is_sparse || isa == AMX) {
        for (; i < n_rows; i++)
            sparse_pairs_by(isa, left, row + i, panel, steps, add, out + i * PANEL);
        return;
    }
    for (; i + most <= n_rows; i += most)
        dense_pairs_by(isa, left, row + i, most, n_pairs, panel, steps, add, out + i * PANEL);
    for (; i + 2 <= n_rows; i += 2)
        dense_pairs_by(isa, left, row + i, 2, n_pairs, panel, steps, add, out + i * PANEL);
    if (i < n_rows)
        dense_pairs_by(isa, left, row + i, 1, n_pairs, panel, steps, add, out + i * PANEL);
}

static void slab_product(
    int isa, int is_sparse, const RoundedRows *left, ptrdiff_t row, int n_rows,
    int n_pairs, const uint32_t *panel, in_floats steps, int add, out_floats out
) {
    if (WORDS == 16 && isa == AMX)
        slab_product_by(AMX, 1, left, row, n_rows, n_pairs, panel, steps, add, out);
    else if (WORDS == 16 && isa == VNNI)
        slab_product_by(VNNI, is_sparse, left, row, n_rows, n_pairs, panel, steps, add, out);
    else
        slab_product_by(MULTIPLY_ADD, is_sparse, left, row, n_rows, n_pairs, panel, steps, add, out);
}

/* Row i of left @ panel, where left has only zeros and ones: a sum of the panel's rows.
   The panel is plain int16, whose steps are so large that no such sum overflows. */
static inline void sum_of_rows(
    const Factor *left, int i, const half_word *panel, in_floats steps, out_floats out
) {
    typedef uint16_t halves __attribute__((vector_size(4 * WORDS), aligned(2), may_alias));
    enum { STRIP = PANEL / WORDS / 2 };
    halves sums[STRIP];
    int16_t totals[PANEL];
    UNROLLED for (int s = 0; s < STRIP; s++) sums[s] = (halves){0};
    const uint64_t *word = left->nonzero + i;
    for (ptrdiff_t base = 0; base < left->depth; base += 64, word += left->word_step)
        for (uint64_t bits = *word; bits; bits &= bits - 1) {
            const halves *row = (const halves *)(panel + (base + lowest_bit(bits)) * PANEL);
            UNROLLED for (int s = 0; s < STRIP; s++) sums[s] += row[s];
        }
    UNROLLED for (int s = 0; s < STRIP; s++) ((halves *)totals)[s] = sums[s];
    for (int j = 0; j < PANEL; j++) out[j] = steps[j] * totals[j];
}

/* Transpose PANEL x PANEL numbers. Two words are a square of four, which moves whole
   and has its middle two swapped. */
static inline void transpose_pairs(const uint32_t *tile, uint32_t *out) {
    const __m256i swap = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15));
    for (int i = 0; i < PANEL / 2; i += 4)
        UNROLLED for (int j = 0; j < PANEL / 2; j += 2) {
            const __m128i *from = (const __m128i *)(tile + i * PANEL + 2 * j);
            __m256i r[2], *to = (__m256i *)(out + j * PANEL + 2 * i);
            UNROLLED for (int k = 0; k < 2; k++)
                r[k] = _mm256_shuffle_epi8(_mm256_inserti128_si256(
                    _mm256_castsi128_si256(_mm_loadu_si128(from + k * PANEL / 4)),
                    _mm_loadu_si128(from + (k + 2) * PANEL / 4), 1), swap);
            _mm256_storeu_si256(to, _mm256_unpacklo_epi64(r[0], r[1]));
            _mm256_storeu_si256(to + PANEL / 8, _mm256_unpackhi_epi64(r[0], r[1]));
        }
}

/* Bit j is set unless pairs[j] is zero, for 16 pairs. */
static inline uint64_t nonzero_pairs(const uint32_t *pairs) {
#ifdef __AVX512F__
    const __m512i all = _mm512_loadu_si512(pairs);
    return _mm512_test_epi32_mask(all, all);
#else
    const words *halves = (const words *)pairs;
    return _mm256_movemask_ps((__m256)(halves[0] != 0))
         | _mm256_movemask_ps((__m256)(halves[1] != 0)) << 8;
#endif
}

#else /* the baseline build has no isa but FLOAT32 */
#define slab_product(...) ((void)0)
#define sum_of_rows(...) ((void)0)
#define transpose_pairs(...) ((void)0)
#define nonzero_pairs(...) 0
#endif

#if defined(__AVX512F__) && ASSEMBLES_AMX

/* AMX has eight registers of 16 x 16 words, which a thread sets up before their use. */
static inline void claim_amx(void) {
    uint8_t layout[64] = {1};
    for (int i = 0; i < 8; i++) layout[16 + 2 * i] = 64, layout[48 + i] = 16;
    __asm__ volatile("ldtilecfg %0" ::"m"(layout));
}
static inline void release_amx(void) { __asm__ volatile("tilerelease"); }

#define AMX_ZERO(to) __asm__ volatile("tilezero %%tmm" #to ::)
#define AMX_LOAD(to, start, stride) __asm__ volatile( \
    "tileloadd (%0,%1,4), %%tmm" #to ::"r"(start), "r"((ptrdiff_t)(stride)) : "memory")
#define AMX_STORE(from, start) __asm__ volatile( \
    "tilestored %%tmm" #from ", (%0,%1,4)" ::"r"(start), "r"((ptrdiff_t)PANEL) : "memory")
#define AMX_ADD_PRODUCT(to, a, b) __asm__ volatile( \
    "tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #to ::)

/* The whole depth at once, for 32 x 32 sums at a time. It reads and writes up to the
   next multiple of 16 rows. */
static void amx_product(
    const RoundedRows *left, ptrdiff_t row, int n_rows, const uint32_t *panel, out_floats out
) {
    const ptrdiff_t stride = left->stride, n_pairs = (left->depth + 1) / 2;
    for (int i = 0; i < n_rows; i += 32)
        for (int j = 0; j < PANEL; j += 32) {
            const int is_tall = n_rows - i > 16;
            AMX_ZERO(0); AMX_ZERO(1); AMX_ZERO(2); AMX_ZERO(3);
            for (size_t k = 0; k < (size_t)n_pairs; k += 16) {
                const uint32_t *right = panel + k * PANEL + j, *pairs = left->pairs
                    + (k / (SLAB / 2) * left->capacity + row + i) * stride + k % (SLAB / 2);
                AMX_LOAD(4, pairs, stride);
                AMX_LOAD(6, right, PANEL);
                AMX_ADD_PRODUCT(0, 4, 6);
                AMX_LOAD(7, right + 16, PANEL);
                AMX_ADD_PRODUCT(1, 4, 7);
                if (!is_tall) continue;
                AMX_LOAD(5, pairs + 16 * stride, stride);
                AMX_ADD_PRODUCT(2, 5, 6);
                AMX_ADD_PRODUCT(3, 5, 7);
            }
            float *corner = out + i * PANEL + j;
            AMX_STORE(0, corner);
            AMX_STORE(1, corner + 16);
            if (!is_tall) continue;
            AMX_STORE(2, corner + 16 * PANEL);
            AMX_STORE(3, corner + 16 * PANEL + 16);
        }
}

#else
#define claim_amx() ((void)0)
#define release_amx() ((void)0)
#define amx_product(...) ((void)0)
#endif

#endif
