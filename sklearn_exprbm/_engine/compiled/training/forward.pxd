# The forward pass of a feed-forward layer, which keeps what back-propagation needs.

from libc.stdint cimport uint32_t
from libc.string cimport memset

from ..headers cimport (
    HALF, ONE, PANEL, ZERO, at_least, fabsf, in_floats, out_floats, sqrtf,
)
from ..sampling.gibbs cimport RBM, Output, up
from ..team cimport Worker, share_start, share_stop
from ..units.activations cimport BERNOULLI, NRELU, SYMSQU, TABLE
from ..units.layers cimport Layer, pad_row, respond_as, units_in
from ..units.randomness cimport Stream, draw_normal
from ..units.tables cimport look_up_slopes


cdef inline void forward(
    const RBM* rbm,
    Worker* worker,
    int n_rows,
    float noise,
    float* values,
    float* slopes,
) noexcept nogil:
    """Write f(x) plus `noise` times Normal(0, f'(x)), and f'(x), for each unit."""
    cdef const Layer* layer = &rbm.hidden
    cdef Output inputs = Output(slopes, layer.size, PANEL, NULL, True, NULL)
    cdef Py_ssize_t row, panel, at
    up(rbm, worker, 0, n_rows, False, &inputs)
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        for panel in range(layer.n_panels):
            at = row * layer.size + panel * PANEL
            pass_panel(
                layer, Stream(worker, row, panel), noise,
                values + at, slopes + at,
            )
    worker.draw += 1


cdef inline void pass_panel(
    const Layer* layer, Stream stream, float noise, out_floats values, out_floats slopes
) noexcept nogil:
    """The same for one row of a panel, whose inputs are in place of its slopes."""
    cdef float x[PANEL]
    cdef float normal[PANEL]
    cdef float mean[PANEL]
    cdef float variance[PANEL]
    cdef float slope[PANEL]
    cdef Py_ssize_t first = <Py_ssize_t>stream.panel * PANEL
    cdef uint32_t present = layer.panel_kinds[stream.panel]
    cdef int j, kind = 0, n = units_in(layer, stream.panel)
    pad_row(slopes, n, x)
    if noise > ZERO:
        draw_normal(stream, normal)
    else:
        memset(normal, 0, sizeof(normal))
    while present >> kind:
        if (present >> kind) & 1:
            respond_as(layer, kind, stream, x, mean, variance, NULL)
            if kind == TABLE:
                look_up_slopes(layer.pieces, layer.first_pieces + first, x, slope)
            else:
                differentiate(kind, x, mean, variance, slope)
            for j in range(PANEL):
                mean[j] += noise * sqrtf(variance[j]) * normal[j]
            for j in range(n):
                values[j] = mean[j] if layer.kinds[first + j] == kind else values[j]
                slopes[j] = slope[j] if layer.kinds[first + j] == kind else slopes[j]
        kind += 1


cdef inline void differentiate(
    int kind, in_floats x, in_floats mean, out_floats variance, out_floats slope
) noexcept nogil:
    """The slope is the variance that `activate` gave, but for three units."""
    cdef int j
    if kind == BERNOULLI:
        for j in range(PANEL):
            slope[j] = variance[j] = mean[j] * (ONE - mean[j])
    elif kind == NRELU:
        for j in range(PANEL):
            slope[j] = variance[j] = ONE if x[j] > ZERO else ZERO
    elif kind == SYMSQU:  # its slope at zero is infinite
        for j in range(PANEL):
            slope[j] = HALF / at_least(fabsf(mean[j]), <float>0.01)
    else:
        for j in range(PANEL):
            slope[j] = variance[j]
