# Contrastive divergence: plain, persistent, restarted, with fast weights or tempered.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from .gibbs cimport Network, Output, down, up
from .gradients cimport Learner, accumulate, learn_units, learn_weights, means_output
from .layers cimport Block, load
from .missing cimport Imputer, impute_missing
from .optimizers cimport Optimizer, for_update
from .team cimport Worker
from .tempered cimport Tempered
from .tempering cimport take_coldest, temper


cdef struct Schedule:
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
    const Network* net  # that the chains run on: the model, or it with fast weights
    const Tempered* tempered  # or NULL
    const Imputer* imputer  # or NULL
    # This share of the persistent chains restarts at the data in every update, and all
    # of them do once in a period, unless that is 0.
    double restart_share
    int restart_period


cdef inline void contrast(
    const Network* net,
    const Learner* learner,
    Worker* worker,
    Chain chain,
    int n_rows,
    int n_restarts,
) noexcept nogil:
    """Algorithm 1 of Ravanbakhsh et al. (2016), for the rows in the visible layer."""
    cdef Output positive = means_output(net, learner, 0)
    cdef Output negative = means_output(net, learner, n_rows)
    cdef int _step

    # A persistent chain goes on from its own hidden states, not from the data's.
    up(net, worker, 0, n_rows, not chain.persistent, &positive)
    if n_restarts:
        up(net, worker, 0, n_restarts, True, NULL)
    down(chain.net, worker, n_rows, n_rows, True, NULL)
    for _step in range(chain.n_steps - 1):
        up(chain.net, worker, n_rows, n_rows, True, NULL)
        down(chain.net, worker, n_rows, n_rows, True, NULL)
    up(chain.net, worker, n_rows, n_rows, chain.persistent, &negative)


cdef inline void contrast_tempered(
    const Network* net, const Learner* learner, Worker* worker, Chain chain, int n_rows
) noexcept nogil:
    """The same, with the model's rows from parallel tempering."""
    cdef Output both = means_output(net, learner, 0)
    temper(chain.tempered, worker, n_rows, chain.n_steps)
    take_coldest(chain.tempered, worker, n_rows, &net.visible, n_rows)
    up(net, worker, 0, 2 * n_rows, False, &both)


cdef inline int count_restarts(
    Chain chain, int n_rows, uint64_t n_updates
) noexcept nogil:
    if chain.restart_period and n_updates % chain.restart_period == 0:
        return n_rows
    return <int>(chain.restart_share * n_rows)


cdef inline void load_data(
    const Network* net,
    Worker* worker,
    Chain chain,
    const Block* block,
    Py_ssize_t first,
    int n_rows,
) noexcept nogil:
    load(&net.visible, worker, block, first, n_rows, chain.samples_data)
    if chain.imputer:
        impute_missing(chain.imputer, worker, n_rows)


cdef inline void train(
    const Network* net,
    const Learner* learner,
    Worker* worker,
    Chain chain,
    const Block* block,
    const Schedule* schedule,
) noexcept nogil:
    cdef uint64_t n_updates = schedule.n_updates
    cdef Optimizer optimizer
    cdef Py_ssize_t i, first
    cdef int n_rows, n_restarts, row
    for i in range(schedule.n_micro_batches):
        first = schedule.bounds[i]
        n_rows = schedule.bounds[i + 1] - first
        if worker.index == 0:
            for row in range(n_rows):
                learner.row_weights[row] = schedule.row_weights[first + row]
                learner.row_weights[n_rows + row] = -schedule.row_weights[first + row]
        load_data(net, worker, chain, block, first, n_rows)
        if chain.tempered:
            contrast_tempered(net, learner, worker, chain, n_rows)
        else:
            n_restarts = count_restarts(chain, n_rows, n_updates)
            contrast(net, learner, worker, chain, n_rows, n_restarts)
        accumulate(net, learner, worker, n_rows, 2 * n_rows)
        if schedule.ends_batch[i]:
            optimizer = for_update(
                learner.optimizer, schedule.learning_rates[i], n_updates
            )
            learn_weights(net, learner, worker, 2 * n_rows, &optimizer)
            learn_units(net, learner, worker, optimizer, schedule.batch_weights[i])
            n_updates += 1
        else:
            learn_weights(net, learner, worker, 2 * n_rows, NULL)
