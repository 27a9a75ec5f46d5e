# Declarations of the C headers.

from libc.stdint cimport uint32_t, uint64_t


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
    float small_dilog(float t)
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

    ctypedef struct Factor:
        const float* values
        Py_ssize_t row_step, depth_step
        const uint64_t* nonzero
        Py_ssize_t word_step
        int depth

    int count_bits(uint64_t bits)
    void sparse_row(const Factor* left, int i, const float* panel, bint add, float* out)
    void dense_rows(
        const Factor* left, int i, int n, const float* panel, bint add, float* out
    )
    float sum_row(const float* a)
    float dot_row(const float* a, const float* b)
    uint64_t nonzero_bits(const float* row)
    void transpose_tile(const float* tile, float* out)


cdef extern from "platform.h" nogil:
    const int OPENMP_VERSION

    int omp_get_max_threads()
    int omp_get_num_threads()
    int omp_get_thread_num()
    void barrier()
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)
    bint runs_avx2()
    bint runs_avx512()
