# The missing cells of a finite visible layer, given the other cells of their rows.
#
# Each missing variable is drawn in turn from its exact conditional, with the hidden
# layer summed out. A row with one missing variable needs a single step.

from ..team cimport Worker, share_start, share_stop
from ..units.groups cimport add_mean_levels
from ..units.layers cimport Group, Layer, is_clamped, keyed
from ..units.ordinal cimport add_mean_ramps
from ..units.randomness cimport Stream, threefry, to_uniform
from .gibbs cimport RBM, find_inputs
from .levels cimport count_states, draw_variable, lowest_value


cdef enum:
    STEPS_PER_CELL = 6  # Each further missing cell adds this many to a row's average.


cdef struct Conditional:
    int n_variables
    const Group* variables
    int burn_in
    int n_steps  # The means of these steps, after the burn-in, go to the layer's sums.


cdef inline void complete_rows(
    const RBM* rbm, Worker* worker, Conditional conditional, int n_rows
) noexcept nogil:
    """Run the chains of a visible layer that is clamped at the known cells."""
    cdef Py_ssize_t row
    find_inputs(rbm, worker, n_rows)
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        complete_row(rbm, worker, conditional, row)


cdef inline void complete_row(
    const RBM* rbm, const Worker* worker, Conditional conditional, Py_ssize_t row
) noexcept nogil:
    cdef const Layer* layer = &rbm.visible
    cdef Worker own = worker[0]  # Each row counts its draws from the same start.
    cdef Stream stream = keyed(layer, Stream(&own, row, 0))
    cdef int g, step, burn_in, n_steps, n_missing = 0
    cdef float weight, uniform
    cdef const float* running
    cdef Group variable
    for g in range(conditional.n_variables):
        n_missing += not is_clamped(layer, row, conditional.variables[g].start)
    # A mean is unsure only because the other missing cells are drawn.
    burn_in = conditional.burn_in if n_missing > 1 else 0
    n_steps = min(conditional.n_steps, 1 + STEPS_PER_CELL * max(n_missing - 1, 0))
    weight = <float>conditional.n_steps / n_steps
    for step in range(-burn_in, n_steps):
        for g in range(conditional.n_variables):
            variable = conditional.variables[g]
            if is_clamped(layer, row, variable.start):
                continue
            uniform = to_uniform(threefry(stream, variable.start, 3).a)
            running = draw_variable(rbm, worker, variable, row, uniform)
            if step >= 0:
                add_mean(layer, variable, row, running, weight)
        own.draw += 1


cdef inline void add_mean(
    const Layer* layer,
    Group variable,
    Py_ssize_t row,
    const float* running,
    float weight,
) noexcept nogil:
    """Add a variable's mean, from the running sums of its odds, to the layer's sums."""
    cdef float* sums = layer.sums + row * layer.stride + variable.start
    if variable.n_bins:
        sums[0] += weight * lowest_value(layer, variable)
        add_mean_ramps(
            layer.bin_positions + variable.first_bin, running, 1, variable.n_bins,
            weight, sums,
        )
    else:
        add_mean_levels(running, count_states(variable), weight, sums)
