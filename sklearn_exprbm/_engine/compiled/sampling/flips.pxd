# Gibbs sampling of finite visible units one at a time, with the hidden ones summed out.
#
# Flipping unit i adds its weights to the hidden inputs, or takes them away, so its odds
# need one pass over F. That is exact for every hidden unit.

from libc.stdint cimport uint32_t
from libc.string cimport memset

from ..headers cimport HALF, ONE, PANEL, ZERO, fast_exp, sum_row
from ..team cimport Worker
from ..units.activations cimport GROUP, TANH
from ..units.groups cimport cumulate_exponentials, pick
from ..units.layers cimport (
    Group, Layer, add_free_terms, index_row, is_clamped, units_in,
)
from ..units.ordinal cimport ramp_at
from ..units.randomness cimport Stream, draw_bits, to_uniform
from .gibbs cimport RBM
from .levels cimport (
    Variable, add_inputs_of, add_scaled, as_variable, copy_weights, negate, set_state,
    weigh_states,
)


cdef enum:
    BAND = 8  # rows that use a unit's weights while they are in the first cache


cdef inline void flip_rows(
    const RBM* rbm,
    const Worker* worker,
    float* hidden_inputs,
    Py_ssize_t first,
    Py_ssize_t stop,
    float* log_odds,
) noexcept nogil:
    """Draw each visible unit in turn, or only write its `log_odds`, unless NULL."""
    while first < stop:
        flip_band(rbm, worker, hidden_inputs, first, min(BAND, stop - first), log_odds)
        first += BAND


cdef inline void flip_band(
    const RBM* rbm,
    const Worker* worker,
    float* hidden_inputs,
    Py_ssize_t first,
    int n_rows,
    float* log_odds,
) noexcept nogil:
    cdef const Layer* visible = &rbm.visible
    cdef Py_ssize_t width = <Py_ssize_t>rbm.hidden.n_panels * PANEL
    cdef float* weights = worker.scratch
    # F is kept as PANEL partial sums, so that rounding does not lose a small change.
    cdef float terms[BAND][PANEL]
    cdef float changes[PANEL]
    cdef uint32_t bits[BAND][PANEL]
    cdef float* inputs
    cdef float* state
    cdef float sign, odds, beta, chance
    cdef Py_ssize_t panel, i, row
    cdef const Group* group = visible.groups
    cdef int r, j

    memset(terms, 0, sizeof(terms))
    for r in range(n_rows):
        inputs = hidden_inputs + (first + r) * width
        add_free_terms(&rbm.hidden, inputs, ZERO, inputs, terms[r])
    for panel in range(visible.n_panels):
        for r in range(n_rows):
            draw_bits(Stream(worker, first + r, panel), 0, bits[r])
        for j in range(units_in(visible, panel)):
            i = panel * PANEL + j
            if visible.kinds[i] == GROUP:
                if i == group.stop - 1:
                    for r in range(n_rows):
                        draw_level(
                            rbm, worker, group[0], first + r, to_uniform(bits[r][j]),
                            hidden_inputs + (first + r) * width, terms[r],
                        )
                    group += 1
                continue
            copy_weights(rbm, i, weights)
            for r in range(n_rows):
                row = first + r
                if is_clamped(visible, row, i):
                    continue
                inputs = hidden_inputs + row * width
                state = visible.states + row * visible.stride + i
                sign = -ONE if state[0] > (ZERO if visible.kinds[i] == TANH else HALF) \
                    else ONE
                negate(terms[r], changes)
                add_free_terms(&rbm.hidden, inputs, sign, weights, changes)
                odds = visible.bias[i] + sign * sum_row(changes)
                if log_odds:
                    log_odds[row * visible.size + i] = odds
                    continue
                beta = visible.betas[row]
                odds = visible.base[i] + beta * (odds - visible.base[i])
                chance = ONE / (ONE + fast_exp(-sign * odds))
                if to_uniform(bits[r][j]) < chance:
                    state[0] += sign
                    add_scaled(weights, sign, width, inputs)
                    add_scaled(changes, ONE, PANEL, terms[r])
    for row in range(first, first + n_rows):
        index_row(visible, row)


cdef inline void draw_level(
    const RBM* rbm,
    const Worker* worker,
    Group group,
    Py_ssize_t row,
    float uniform,
    float* inputs,
    float* terms,
) noexcept nogil:
    """Draw a categorical or ordinal unit: switch it off, and weigh each value."""
    cdef const Layer* visible = &rbm.visible
    cdef Py_ssize_t width = <Py_ssize_t>rbm.hidden.n_panels * PANEL
    cdef Variable variable = as_variable(
        group, visible.bin_positions, visible.bin_log_shares
    )
    cdef Py_ssize_t i, k, size = variable.n_states
    cdef float* odds = worker.scratch + 2 * width
    cdef float* states = visible.states + row * visible.stride
    cdef float base
    if is_clamped(visible, row, group.start):
        return
    add_inputs_of(rbm, variable, states, -ONE, inputs)
    weigh_states(rbm, variable, inputs, worker.scratch, odds)
    for k in range(size):
        base = ZERO if group.n_bins else visible.base[group.start + k]
        for i in range(group.stop - group.start if group.n_bins else 0):
            base += ramp_at(variable.positions[k], i) * visible.base[group.start + i]
        odds[k] = base + visible.betas[row] * (odds[k] - base)
        odds[k] += variable.log_shares[k] if group.n_bins else ZERO
    cumulate_exponentials(odds, size, odds + size)
    set_state(visible, variable, pick(odds + size, size, uniform), states)
    add_inputs_of(rbm, variable, states, ONE, inputs)
    memset(terms, 0, PANEL * sizeof(float))
    add_free_terms(&rbm.hidden, inputs, ZERO, inputs, terms)
