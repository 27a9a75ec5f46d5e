# Drawing the level or bin of one finite variable, given the rest of its row.
#
# A variable is a `Group`. A categorical one has no bins, and a binary unit counts as
# one ramp with two bins.
#
# With the hidden layer summed out, a state's log odds are its bias plus the sum of F
# over the hidden inputs. An ordinal unit has many bins on each ramp, and along a ramp
# that sum is smooth. So it is worked out at the ends and in the middle of the ramp, and
# a parabola gives it for the bins in between, to about a thousandth.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from ..headers cimport HALF, ONE, PANEL, ZERO, at_least, in_floats, out_floats, sum_row
from ..team cimport Worker
from ..units.activations cimport TANH
from ..units.groups cimport cumulate_exponentials, pick
from ..units.layers cimport Group, Layer, add_free_terms, find_free_terms
from ..units.ordinal cimport MAX_BINS, ramp_at
from .gibbs cimport RBM, inputs_of, tile_at


cdef enum:
    NEGLIGIBLE = 7  # A bin this many nats below the likeliest needs no parabola.


cdef inline int count_states(Group variable) noexcept nogil:
    return variable.n_bins or variable.stop - variable.start


cdef inline const float* draw_variable(
    const RBM* rbm, const Worker* worker, Group variable, Py_ssize_t row, float uniform
) noexcept nogil:
    """Switch a variable off, weigh each of its states, and switch one of them on.

    The row's hidden inputs are kept up to date. It returns the running sums of the
    states' odds, which lie in the worker's scratch.
    """
    cdef const Layer* layer = &rbm.visible
    cdef Py_ssize_t k, size = count_states(variable)
    cdef float* states = layer.states + row * layer.stride
    cdef float* inputs = inputs_of(rbm, row)
    cdef float* odds = worker.scratch + 2 * rbm.hidden.width
    cdef float* running = odds + size
    cdef float base
    add_inputs_of(rbm, variable, states, -ONE, inputs)
    weigh_states(rbm, variable, inputs, worker.scratch, odds)
    if layer.betas:
        for k in range(size):
            base = base_log_odds(layer, variable, k)
            odds[k] = base + layer.betas[row] * (odds[k] - base)
    for k in range(variable.n_bins):
        odds[k] += layer.bin_log_shares[variable.first_bin + k]
    cumulate_exponentials(odds, size, running)
    set_state(layer, variable, pick(running, size, uniform), states)
    add_inputs_of(rbm, variable, states, ONE, inputs)
    return running


cdef inline float base_log_odds(
    const Layer* layer, Group variable, Py_ssize_t state
) noexcept nogil:
    """Return a state's log odds in a tempered layer at beta = 0."""
    cdef const float* base = layer.base + variable.start
    cdef float total = ZERO
    cdef Py_ssize_t i
    if not variable.n_bins:
        return base[state]
    for i in range(variable.stop - variable.start):
        total += ramp_at(layer.bin_positions[variable.first_bin + state], i) * base[i]
    return total


cdef inline void weigh_states(
    const RBM* rbm, Group variable, const float* rest, float* scratch, float* odds
) noexcept nogil:
    """Write the log odds given the other variables, without the base measure."""
    cdef float zero[PANEL]
    cdef Py_ssize_t k
    find_free_terms(&rbm.hidden, rest, zero)
    if variable.n_bins:
        weigh_bins(rbm, variable, rest, zero, scratch, odds)
        return
    for k in range(count_states(variable)):
        copy_weights(rbm, variable.start + k, scratch)
        odds[k] = rbm.visible.bias[variable.start + k]
        odds[k] += rise(&rbm.hidden, rest, ONE, scratch, zero)


