# The part of the reconstruction error that depends on the inputs x: F(x) - x v.
#
# The loss curve needs it after every epoch. On a small table, `Layer.input_terms`
# would take longer in NumPy than the epoch itself.

from libc.string cimport memcpy, memset

from ..headers cimport PANEL, ZERO, clip, fast_log, in_floats, out_floats
from ..team cimport Run, Worker, next_run, own_rows
from .groups cimport cumulate_exponentials
from .layers cimport Group, Layer, add_mixed_terms, pad_row, units_in
from .ordinal cimport ORDINAL_ROWS, Odds, find_odds, total_odds


cdef inline void find_input_terms(
    const Layer* layer,
    const Worker* worker,
    const float* targets,
    const float* low,
    const float* high,
    Py_ssize_t n_rows,
    float* inputs,
    float* out,
) noexcept nogil:
    """Write the term of each cell in this thread's rows, which have no padding.

    The inputs are first clipped to `low` and `high`, as in `Model.clip_inputs`.
    """
    cdef Run run = own_rows(worker, n_rows)
    cdef Py_ssize_t row, at
    while next_run(&run, ORDINAL_ROWS):
        at = run.first * layer.size
        for row in range(run.size):
            clip_row(low, high, layer.size, inputs + at + row * layer.size)
        write_terms(layer, inputs + at, targets + at, run.size, out + at)


cdef inline void clip_row(
    in_floats low, in_floats high, int size, out_floats inputs
) noexcept nogil:
    cdef int i
    for i in range(size):
        inputs[i] = clip(inputs[i], low[i], high[i])


cdef inline void write_terms(
    const Layer* layer, in_floats inputs, in_floats values, int n_rows, out_floats out
) noexcept nogil:
    cdef Py_ssize_t row, at, g
    for row in range(n_rows):
        at = row * layer.size
        write_antiderivatives(layer, inputs + at, out + at)
    for g in range(layer.n_groups):
        if layer.groups[g].n_bins:
            share_among_ramps(layer, layer.groups[g], inputs, n_rows, out)
        else:
            share_among_draws(layer, layer.groups[g], inputs, values, n_rows, out)
    for at in range(<Py_ssize_t>n_rows * layer.size):
        out[at] -= inputs[at] * values[at]


cdef inline void write_antiderivatives(
    const Layer* layer, in_floats inputs, out_floats out
) noexcept nogil:
    """Write F for the units of one row that are in no group."""
    cdef float x[PANEL]
    cdef float terms[PANEL]
    cdef Py_ssize_t panel
    for panel in range(layer.n_panels):
        pad_row(inputs + panel * PANEL, units_in(layer, panel), x)
        memset(terms, 0, sizeof(terms))
        add_mixed_terms(layer, panel, x, ZERO, x, terms)
        memcpy(out + panel * PANEL, terms, units_in(layer, panel) * sizeof(float))


cdef inline void share_among_ramps(
    const Layer* layer, Group group, in_floats inputs, int n_rows, out_floats out
) noexcept nogil:
    """Give each ramp an equal part of an ordinal unit's F."""
    cdef Odds odds
    cdef Py_ssize_t row, i
    cdef float log_total
    find_odds(layer, group, inputs, layer.size, n_rows, &odds)
    for row in range(n_rows):
        log_total = odds.largest_log[row] + fast_log(total_odds(&odds, group, row))
        for i in range(group.start, group.stop):
            out[row * layer.size + i] = log_total / (group.stop - group.start)


cdef inline void share_among_draws(
    const Layer* layer,
    Group group,
    in_floats inputs,
    in_floats counts,
    int n_rows,
    float* out,
) noexcept nogil:
    """Give each draw from a softmax the logarithm of the sum of its odds."""
    cdef Py_ssize_t row, at, i, size = group.stop - group.start
    cdef float log_total
    for row in range(n_rows):
        at = row * layer.size + group.start
        log_total = cumulate_exponentials(inputs + at, size, out + at)
        log_total += fast_log(out[at + size - 1])
        for i in range(at, at + size):
            out[i] = counts[i] * log_total
