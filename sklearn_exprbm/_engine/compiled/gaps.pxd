# Missing cells in training: they are latent, so they are drawn given the others.

from .gibbs cimport Network, down, up
from .headers cimport barrier
from .layers cimport Layer, index_row
from .team cimport Worker, share_start, share_stop


cdef struct Filler:
    Network net  # the model's own visible states, with `given`, and spare hidden ones
    const float* means
    int n_steps


cdef inline void fill_gaps(
    const Filler* filler, Worker* worker, int n_rows
) noexcept nogil:
    """Replace each NaN among the visible states by a short chain from its mean."""
    cdef const Layer* layer = &filler.net.visible
    cdef Py_ssize_t row, i
    cdef float* states
    cdef int _step
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        states = layer.states + row * layer.stride
        for i in range(layer.size):
            layer.given[row * layer.stride + i] = states[i]
            if states[i] != states[i]:
                states[i] = filler.means[i] * layer.precision[i]
        index_row(layer, row)
    barrier()
    for _step in range(filler.n_steps):
        up(&filler.net, worker, 0, n_rows, True, NULL)
        down(&filler.net, worker, 0, n_rows, True, NULL)
