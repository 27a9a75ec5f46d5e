# Rates-FPCD (Breuleux et al. 2011): the data's statistics, and updates towards them.

from ..sampling.gibbs cimport RBM, Output, up
from ..team cimport Run, Worker, next_run
from ..units.layers cimport Block, load
from .gradients cimport Training, learn, means_output
from .optimizers cimport Optimizer


cdef inline void gather_statistics(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    const Block* block,
    const float* row_weights,
    bint samples_data,
) noexcept nogil:
    """Add rows of the data to the training's sums."""
    cdef Run run = Run(0, 0, block.n_rows)
    cdef int row
    while next_run(&run, rbm.hidden.capacity):
        if worker.index == 0:
            for row in range(run.size):
                training.row_weights[row] = row_weights[run.first + row]
        load(&rbm.visible, worker, block, run.first, run.size, samples_data)
        add_phase(rbm, training, worker, run.size, NULL)


cdef inline void add_phase(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    int n_rows,
    const Optimizer* optimizer,
) noexcept nogil:
    """Add the visible states to the sums, and update if there is an `optimizer`."""
    cdef Output means = means_output(rbm, training, 0)
    up(rbm, worker, 0, n_rows, False, &means)
    learn(rbm, training, worker, 0, n_rows, optimizer, 1)
