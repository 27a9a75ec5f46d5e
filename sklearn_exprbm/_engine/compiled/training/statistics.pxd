# Rates-FPCD (Breuleux et al. 2011): the data's statistics, and updates towards them.

from ..sampling.gibbs cimport RBM, Output, up
from ..team cimport Worker
from ..units.layers cimport Block, load
from .gradients cimport Training, accumulate, learn_units, learn_weights, means_output
from .optimizers cimport Optimizer, for_update


cdef inline void gather_statistics(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    const Block* block,
    Py_ssize_t n_rows,
    const float* row_weights,
    bint samples_data,
) noexcept nogil:
    """Add rows of the data to the training's sums."""
    cdef Py_ssize_t first = 0
    cdef int n, row
    while first < n_rows:
        n = min(rbm.hidden.capacity, n_rows - first)
        if worker.index == 0:
            for row in range(n):
                training.row_weights[row] = row_weights[first + row]
        load(&rbm.visible, worker, block, first, n, samples_data)
        add_phase(rbm, training, worker, n, NULL)
        first += n


cdef inline void match_statistics(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    int n_chains,
    double rate,
) noexcept nogil:
    """Add the chains, whose weights are negative, to sums that hold the data's."""
    cdef Optimizer optimizer = for_update(training.optimizer, rate, 0)
    add_phase(rbm, training, worker, n_chains, &optimizer)
    learn_units(rbm, training, worker, optimizer, 1)


cdef inline void add_phase(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    int n_rows,
    const Optimizer* optimizer,
) noexcept nogil:
    cdef Output means = means_output(rbm, training, 0)
    up(rbm, worker, 0, n_rows, False, &means)
    accumulate(rbm, training, worker, 0, n_rows)
    learn_weights(rbm, training, worker, n_rows, optimizer)
