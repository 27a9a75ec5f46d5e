# Gibbs sampling of finite visible units one at a time, with the hidden ones summed out.
#
# Flipping unit i adds its weights to the hidden inputs, or takes them away, so its odds
# need one pass over F. That is exact for every hidden unit.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from ..headers cimport HALF, ONE, PANEL, ZERO, fast_exp, in_floats, out_floats, sum_row
from ..team cimport Worker
from ..units.activations cimport GROUP, TANH
from ..units.groups cimport cumulate_exponentials, pick, ramp_at
from ..units.layers cimport (
    Group, Layer, add_free_terms, index_row, is_clamped, units_in,
)
from ..units.randomness cimport Stream, draw_bits, to_uniform
from .gibbs cimport RBM, tile_at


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
            draw_bits(Stream(worker.seed, worker.draw, first + r, panel), 0, bits[r])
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
    cdef Py_ssize_t i, k, size = group.n_bins or group.stop - group.start
    cdef float* weights = worker.scratch
    cdef float* shift = weights + width
    cdef float* odds = shift + width
    cdef float* states = visible.states + row * visible.stride
    cdef float changes[PANEL]
    cdef float bias, base
    if is_clamped(visible, row, group.start):
        return
    add_weights_of(rbm, group, states, -ONE, weights, inputs)
    for k in range(size):
        set_level(visible, group, k, states)
        memset(shift, 0, width * sizeof(float))
        add_weights_of(rbm, group, states, ONE, weights, shift)
        negate(terms, changes)
        add_free_terms(&rbm.hidden, inputs, ONE, shift, changes)
        bias = base = ZERO
        for i in range(group.start, group.stop):
            bias += states[i] * visible.bias[i]
            base += states[i] * visible.base[i]
        odds[k] = base + visible.betas[row] * (bias + sum_row(changes) - base)
        if group.n_bins:
            odds[k] += visible.bin_log_shares[group.first_bin + k]
    cumulate_exponentials(odds, size, odds + size)
    set_level(visible, group, pick(odds + size, size, uniform), states)
    add_weights_of(rbm, group, states, ONE, weights, inputs)
    memset(terms, 0, PANEL * sizeof(float))
    add_free_terms(&rbm.hidden, inputs, ZERO, inputs, terms)


cdef inline void set_level(
    const Layer* layer, Group group, Py_ssize_t level, float* states
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(group.stop - group.start):
        if group.n_bins:
            states[group.start + i] = ramp_at(
                layer.bin_positions[group.first_bin + level], i
            )
        else:
            states[group.start + i] = i == level


cdef inline void add_weights_of(
    const RBM* rbm,
    Group group,
    const float* states,
    float sign,
    float* scratch,
    float* inputs,
) noexcept nogil:
    """Add what a group's states give to the hidden inputs, or take it away."""
    cdef Py_ssize_t i, width = <Py_ssize_t>rbm.hidden.n_panels * PANEL
    for i in range(group.start, group.stop):
        if states[i] != ZERO:
            copy_weights(rbm, i, scratch)
            add_scaled(scratch, sign * states[i], width, inputs)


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