cdef inline void weigh_bins(
    const RBM* rbm,
    Group variable,
    const float* rest,
    const float* zero,
    float* scratch,
    float* odds,
) noexcept nogil:
    cdef Py_ssize_t width = rbm.hidden.width
    cdef Py_ssize_t k, m, first, n_ramps = variable.stop - variable.start
    cdef const float* bias = rbm.visible.bias + variable.start
    cdef const float* positions = rbm.visible.bin_positions + variable.first_bin
    cdef const float* log_shares = rbm.visible.bin_log_shares + variable.first_bin
    cdef float* weights = scratch
    cdef float* inputs = scratch + width
    cdef float rises[MAX_BINS + 1]
    cdef float knots[MAX_BINS + 1]
    cdef float t, sag, highest, best = -INFINITY, biases = ZERO

    memcpy(inputs, rest, width * sizeof(float))
    rises[0] = knots[0] = ZERO
    for m in range(n_ramps):
        copy_weights(rbm, variable.start + m, weights)
        rises[m + 1] = rise(&rbm.hidden, inputs, ONE, weights, zero)
        add_scaled(weights, ONE, width, inputs)
        biases += bias[m]
        knots[m + 1] = rises[m + 1] + biases
    for k in range(variable.n_bins):
        m = min(<Py_ssize_t>positions[k], n_ramps - 1)
        odds[k] = knots[m] + (positions[k] - m) * (knots[m + 1] - knots[m])
        if positions[k] == <int>positions[k]:  # A bin on a knot has its exact odds.
            best = at_least(odds[k] + log_shares[k], best)
    if variable.n_bins == n_ramps + 1:
        return

    # F is convex, so the straight line between two knots is an upper bound.
    memcpy(inputs, rest, width * sizeof(float))
    k = 0
    for m in range(n_ramps):
        first, highest = k, -INFINITY
        while k < variable.n_bins and positions[k] < m + 1:
            highest = at_least(odds[k] + log_shares[k], highest)
            k += 1
        copy_weights(rbm, variable.start + m, weights)
        if k > first and positions[k - 1] > m and highest > best - NEGLIGIBLE:
            sag = HALF * (rises[m] + rises[m + 1])
            sag -= rise(&rbm.hidden, inputs, HALF, weights, zero)
            for first in range(first, k):
                t = positions[first] - m
                odds[first] -= 4 * sag * t * (ONE - t)
        add_scaled(weights, ONE, width, inputs)


cdef inline float rise(
    const Layer* hidden, const float* inputs, float scale, const float* weights,
    in_floats zero,
) noexcept nogil:
    """The sum of F at `inputs + scale * weights`, less that of `zero`."""
    cdef float sums[PANEL]
    negate(zero, sums)
    add_free_terms(hidden, inputs, scale, weights, sums)
    return sum_row(sums)


cdef inline float lowest_value(const Layer* layer, Group variable) noexcept nogil:
    return -HALF if layer.kinds[variable.start] == TANH else ZERO


cdef inline void set_state(
    const Layer* layer, Group variable, Py_ssize_t state, float* states
) noexcept nogil:
    cdef float lowest = lowest_value(layer, variable)
    cdef Py_ssize_t i
    for i in range(variable.stop - variable.start):
        if variable.n_bins:
            states[variable.start + i] = lowest + ramp_at(
                layer.bin_positions[variable.first_bin + state], i
            )
        else:
            states[variable.start + i] = i == state


cdef inline void add_inputs_of(
    const RBM* rbm, Group variable, const float* states, float sign, float* inputs
) noexcept nogil:
    """Add what a variable's state gives to the hidden inputs, or take it away."""
    cdef float lowest = lowest_value(&rbm.visible, variable)
    cdef Py_ssize_t i, panel
    for i in range(variable.start, variable.stop):
        for panel in range(rbm.hidden.n_panels if states[i] != lowest else 0):
            add_scaled(
                rbm.weights + tile_at(rbm, panel, 0) + i * PANEL,
                sign * (states[i] - lowest), PANEL, inputs + panel * PANEL,
            )


cdef inline void copy_weights(
    const RBM* rbm, Py_ssize_t unit, float* out
) noexcept nogil:
    """Gather a visible unit's weights, whose pieces would evict each other."""
    cdef Py_ssize_t panel
    for panel in range(rbm.hidden.n_panels):
        memcpy(
            out + panel * PANEL,
            rbm.weights + tile_at(rbm, panel, 0) + unit * PANEL,
            PANEL * sizeof(float),
        )


cdef inline void negate(in_floats values, out_floats out) noexcept nogil:
    cdef int j
    for j in range(PANEL):
        out[j] = -values[j]


cdef inline void add_scaled(
    in_floats values, float scale, Py_ssize_t n, out_floats out
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] += scale * values[j]
