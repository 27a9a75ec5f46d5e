# The missing cells of a finite visible layer, given the other cells of their rows.
#
# Each missing variable is drawn in turn from its exact conditional, with the hidden
# layer summed out. A row with one missing variable needs a single step.

from ..headers cimport ONE, PANEL, ZERO
from ..team cimport Worker, share_start, share_stop
from ..units.groups cimport add_mean_levels, cumulate_exponentials, pick
from ..units.layers cimport Group, Layer, is_clamped, keyed
from ..units.ordinal cimport add_mean_ramps
from ..units.randomness cimport Stream, threefry, to_uniform
from .gibbs cimport RBM, Output, up
from .levels cimport (
    Variable, add_inputs_of, as_variable, lowest_value, set_state, weigh_states,
)


cdef enum:
    STEPS_PER_CELL = 6


cdef struct Conditional:
    const RBM* rbm  # Its visible layer is clamped at the known cells.
    int n_variables
    const Group* variables
    const float* positions
    const float* log_shares
    float* hidden_inputs
    int burn_in
    int n_steps  # The means of these steps, after the burn-in, go to the layer's sums.


cdef inline void complete_rows(
    const Conditional* conditional, Worker* worker, int n_rows
) noexcept nogil:
    cdef Py_ssize_t row, width = conditional.rbm.hidden.n_panels * PANEL
    cdef Output inputs = Output(
        conditional.hidden_inputs, width, PANEL, NULL, True, NULL
    )
    up(conditional.rbm, worker, 0, n_rows, False, &inputs)
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        complete_row(conditional, worker, row)


cdef inline void complete_row(
    const Conditional* conditional, const Worker* worker, Py_ssize_t row
) noexcept nogil:
    cdef const Layer* layer = &conditional.rbm.visible
    cdef Worker own = worker[0]  # Each row counts its draws from the same start.
    cdef Stream stream = keyed(layer, Stream(&own, row, 0))
    cdef int g, step, burn_in, n_steps, n_missing = 0
    cdef float weight
    for g in range(conditional.n_variables):
        n_missing += not is_clamped(layer, row, conditional.variables[g].start)
    # A mean is unsure only because the other missing cells are drawn.
    burn_in = conditional.burn_in if n_missing > 1 else 0
    n_steps = min(conditional.n_steps, 1 + STEPS_PER_CELL * max(n_missing - 1, 0))
    weight = <float>conditional.n_steps / n_steps
    for step in range(-burn_in, n_steps):
        for g in range(conditional.n_variables):
            if not is_clamped(layer, row, conditional.variables[g].start):
                draw_variable(
                    conditional, worker, conditional.variables[g], row, stream,
                    weight if step >= 0 else ZERO,
                )
        own.draw += 1


cdef inline void draw_variable(
    const Conditional* conditional,
    const Worker* worker,
    Group group,
    Py_ssize_t row,
    Stream stream,
    float weight,
) noexcept nogil:
    """Draw a variable, and add its mean times `weight` to the layer's sums."""
    cdef const RBM* rbm = conditional.rbm
    cdef Variable variable = as_variable(
        group, conditional.positions, conditional.log_shares
    )
    cdef Py_ssize_t k, size = variable.n_states, width = rbm.hidden.n_panels * PANEL
    cdef float* states = rbm.visible.states + row * rbm.visible.stride
    cdef float* inputs = conditional.hidden_inputs + row * width
    cdef float* odds = worker.scratch + 2 * width
    cdef float* running = odds + size
    cdef float* sums = rbm.visible.sums + row * rbm.visible.stride + group.start
    add_inputs_of(rbm, variable, states, -ONE, inputs)
    weigh_states(rbm, variable, inputs, worker.scratch, odds)
    for k in range(size if group.n_bins else 0):
        odds[k] += variable.log_shares[k]
    cumulate_exponentials(odds, size, running)
    k = pick(running, size, to_uniform(threefry(stream, group.start, 3).a))
    set_state(&rbm.visible, variable, k, states)
    add_inputs_of(rbm, variable, states, ONE, inputs)
    if not weight:
        return
    if group.n_bins:
        sums[0] += weight * lowest_value(&rbm.visible, variable)
        add_mean_ramps(variable.positions, running, 1, size, weight, sums)
    else:
        add_mean_levels(running, size, weight, sums)
