# Ordinal units: a softmax over bins, whose log odds are a straight line on each ramp.
#
# A ramp has only a few bins, too few to fill a vector. So these functions take
# ORDINAL_ROWS rows at once, and each lane of a vector holds one row.

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from ..headers cimport ONE, ZERO, at_least, clip, fast_exp, in_floats, out_floats
from .layers cimport Group, Layer, is_clamped, keyed
from .randomness cimport Stream, threefry, to_uniform


cdef enum:
    MAX_BINS = 256  # This is the limit of `Ordinal`, on its ramps too.
    ORDINAL_ROWS = 32


cdef struct Odds:
    # For each bin and row, the sum of the odds up to that bin, over the largest odds.
    float running[MAX_BINS * ORDINAL_ROWS]
    float largest_log[ORDINAL_ROWS]


cdef inline float ramp_at(float position, float ramp) noexcept nogil:
    return clip(position - ramp, ZERO, ONE)


cdef inline void find_odds(
    const Layer* layer,
    Group group,
    in_floats inputs,
    Py_ssize_t stride,
    int n_rows,
    Odds* odds,
) noexcept nogil:
    """Weigh the bins of up to ORDINAL_ROWS rows, whose inputs are `stride` apart."""
    cdef float slopes[ORDINAL_ROWS]
    cdef float knots[ORDINAL_ROWS]  # These are the log odds at the foot of the ramp.
    cdef float largest[ORDINAL_ROWS]
    cdef float totals[ORDINAL_ROWS]
    cdef float position, log_share, log_odds
    cdef Py_ssize_t k, row, ramp = -1, last_ramp = group.stop - group.start - 1
    for row in range(ORDINAL_ROWS):
        slopes[row] = knots[row] = totals[row] = ZERO
        largest[row] = -INFINITY

    for k in range(group.n_bins):
        position = layer.bin_positions[group.first_bin + k]
        log_share = layer.bin_log_shares[group.first_bin + k]
        while ramp < min(<Py_ssize_t>position, last_ramp):
            ramp += 1
            for row in range(ORDINAL_ROWS):
                knots[row] += slopes[row]
            for row in range(n_rows):
                slopes[row] = inputs[row * stride + group.start + ramp]
        for row in range(ORDINAL_ROWS):
            log_odds = knots[row] + (position - ramp) * slopes[row] + log_share
            odds.running[k * ORDINAL_ROWS + row] = log_odds
            largest[row] = at_least(log_odds, largest[row])

    for k in range(group.n_bins):
        for row in range(ORDINAL_ROWS):
            totals[row] += fast_exp(odds.running[k * ORDINAL_ROWS + row] - largest[row])
            odds.running[k * ORDINAL_ROWS + row] = totals[row]
    for row in range(ORDINAL_ROWS):
        odds.largest_log[row] = largest[row]


cdef inline float total_odds(const Odds* odds, Group group, int row) noexcept nogil:
    return odds.running[(group.n_bins - 1) * ORDINAL_ROWS + row]


cdef inline void pick_bins(
    const Layer* layer,
    Group group,
    const Odds* odds,
    Stream first,
    int n_rows,
    int* bins,
) noexcept nogil:
    """Count the running sums that lie below a uniform share of their total."""
    cdef uint32_t keys[ORDINAL_ROWS]
    cdef float marks[ORDINAL_ROWS]
    cdef Stream stream = first
    cdef int k, row
    for row in range(ORDINAL_ROWS):
        stream.row = first.row + min(row, n_rows - 1)
        keys[row] = keyed(layer, stream).row
    for row in range(ORDINAL_ROWS):
        stream.row = keys[row]
        marks[row] = to_uniform(threefry(stream, group.start, 3).a)
        marks[row] *= total_odds(odds, group, row)
        bins[row] = 0
    for k in range(group.n_bins - 1):
        for row in range(ORDINAL_ROWS):
            bins[row] += odds.running[k * ORDINAL_ROWS + row] <= marks[row]


cdef inline void draw_bins(
    const Layer* layer, Group group, Stream first, int n_rows, float* states
) noexcept nogil:
    """Replace the inputs in `states` by samples, in the rows from `first.row` on."""
    cdef Odds odds
    cdef int bins[ORDINAL_ROWS]
    cdef const float* positions = layer.bin_positions + group.first_bin
    cdef float* ramps
    cdef Py_ssize_t at
    cdef int row, ramp, n_ramps = group.stop - group.start
    find_odds(layer, group, states, layer.stride, n_rows, &odds)
    pick_bins(layer, group, &odds, first, n_rows, bins)
    for row in range(n_rows):
        ramps = states + row * layer.stride + group.start
        at = (first.row + row) * layer.stride + group.start
        if is_clamped(layer, first.row + row, group.start):
            for ramp in range(n_ramps):
                ramps[ramp] = layer.given[at + ramp]
                if layer.sums:
                    layer.sums[at + ramp] += ramps[ramp]
            continue
        if layer.sums:
            add_mean_ramps(
                positions, odds.running + row, ORDINAL_ROWS, group.n_bins, ONE,
                layer.sums + at,
            )
        set_ramps(positions[bins[row]], n_ramps, ramps)


cdef inline void set_ramps(float position, int n_ramps, out_floats out) noexcept nogil:
    cdef int ramp
    for ramp in range(n_ramps):
        out[ramp] = ramp_at(position, ramp)


cdef inline void average_bins(
    const Layer* layer, Group group, float* values, int n_rows
) noexcept nogil:
    """Replace the inputs by the ramps' means, in rows that have no padding."""
    cdef Odds odds
    cdef float* ramps
    cdef Py_ssize_t row
    find_odds(layer, group, values, layer.size, n_rows, &odds)
    for row in range(n_rows):
        ramps = values + row * layer.size + group.start
        set_ramps(ZERO, group.stop - group.start, ramps)
        add_mean_ramps(
            layer.bin_positions + group.first_bin, odds.running + row, ORDINAL_ROWS,
            group.n_bins, ONE, ramps,
        )


cdef inline void add_mean_ramps(
    in_floats positions,
    in_floats running,
    Py_ssize_t stride,
    Py_ssize_t n_bins,
    float weight,
    out_floats sums,
) noexcept nogil:
    """A step from one bin to the next lies on one ramp, and counts if it is passed."""
    cdef float scale = weight / running[(n_bins - 1) * stride]
    cdef Py_ssize_t k
    for k in range(n_bins - 1):
        sums[<Py_ssize_t>positions[k]] += (
            (positions[k + 1] - positions[k]) * (weight - scale * running[k * stride])
        )
