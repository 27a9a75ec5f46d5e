# Hidden means of sparse rows in float64, for a transform that keeps that precision.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..headers cimport PANEL, add_sparse_doubles, double_exp
from ..units.activations cimport BERNOULLI, RELU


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
    const SparseProduct* call, Py_ssize_t chunk
) noexcept nogil:
    cdef double sums[CHUNK_ROWS][PANEL]
    cdef int64_t positions[CHUNK_ROWS]
    cdef Py_ssize_t first = chunk * CHUNK_ROWS, panel, slab, i, at
    cdef Py_ssize_t n_rows = min(<Py_ssize_t>CHUNK_ROWS, call.n_rows - first)
    for panel in range((call.n_hidden + PANEL - 1) // PANEL):
        at = panel * PANEL
        for i in range(n_rows):
            memcpy(sums[i], call.bias + at, sizeof(sums[i]))
            positions[i] = call.indptr[first + i]
        for slab in range((call.panel_rows + call.slab_rows - 1) // call.slab_rows):
            for i in range(n_rows):
                positions[i] = add_sparse_doubles(
                    call.values, call.indices, positions[i], call.indptr[first + i + 1],
                    (slab + 1) * call.slab_rows, call.weights + at * call.panel_rows,
                    sums[i],
                )
        for i in range(n_rows):
            activate_doubles(call.kind, sums[i])
            memcpy(
                call.out + (first + i) * call.n_hidden + at, sums[i],
                min(<Py_ssize_t>PANEL, call.n_hidden - at) * sizeof(double),
            )


cdef inline void activate_doubles(int kind, double* x) noexcept nogil:
    cdef int j
    if kind == BERNOULLI:
        for j in range(PANEL):
            x[j] = 1 / (1 + double_exp(-x[j]))
    elif kind == RELU:
        for j in range(PANEL):
            x[j] = 0 if x[j] < 0 else x[j]
