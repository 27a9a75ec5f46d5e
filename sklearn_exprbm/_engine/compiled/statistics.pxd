# Rates-FPCD (Breuleux et al. 2011): the data's statistics, and updates towards them.

from .contrastive cimport Chain, load_data
from .gibbs cimport Network, Output, up
from .gradients cimport Learner, accumulate, learn_units, learn_weights, means_output
from .layers cimport Block
from .optimizers cimport Optimizer, for_update
from .team cimport Worker


cdef inline void gather_statistics(
    const Network* net,
    const Learner* learner,
    Worker* worker,
    const Block* block,
    Py_ssize_t n_rows,
    const float* row_weights,
    Chain chain,
) noexcept nogil:
    """Add rows of the data to the learner's sums."""
    cdef Py_ssize_t first = 0
    cdef int n, row
    while first < n_rows:
        n = min(net.hidden.capacity, n_rows - first)
        if worker.index == 0:
            for row in range(n):
                learner.row_weights[row] = row_weights[first + row]
        load_data(net, worker, chain, block, first, n)
        add_phase(net, learner, worker, n, NULL)
        first += n


cdef inline void match_statistics(
    const Network* net,
    const Learner* learner,
    Worker* worker,
    int n_chains,
    double rate,
) noexcept nogil:
    """Add the chains, whose weights are negative, to sums that hold the data's."""
    cdef Optimizer optimizer = for_update(learner.optimizer, rate, 0)
    add_phase(net, learner, worker, n_chains, &optimizer)
    learn_units(net, learner, worker, optimizer, 1)


cdef inline void add_phase(
    const Network* net,
    const Learner* learner,
    Worker* worker,
    int n_rows,
    const Optimizer* optimizer,
) noexcept nogil:
    cdef Output means = means_output(net, learner, 0)
    up(net, worker, 0, n_rows, False, &means)
    accumulate(net, learner, worker, 0, n_rows)
    learn_weights(net, learner, worker, n_rows, optimizer)
