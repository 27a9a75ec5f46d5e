# Categorical, multinomial and ordinal units: a group of columns that share one softmax.
#
# A group can span panels, so a pass first leaves its inputs in place of its states.

from libc.string cimport memcpy, memset

from ..headers cimport ONE, ZERO, at_least, clip, fast_exp, in_floats, out_floats
from ..team cimport Worker, share_start, share_stop
from .layers cimport Group, Layer, index_row, is_clamped, keyed
from .randomness cimport Stream, Words, threefry, to_uniform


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
    cdef float scale, before = 0
    cdef Words x
    cdef int i
    cumulate_exponentials(counts, size, running)
    if layer.sums:
        scale = total / running[size - 1]
        for k in range(size):
            layer.sums[at + k] += scale * (running[k] - before)
            before = running[k]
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
    cdef float* logits = worker.scratch
    cdef float* running = logits + n_bins
    if is_clamped(layer, row, group.start):
        memcpy(ramps, layer.given + at, n_ramps * sizeof(float))
        if layer.sums:
            for m in range(n_ramps):
                layer.sums[at + m] += ramps[m]
        return
    memcpy(logits, layer.bin_log_shares + group.first_bin, n_bins * sizeof(float))
    for m in range(n_ramps):
        add_ramp(positions, m, ramps[m], n_bins, logits)
    cumulate_exponentials(logits, n_bins, running)
    if layer.sums:
        add_mean_ramps(positions, running, n_bins, layer.sums + at)
    k = pick(running, n_bins, to_uniform(threefry(stream, group.start, 3).a))
    for m in range(n_ramps):
        ramps[m] = ramp_at(positions[k], m)


cdef inline float ramp_at(float position, float ramp) noexcept nogil:
    return clip(position - ramp, ZERO, ONE)


cdef inline void add_ramp(
    in_floats positions, float ramp, float slope, Py_ssize_t n_bins, out_floats logits
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n_bins):
        logits[k] += slope * ramp_at(positions[k], ramp)


cdef inline void add_mean_ramps(
    in_floats positions, in_floats running, Py_ssize_t n_bins, out_floats sums
) noexcept nogil:
    """A step from one bin to the next lies on one ramp, and counts if it is passed."""
    cdef float scale = ONE / running[n_bins - 1]
    cdef Py_ssize_t k
    for k in range(n_bins - 1):
        sums[<Py_ssize_t>positions[k]] += (
            (positions[k + 1] - positions[k]) * (ONE - scale * running[k])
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
