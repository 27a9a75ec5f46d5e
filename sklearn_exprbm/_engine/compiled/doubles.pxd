# Hidden means of sparse rows in float64, for a transform that keeps that precision.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .activations cimport BERNOULLI, RELU
from .headers cimport PANEL, add_sparse_doubles, double_exp


cdef enum:
    CHUNK_ROWS = 128  # that use a slab of the weights while it is in the first cache


cdef struct SparseProduct:
    const double* values  # CSR, with sorted indices
    const int64_t* indices
    const int64_t* indptr
    const double* weights  # in panels, which have `panel_rows` each
    const double* bias
    Py_ssize_t n_rows, panel_rows, slab_rows, n_hidden
    int kind  # of the units. The means of all but two kinds are left as inputs.
    double* out


cdef inline void multiply_chunk(
    const SparseProduct* job, Py_ssize_t chunk
) noexcept nogil:
    cdef double sums[CHUNK_ROWS][PANEL]
    cdef int64_t positions[CHUNK_ROWS]
    cdef Py_ssize_t first = chunk * CHUNK_ROWS, panel, slab, i, at
    cdef Py_ssize_t n_rows = min(<Py_ssize_t>CHUNK_ROWS, job.n_rows - first)
    for panel in range((job.n_hidden + PANEL - 1) // PANEL):
        at = panel * PANEL
        for i in range(n_rows):
            memcpy(sums[i], job.bias + at, sizeof(sums[i]))
            positions[i] = job.indptr[first + i]
        for slab in range((job.panel_rows + job.slab_rows - 1) // job.slab_rows):
            for i in range(n_rows):
                positions[i] = add_sparse_doubles(
                    job.values, job.indices, positions[i], job.indptr[first + i + 1],
                    (slab + 1) * job.slab_rows, job.weights + at * job.panel_rows,
                    sums[i],
                )
        for i in range(n_rows):
            activate_doubles(job.kind, sums[i])
            memcpy(
                job.out + (first + i) * job.n_hidden + at, sums[i],
                min(<Py_ssize_t>PANEL, job.n_hidden - at) * sizeof(double),
            )


cdef inline void activate_doubles(int kind, double* x) noexcept nogil:
    cdef int j
    if kind == BERNOULLI:
        for j in range(PANEL):
            x[j] = 1 / (1 + double_exp(-x[j]))
    elif kind == RELU:
        for j in range(PANEL):
            x[j] = 0 if x[j] < 0 else x[j]
