# Matrix products with a panel on the right. Every product of the engine is one.

from libc.stdint cimport uint64_t
from scipy.linalg.cython_blas cimport sgemm

from ..headers cimport LANES, PANEL, Factor, count_bits, dense_rows, sparse_row


cdef inline bint uses_blas() noexcept nogil:
    # BLAS repacks both factors on every call. With wide vectors that costs more than
    # its tuning gains, since a panel is packed already.
    return LANES < 8


cdef inline void multiply(
    const Factor* left, int n_rows, const float* panel, int width, float* out
) noexcept nogil:
    """out = left @ panel, skipping the zeros of `left` if there are enough.

    The columns of the panel beyond its `width` are padding, and hold zeros.
    """
    cdef double density = density_of(left, n_rows)
    # A non-zero costs about two dense cells, since it loads a vector for every
    # multiplication. BLAS may well use wider vectors than this build.
    cdef bint is_sparse = density < (0.25 if uses_blas() else 0.5)
    if uses_blas() and not is_sparse:
        multiply_by_blas(left, n_rows, panel, out)
        return

    # All rows go through one slab of the panel at a time. The sparse kernel wants it
    # in the first cache, if its rows are used often enough; the dense one is content
    # with the second.
    cdef Py_ssize_t slab_depth = 128 if is_sparse and density > 0.2 else 512
    cdef Py_ssize_t first = 0
    cdef Factor slab = left[0]
    cdef int i
    while first < left.depth:
        slab.values = left.values + first * left.depth_step
        slab.nonzero = left.nonzero + first // 64 * left.word_step
        slab.depth = min(slab_depth, left.depth - first)
        if is_sparse:
            for i in range(n_rows):
                sparse_row(&slab, i, panel + first * PANEL, first > 0, out + i * PANEL)
        else:
            multiply_in_registers(
                &slab, n_rows, panel + first * PANEL, width, first > 0, out
            )
        first += slab_depth


cdef inline double density_of(const Factor* left, int n_rows) noexcept nogil:
    cdef Py_ssize_t word, i, n_nonzero = 0
    for word in range((left.depth + 63) // 64):
        for i in range(n_rows):
            n_nonzero += count_bits(left.nonzero[word * left.word_step + i])
    return n_nonzero / (<double>n_rows * left.depth)


cdef inline bint is_zero_row(const Factor* left, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t word
    for word in range((left.depth + 63) // 64):
        if left.nonzero[word * left.word_step + i]:
            return False
    return True


cdef inline void multiply_in_registers(
    const Factor* left, int n_rows, const float* panel, int width, bint add, float* out
) noexcept nogil:
    cdef int i = 0
    while n_rows - i >= 6:
        dense_rows(left, i, 6, panel, width, add, out + i * PANEL)
        i += 6
    if n_rows - i >= 4:
        dense_rows(left, i, 4, panel, width, add, out + i * PANEL)
        i += 4
    if n_rows - i >= 2:
        dense_rows(left, i, 2, panel, width, add, out + i * PANEL)
        i += 2
    if n_rows - i:
        dense_rows(left, i, 1, panel, width, add, out + i * PANEL)


cdef inline void multiply_by_blas(
    const Factor* left, int n_rows, const float* panel, float* out
) noexcept nogil:
    # BLAS is column-major, so it is asked for out.T = panel.T @ left.T.
    cdef char plain = b"N"
    cdef char layout = b"N" if left.depth_step == 1 else b"T"
    cdef int stride = left.row_step if left.depth_step == 1 else left.depth_step
    cdef int width = PANEL, depth = left.depth
    cdef float one = 1, zero = 0
    sgemm(
        &plain, &layout, &width, &n_rows, &depth,
        &one, <float*>panel, &width, <float*>left.values, &stride,
        &zero, out, &width,
    )


cdef inline void transpose_bits(uint64_t* rows) noexcept nogil:
    """Transpose 64 x 64 bits by swapping ever smaller off-diagonal squares."""
    cdef int size = 32, square, i
    cdef uint64_t left_halves = 0xFFFFFFFFULL, swapped
    while size:
        square = 0
        while square < 64:
            for i in range(square, square + size):
                swapped = ((rows[i] >> size) ^ rows[i + size]) & left_halves
                rows[i] ^= swapped << size
                rows[i + size] ^= swapped
            square += 2 * size
        size //= 2
        left_halves ^= left_halves << size
