# Categorical, multinomial and ordinal units: a group of columns that share one softmax.
#
# A group can span panels, so a pass first leaves its inputs in place of its states.

from libc.string cimport memset

from ..headers cimport ONE, at_least, fast_exp, in_floats, out_floats
from ..team cimport Run, Worker, next_run, own_rows
from .layers cimport Group, Layer, index_row, is_clamped, keyed
from .ordinal cimport ORDINAL_ROWS, average_bins, draw_bins
from .randomness cimport Stream, Words, threefry, to_uniform


cdef inline void draw_groups(
    const Layer* layer, const Worker* worker, int first_row, int n_rows
) noexcept nogil:
    """Draw this thread's share of the rows, whose states start at `first_row`."""
    cdef float* states = layer.states + first_row * layer.stride
    cdef Run run = own_rows(worker, n_rows)
    cdef Py_ssize_t g, row
    cdef Group group
    cdef int total
    while next_run(&run, ORDINAL_ROWS):
        for g in range(layer.n_groups):
            group = layer.groups[g]
            if group.n_bins:
                draw_bins(
                    layer, group, Stream(worker, run.first, 0), run.size,
                    states + run.first * layer.stride,
                )
                continue
            for row in range(run.first, run.first + run.size):
                total = <int>layer.totals[row * layer.n_groups + g]
                draw_group(
                    layer, worker, group, row, states + row * layer.stride, total
                )
        for row in range(run.size):
            index_row(layer, first_row + run.first + row)


cdef inline void draw_group(
    const Layer* layer,
    const Worker* worker,
    Group group,
    Py_ssize_t row,
    float* states,
    int total,
) noexcept nogil:
    cdef Stream stream = keyed(layer, Stream(worker, row, 0))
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


cdef inline void average_groups(
    const Layer* layer, const Worker* worker, int n_rows, float* values
) noexcept nogil:
    """Replace the inputs of the groups by their means, in this thread's rows."""
    cdef Run run = own_rows(worker, n_rows)
    cdef Py_ssize_t g, row, size
    cdef float* levels
    cdef Group group
    cdef int total
    while next_run(&run, ORDINAL_ROWS):
        for g in range(layer.n_groups):
            group = layer.groups[g]
            if group.n_bins:
                average_bins(layer, group, values + run.first * layer.size, run.size)
                continue
            size = group.stop - group.start
            for row in range(run.first, run.first + run.size):
                levels = values + row * layer.size + group.start
                cumulate_exponentials(levels, size, worker.scratch)
                memset(levels, 0, size * sizeof(float))
                total = <int>layer.totals[row * layer.n_groups + g]
                add_mean_levels(worker.scratch, size, total, levels)


cdef inline void add_mean_levels(
    in_floats running, Py_ssize_t size, float weight, out_floats sums
) noexcept nogil:
    cdef float scale = weight / running[size - 1]
    cdef Py_ssize_t k
    sums[0] += scale * running[0]
    for k in range(1, size):
        sums[k] += scale * (running[k] - running[k - 1])


cdef inline float cumulate_exponentials(
    in_floats inputs, Py_ssize_t size, out_floats out
) noexcept nogil:
    """Write the running sums of exp(inputs - largest), and return that largest."""
    cdef float largest = inputs[0]
    cdef Py_ssize_t k
    for k in range(size):
        largest = at_least(largest, inputs[k])
    for k in range(size):
        out[k] = fast_exp(inputs[k] - largest)
    for k in range(1, size):
        out[k] += out[k - 1]
    return largest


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
