# Passes over a block of the user's columns, which NumPy would make in several.

from cython cimport floating

from ..headers cimport out_doubles


cdef inline void describe_columns(
    const floating[:, ::1] block, const double[::1] shares, double[:, ::1] out
) noexcept nogil:
    """Write a row each of means, variances, minima, maxima and counts of non-bits."""
    cdef Py_ssize_t i, j, n = block.shape[1]
    for j in range(n):
        out[0, j] = out[1, j] = out[4, j] = 0
        out[2, j] = out[3, j] = block[0, j]
    for i in range(block.shape[0]):
        add_row(&block[i, 0], n, shares[i], &out[0, 0], &out[2, 0], &out[3, 0])
    for i in range(block.shape[0]):
        add_deviations(&block[i, 0], n, shares[i], &out[0, 0], &out[1, 0], &out[4, 0])


cdef inline void add_row(
    const floating* row, Py_ssize_t n, double share, out_doubles means,
    out_doubles least, out_doubles most,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double x
    for j in range(n):
        x = row[j]
        means[j] += share * x
        least[j], most[j] = min(least[j], x), max(most[j], x)


cdef inline void add_deviations(
    const floating* row, Py_ssize_t n, double share, const double* means,
    out_doubles variances, out_doubles n_others,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double x
    for j in range(n):
        x = row[j]
        variances[j] += share * ((x - means[j]) * (x - means[j]))
        n_others[j] += 1.0 if (x != 0) & (x != 1) else 0.0


cdef inline void scale_columns(
    const floating[:, ::1] block,
    const double[::1] offset,
    const double[::1] gain,
    float[:, ::1] out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            out[i, j] = <float>((block[i, j] - offset[j]) * gain[j])
