# Declarations of the C headers.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t


cdef extern from "elementary.h" nogil:
    const float ZERO, THIRD, HALF, ONE, TWO

    uint32_t bits_of(float x)
    float float_of(uint32_t bits)
    float at_least(float x, float low)
    float at_most(float x, float high)
    float clip(float x, float low, float high)
    float fast_exp(float x)
    float fast_log(float x)
    float small_log1p(float x)
    float dilog_tail(float x)
    float mills_tail(float z)
    float small_sin(float x)
    float small_cos(float x)
    float sqrtf(float x)
    float fabsf(float x)
    float copysignf(float size, float sign)


cdef extern from "vector.h" nogil:
    enum:
        PANEL
        LANES

    # Pointers that overlap no other argument.
    ctypedef float* out_floats
    ctypedef const float* in_floats
    ctypedef double* out_doubles
    ctypedef uint32_t* out_words
    ctypedef const uint32_t* in_words

    ctypedef struct Factor:
        const float* values
        Py_ssize_t row_step, depth_step
        const uint64_t* nonzero
        Py_ssize_t word_step
        int depth

    int count_bits(uint64_t bits)
    void sparse_row(const Factor* left, int i, const float* panel, bint add, float* out)
    void dense_rows(
        const Factor* left, int i, int n, const float* panel, int width, bint add,
        float* out,
    )
    float sum_row(const float* a)
    float dot_row(const float* a, const float* b)
    uint64_t nonzero_bits(const float* row)
    void transpose_tile(const float* tile, float* out, Py_ssize_t step)


cdef extern from "sixteen.h" nogil:
    enum:
        FLOAT32
        MULTIPLY_ADD
        VNNI
        AMX
        SLAB

    ctypedef uint16_t* out_halves

    ctypedef struct RoundedRows:
        uint32_t* pairs
        uint64_t* nonzero
        float* steps
        Py_ssize_t capacity, stride
        int depth

    void slab_product(
        int isa, bint is_sparse, const RoundedRows* left, Py_ssize_t row, int n_rows,
        int n_pairs, const uint32_t* panel, const float* steps, bint add, float* out,
    )
    void amx_product(
        const RoundedRows* left, Py_ssize_t row, int n_rows, const uint32_t* panel,
        float* out,
    )
    void sum_of_rows(
        const Factor* left, int i, const uint16_t* panel, const float* steps, float* out
    )
    void claim_amx()
    void release_amx()
    void transpose_pairs(const uint32_t* tile, uint32_t* out)
    uint64_t nonzero_pairs(const uint32_t* pairs)


cdef extern from "platform.h" nogil:
    const int OPENMP_VERSION

    int omp_get_max_threads()
    int omp_get_num_threads()
    int omp_get_thread_num()
    void barrier()
    uint32_t fetch_and_increment(uint32_t* counter)
    void prefetch(const void* address)
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)
    bint runs_avx2()
    bint runs_avx512()
    bint runs_vnni()
    bint runs_amx()
    bint is_granted_amx()
