# Categorical and multinomial units: a group of columns that share one softmax.
#
# A group can span panels, so a pass first leaves its inputs in place of its states.

from libc.string cimport memset

from .headers cimport ONE, at_least, fast_exp, in_floats, out_floats
from .layers cimport Group, Layer, index_row, is_clamped, keyed
from .randomness cimport Stream, Words, threefry, to_uniform
from .team cimport Worker, share_start, share_stop


cdef inline void draw_groups(
    const Layer* layer, const Worker* worker, int first_row, int n_rows
) noexcept nogil:
    cdef Py_ssize_t row, g
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        for g in range(layer.n_groups):
            draw_group(
                layer, worker, layer.groups[g], row,
                layer.states + (first_row + row) * layer.stride,
                <int>layer.totals[row * layer.n_groups + g],
            )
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
