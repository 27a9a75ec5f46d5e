# Contrastive divergence: plain, persistent, restarted, with fast weights or tempered.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..sampling.gibbs cimport RBM, Output, down, up
from ..sampling.replicas cimport Replicas
from ..sampling.tempering cimport take_coldest, temper
from ..team cimport Worker
from ..units.layers cimport Block, load
from .gradients cimport Training, learn, means_output
from .optimizers cimport Optimizer, for_update


cdef struct Batches:
    # A micro-batch is a whole batch, or a piece of one that has too many rows.
    Py_ssize_t n_micro_batches
    const int64_t* bounds
    const uint8_t* ends_batch
    const double* learning_rates
    const double* batch_weights
    const float* row_weights
    uint64_t n_updates  # made before these


cdef struct Chain:
    int n_steps
    bint persistent
    bint samples_data
    const RBM* rbm  # that the chains run on: the model, or it with fast weights
    const Replicas* replicas  # or NULL
    # This share of the persistent chains restarts at the data in every update, and all
    # of them do once in a period, unless that is 0.
    double restart_share
    int restart_period


cdef inline void contrast(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    Chain chain,
    int n_rows,
    int n_restarts,
) noexcept nogil:
    """Algorithm 1 of Ravanbakhsh et al. (2016), for the rows in the visible layer."""
    cdef Output positive = means_output(rbm, training, 0)
    cdef Output negative = means_output(rbm, training, n_rows)
    cdef int _step

    # A persistent chain goes on from its own hidden states, not from the data's.
    up(rbm, worker, 0, n_rows, not chain.persistent, &positive)
    if n_restarts:
        up(rbm, worker, 0, n_restarts, True, NULL)
    down(chain.rbm, worker, n_rows, n_rows, True, NULL)
    for _step in range(chain.n_steps - 1):
        up(chain.rbm, worker, n_rows, n_rows, True, NULL)
        down(chain.rbm, worker, n_rows, n_rows, True, NULL)
    up(chain.rbm, worker, n_rows, n_rows, chain.persistent, &negative)


cdef inline void contrast_tempered(
    const RBM* rbm, const Training* training, Worker* worker, Chain chain, int n_rows
) noexcept nogil:
    """The same, with the model's rows from parallel tempering."""
    cdef Output both = means_output(rbm, training, 0)
    temper(chain.replicas, worker, n_rows, chain.n_steps)
    take_coldest(chain.replicas, worker, n_rows, &rbm.visible, n_rows)
    up(rbm, worker, 0, 2 * n_rows, False, &both)


cdef inline int count_restarts(
    Chain chain, int n_rows, uint64_t n_updates
) noexcept nogil:
    if chain.restart_period and n_updates % chain.restart_period == 0:
        return n_rows
    return <int>(chain.restart_share * n_rows)


cdef inline void train(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    Chain chain,
    const Block* block,
    const Batches* batches,
) noexcept nogil:
    cdef uint64_t n_updates = batches.n_updates
    cdef Optimizer optimizer
    cdef Py_ssize_t i, first
    cdef int n_rows, n_restarts, row
    for i in range(batches.n_micro_batches):
        first = batches.bounds[i]
        n_rows = batches.bounds[i + 1] - first
        if worker.index == 0:
            for row in range(n_rows):
                training.row_weights[row] = batches.row_weights[first + row]
                training.row_weights[n_rows + row] = -batches.row_weights[first + row]
        load(&rbm.visible, worker, block, first, n_rows, chain.samples_data)
        if chain.replicas:
            contrast_tempered(rbm, training, worker, chain, n_rows)
        else:
            # Persistent chains take a step in each micro-batch, and not only in each
            # update, because every micro-batch needs model rows of its own.
            n_restarts = count_restarts(chain, n_rows, n_updates)
            contrast(rbm, training, worker, chain, n_rows, n_restarts)
        optimizer = for_update(training.optimizer, batches.learning_rates[i], n_updates)
        learn(
            rbm, training, worker, n_rows, 2 * n_rows,
            &optimizer if batches.ends_batch[i] else NULL, batches.batch_weights[i],
        )
        n_updates += batches.ends_batch[i]
