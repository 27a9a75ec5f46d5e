# Chains that each have an inverse temperature, beta, from 0 to 1.
#
# At 0 the units are independent, with the inputs `base`; at 1 they are the model's.
# In between, the log-probability of the visible layer is interpolated if the chains
# move by flips, and that of both layers if they move by block Gibbs steps.

from libc.stdint cimport int32_t
from libc.string cimport memset

from ..headers cimport ONE, PANEL, ZERO, barrier, dot_row, sum_row
from ..team cimport Worker, share_start, share_stop
from ..units.layers cimport Layer, add_free_terms
from ..units.randomness cimport Stream
from .flips cimport flip_rows
from .gibbs cimport RBM, down, inputs_of, sample_row


cdef struct Replicas:
    RBM rbm  # with states of its own, and `betas` and `base` in both layers
    bint flips
    float* betas
    double* log_weights  # of annealing
    # For parallel tempering, a chain has a row for each rung of a ladder of betas.
    int n_rungs
    int32_t* holders  # the row that is on each rung of each chain, the coldest first


cdef inline void move(
    const Replicas* chains, Worker* worker, int n_rows
) noexcept nogil:
    """Take an exact step from every row, at its beta, after `find_inputs`."""
    cdef const RBM* rbm = &chains.rbm
    cdef Py_ssize_t row, panel
    cdef float means[PANEL]
    if chains.flips:
        flip_rows(rbm, worker, n_rows, NULL)
    else:
        for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
            for panel in range(rbm.hidden.n_panels):
                sample_row(
                    &rbm.hidden, Stream(worker, row, panel),
                    inputs_of(rbm, row) + panel * PANEL, 0, means,
                )
    worker.draw += 1
    barrier()
    if not chains.flips:
        down(rbm, worker, 0, n_rows, True, NULL)


cdef inline double log_mass_change(
    const Replicas* chains, const Worker* worker, Py_ssize_t row, float old, float new
) noexcept nogil:
    """How a row's unnormalised log-probability would change with its beta."""
    cdef double step = <double>new - old
    cdef double own = step * visible_slope(&chains.rbm.visible, row)
    cdef const Layer* hidden = &chains.rbm.hidden
    cdef const float* inputs = inputs_of(&chains.rbm, row)
    if chains.flips:
        return own + step * hidden_change(hidden, inputs, ZERO, ONE, worker.scratch)
    return own + hidden_change(hidden, inputs, old, new, worker.scratch)


cdef inline double visible_slope(const Layer* layer, Py_ssize_t row) noexcept nogil:
    cdef const float* states = layer.states + row * layer.stride
    cdef double slope = 0
    cdef Py_ssize_t panel, at
    for panel in range(layer.n_panels):
        at = panel * PANEL
        slope += dot_row(states + at, layer.bias + at)
        slope -= dot_row(states + at, layer.base + at)
    return slope


cdef inline double hidden_change(
    const Layer* layer, const float* inputs, float old, float new, float* shift
) noexcept nogil:
    """The change in the sum of F as the inputs move on their way from the base."""
    cdef float before[PANEL]
    cdef float after[PANEL]
    cdef Py_ssize_t j
    for j in range(layer.width):
        shift[j] = inputs[j] - layer.base[j]
    memset(before, 0, sizeof(before))
    memset(after, 0, sizeof(after))
    add_free_terms(layer, layer.base, old, shift, before)
    add_free_terms(layer, layer.base, new, shift, after)
    for j in range(PANEL):
        after[j] -= before[j]
    return sum_row(after)
