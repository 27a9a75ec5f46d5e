# Gibbs sampling of finite visible units one at a time, with the hidden ones summed out.
#
# Flipping unit i adds its weights to the hidden inputs, or takes them away, so its odds
# need one pass over F. That is exact for every hidden unit.

from libc.stdint cimport uint32_t

from ..headers cimport HALF, ONE, PANEL, ZERO, fast_exp, sum_row
from ..team cimport Run, Worker, next_run, own_rows
from ..units.activations cimport GROUP, TANH
from ..units.layers cimport (
    Group, Layer, add_free_terms, find_free_terms, index_row, is_clamped, units_in,
)
from ..units.randomness cimport Stream, draw_bits, to_uniform
from .gibbs cimport RBM, inputs_of
from .levels cimport add_scaled, copy_weights, draw_variable, negate


cdef enum:
    BAND = 8  # rows that use a unit's weights while they are in the first cache


cdef inline void flip_rows(
    const RBM* rbm, const Worker* worker, int n_rows, float* log_odds
) noexcept nogil:
    """Draw each visible unit of this thread's rows in turn, after `find_inputs`.

    If `log_odds` is not NULL, it writes them there and draws no binary unit.
    """
    cdef Run run = own_rows(worker, n_rows)
    while next_run(&run, BAND):
        flip_band(rbm, worker, run.first, run.size, log_odds)


cdef inline void flip_band(
    const RBM* rbm, const Worker* worker, Py_ssize_t first, int n_rows, float* log_odds
) noexcept nogil:
    cdef const Layer* visible = &rbm.visible
    cdef float* weights = worker.scratch
    cdef float terms[BAND][PANEL]
    cdef float changes[PANEL]
    cdef uint32_t bits[BAND][PANEL]
    cdef float* inputs
    cdef float* state
    cdef float sign, odds, beta, chance
    cdef Py_ssize_t panel, i, row
    cdef const Group* group = visible.groups
    cdef int r, j

    for r in range(n_rows):
        find_free_terms(&rbm.hidden, inputs_of(rbm, first + r), terms[r])
    for panel in range(visible.n_panels):
        for r in range(n_rows):
            draw_bits(Stream(worker, first + r, panel), 0, bits[r])
        for j in range(units_in(visible, panel)):
            i = panel * PANEL + j
            if visible.kinds[i] == GROUP:
                if i < group.stop - 1:  # A group is drawn once, at its last column.
                    continue
                for r in range(n_rows):
                    row = first + r
                    if is_clamped(visible, row, group.start):
                        continue
                    draw_variable(rbm, worker, group[0], row, to_uniform(bits[r][j]))
                    find_free_terms(&rbm.hidden, inputs_of(rbm, row), terms[r])
                group += 1
                continue
            copy_weights(rbm, i, weights)
            for r in range(n_rows):
                row = first + r
                if is_clamped(visible, row, i):
                    continue
                inputs = inputs_of(rbm, row)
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
                    add_scaled(weights, sign, rbm.hidden.width, inputs)
                    add_scaled(changes, ONE, PANEL, terms[r])
    for row in range(first, first + n_rows):
        index_row(visible, row)
