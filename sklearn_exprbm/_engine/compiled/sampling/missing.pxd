# Missing values in training: they are latent, so they are drawn given the others.

from ..headers cimport barrier
from ..team cimport Worker, share_start, share_stop
from ..units.layers cimport Layer, index_row
from .gibbs cimport RBM, down, up


cdef struct Imputer:
    RBM rbm  # the model's own visible states, with `given`, and spare hidden ones
    const float* means
    int n_steps


cdef inline void impute_missing(
    const Imputer* imputer, Worker* worker, int n_rows
) noexcept nogil:
    """Replace each NaN among the visible states by a short chain from its mean."""
    cdef const Layer* layer = &imputer.rbm.visible
    cdef Py_ssize_t row, i
    cdef float* states
    cdef int _step
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        states = layer.states + row * layer.stride
        for i in range(layer.size):
            layer.given[row * layer.stride + i] = states[i]
            if states[i] != states[i]:
                states[i] = imputer.means[i] * layer.precision[i]
        index_row(layer, row)
    barrier()
    for _step in range(imputer.n_steps):
        up(&imputer.rbm, worker, 0, n_rows, True, NULL)
        down(&imputer.rbm, worker, 0, n_rows, True, NULL)
