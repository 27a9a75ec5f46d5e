# Categorical, multinomial and ordinal units: a group of columns that share one softmax.
#
# A group can span panels, so a pass first leaves its inputs in place of its states.

from libc.string cimport memcpy, memset

from ..headers cimport ONE, ZERO, at_least, clip, fast_exp, in_floats, out_floats
from ..team cimport Worker, share_start, share_stop
from .layers cimport Group, Layer, index_row, is_clamped, keyed
from .randomness cimport Stream, Words, threefry, to_uniform


cdef enum:
    MAX_RAMPS = 256
    STRIDE = 8


cdef inline void draw_groups(
    const Layer* layer, const Worker* worker, int first_row, int n_rows
) noexcept nogil:
    cdef Py_ssize_t row, g
    cdef float* states
    cdef int total
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        states = layer.states + (first_row + row) * layer.stride
        for g in range(layer.n_groups):
            if layer.groups[g].n_bins:
                draw_bin(layer, worker, layer.groups[g], row, states)
            else:
                total = <int>layer.totals[row * layer.n_groups + g]
                draw_group(layer, worker, layer.groups[g], row, states, total)
        index_row(layer, first_row + row)


cdef inline void draw_group(
    const Layer* layer,
    const Worker* worker,
    Group group,
    Py_ssize_t row,
    float* states,
    int total,
) noexcept nogil:
    cdef Stream stream = keyed(layer, Stream(worker.seed, worker.draw, row, 0))
    cdef Py_ssize_t k, size = group.stop - group.start
    cdef Py_ssize_t at = row * layer.stride + group.start
    cdef float* running = worker.scratch
    cdef float* counts = states + group.start
    cdef Words x
    cdef int i
    cumulate_exponentials(counts, size, running)
    if layer.sums:
        add_mean_levels(running, size, total, layer.sums + at)
    if is_clamped(layer, row, group.start):
        for k in range(size):
            counts[k] = layer.given[at + k]
        return
    memset(counts, 0, size * sizeof(float))
    for i in range(total):
        if i % 2 == 0:
            x = threefry(stream, group.start, 3 + i // 2)
        counts[pick(running, size, to_uniform(x.b if i % 2 else x.a))] += ONE


cdef inline void draw_bin(
    const Layer* layer, const Worker* worker, Group group, Py_ssize_t row, float* states
) noexcept nogil:
    cdef Stream stream = keyed(layer, Stream(worker.seed, worker.draw, row, 0))
    cdef Py_ssize_t k, m, n_bins = group.n_bins, n_ramps = group.stop - group.start
    cdef Py_ssize_t at = row * layer.stride + group.start
    cdef const float* positions = layer.bin_positions + group.first_bin
    cdef float* ramps = states + group.start
    cdef float* weights = worker.scratch
    if is_clamped(layer, row, group.start):
        memcpy(ramps, layer.given + at, n_ramps * sizeof(float))
        if layer.sums:
            for m in range(n_ramps):
                layer.sums[at + m] += ramps[m]
        return
    weigh_ramps(
        ramps, n_ramps, positions, layer.bin_log_shares + group.first_bin, n_bins,
        weights,
    )
    if layer.sums:
        cumulate(weights, n_bins, weights + n_bins + STRIDE)
        add_mean_ramps(
            positions, weights + n_bins + STRIDE, n_bins, ONE, layer.sums + at
        )
    k = pick_by_weight(weights, n_bins, to_uniform(threefry(stream, group.start, 3).a))
    for m in range(n_ramps):
        ramps[m] = ramp_at(positions[k], m)


cdef inline void average_groups(
    const Layer* layer, const Worker* worker, Py_ssize_t row, float* values
) noexcept nogil:
    """Replace the inputs of a row's groups by their means."""
    cdef float* weights = worker.scratch
    cdef float* running
    cdef float* own
    cdef const float* positions
    cdef Group group
    cdef Py_ssize_t g, size
    cdef int total
    for g in range(layer.n_groups):
        group = layer.groups[g]
        own = values + group.start
        size = group.stop - group.start
        positions = layer.bin_positions + group.first_bin
        running = weights + group.n_bins + STRIDE
        if group.n_bins:
            weigh_ramps(
                own, size, positions, layer.bin_log_shares + group.first_bin,
                group.n_bins, weights,
            )
            cumulate(weights, group.n_bins, running)
            memset(own, 0, size * sizeof(float))
            add_mean_ramps(positions, running, group.n_bins, ONE, own)
        else:
            cumulate_exponentials(own, size, running)
            memset(own, 0, size * sizeof(float))
            total = <int>layer.totals[row * layer.n_groups + g]
            add_mean_levels(running, size, total, own)


cdef inline float ramp_at(float position, float ramp) noexcept nogil:
    return clip(position - ramp, ZERO, ONE)


cdef inline void weigh_ramps(
    in_floats slopes,
    Py_ssize_t n_ramps,
    in_floats positions,
    in_floats log_shares,
    Py_ssize_t n_bins,
    out_floats weights,
) noexcept nogil:
    """Write the bins' odds. Along each ramp their logarithm is a straight line."""
    cdef float intercepts[MAX_RAMPS]
    cdef float largest[STRIDE]
    cdef float knot = ZERO
    cdef Py_ssize_t j, k, m
    for m in range(n_ramps):
        intercepts[m] = knot - m * slopes[m]
        knot += slopes[m]
    for k in range(n_bins):
        m = min(<int>positions[k], n_ramps - 1)
        weights[k] = intercepts[m] + positions[k] * slopes[m] + log_shares[k]
    # The largest is found in STRIDE interleaved groups, which vectorises.
    for j in range(STRIDE):
        largest[j] = weights[n_bins + j] = weights[0]
    for k in range((n_bins + STRIDE - 1) // STRIDE):
        for j in range(STRIDE):
            largest[j] = at_least(weights[k * STRIDE + j], largest[j])
    for j in range(1, STRIDE):
        largest[0] = at_least(largest[j], largest[0])
    for k in range(n_bins):
        weights[k] = fast_exp(weights[k] - largest[0])


cdef inline Py_ssize_t pick_by_weight(
    float* weights, Py_ssize_t size, float uniform
) noexcept nogil:
    """Pick one of STRIDE interleaved groups, whose sums vectorise, then a member."""
    cdef float sums[STRIDE]
    cdef float running[STRIDE]
    cdef Py_ssize_t j, k
    cdef float rest
    memset(weights + size, 0, STRIDE * sizeof(float))
    memset(sums, 0, sizeof(sums))
    for k in range((size + STRIDE - 1) // STRIDE):
        for j in range(STRIDE):
            sums[j] += weights[k * STRIDE + j]
    cumulate(sums, STRIDE, running)
    k = min(pick(running, STRIDE, uniform), size - 1)
    rest = running[k] - uniform * running[STRIDE - 1] - weights[k]
    while rest > ZERO and k + STRIDE < size:
        k += STRIDE
        rest -= weights[k]
    return k


cdef inline void cumulate(
    in_floats values, Py_ssize_t size, out_floats out
) noexcept nogil:
    cdef float total = ZERO
    cdef Py_ssize_t k
    for k in range(size):
        total += values[k]
        out[k] = total


cdef inline void add_mean_levels(
    in_floats running, Py_ssize_t size, float weight, out_floats sums
) noexcept nogil:
    cdef float scale = weight / running[size - 1]
    cdef Py_ssize_t k
    sums[0] += scale * running[0]
    for k in range(1, size):
        sums[k] += scale * (running[k] - running[k - 1])


cdef inline void add_mean_ramps(
    in_floats positions,
    in_floats running,
    Py_ssize_t n_bins,
    float weight,
    out_floats sums,
) noexcept nogil:
    """A step from one bin to the next lies on one ramp, and counts if it is passed."""
    cdef float scale = weight / running[n_bins - 1]
    cdef Py_ssize_t k
    for k in range(n_bins - 1):
        sums[<Py_ssize_t>positions[k]] += (
            (positions[k + 1] - positions[k]) * (weight - scale * running[k])
        )


cdef inline void cumulate_exponentials(
    in_floats inputs, Py_ssize_t size, out_floats out
) noexcept nogil:
    cdef float largest = inputs[0]
    cdef Py_ssize_t k
    for k in range(size):
        largest = at_least(largest, inputs[k])
    for k in range(size):
        out[k] = fast_exp(inputs[k] - largest)
    for k in range(1, size):
        out[k] += out[k - 1]


cdef inline Py_ssize_t pick(
    const float* running, Py_ssize_t size, float uniform
) noexcept nogil:
    """Find where running sums first pass a share of their total."""
    cdef float mark = uniform * running[size - 1]
    cdef Py_ssize_t first = 0, half
    while size > 1:
        half = size // 2
        first += half if running[first + half - 1] <= mark else 0
        size -= half
    return first
