# Learning the shapes of dReLU units.
#
# With t the distance from zero on one side, and <.> the data's mean less the model's,
# the gradient is -curvature <t^2> / 2 for the log curvature, and -+<t> for the
# threshold. Scaling a unit changes no probability, so the gradient cannot settle the
# curvatures' common factor. That follows the unit's variance instead, to hold it at 1.

from libc.math cimport expf
from libc.string cimport memset

from ..headers cimport HALF, ONE, PANEL, ZERO, at_most, clip, in_floats, out_floats
from ..units.drelu cimport Shape, Side, find_sides, mix_sides
from .optimizers cimport Optimizer, Parameter, ascend_within


cdef struct ShapeGradient:
    float variance_rate  # of that feedback, as a multiple of the parameters' own
    Parameter log_curvatures[2]
    Parameter thresholds[2]
    float* inputs  # laid out as the training's hidden means; NULL if nothing is learned
    float* squares  # weighted sum over the data of the mean square about the offset


cdef inline void add_shape_gradient(
    const ShapeGradient* gradient,
    const Shape* shape,
    Py_ssize_t at,
    const float* inputs,
    float weight,
    in_floats offset,
) noexcept nogil:
    """Take in one row of a panel. The model's rows have negative weights."""
    cdef Side sides[2]
    cdef float mean[PANEL]
    cdef float variance[PANEL]
    cdef out_floats squares = gradient.squares + at
    cdef int s, j
    find_sides(shape, at, inputs, sides)
    for s in range(2):
        add_side(
            sides + s, 1 - 2 * s, weight, gradient.log_curvatures[s].gradient + at,
            gradient.thresholds[s].gradient + at,
        )
    if weight > ZERO:
        mix_sides(sides, mean, variance)
        for j in range(PANEL):
            mean[j] -= offset[j]
            squares[j] += weight * (variance[j] + mean[j] * mean[j])


cdef inline void add_side(
    const Side* side, float sign, float weight, out_floats curvatures,
    out_floats thresholds,
) noexcept nogil:
    cdef float part, square
    cdef int j
    for j in range(PANEL):
        part = weight * side.share[j]
        square = side.variance[j] + side.mean[j] * side.mean[j]
        curvatures[j] -= HALF * part * square / (side.width[j] * side.width[j])
        thresholds[j] -= sign * part * side.mean[j]


cdef inline void learn_shape(
    const ShapeGradient* gradient,
    const Shape* shape,
    Optimizer optimizer,
    Py_ssize_t at,
    float total_weight,
) noexcept nogil:
    cdef float rate = at_most(gradient.variance_rate * optimizer.rate, 0.1)
    cdef const Parameter* logs = &gradient.log_curvatures[0]
    cdef float shift, value
    cdef Py_ssize_t i
    cdef int s
    for s in range(2):
        ascend_within(optimizer, logs + s, at)
        ascend_within(optimizer, gradient.thresholds + s, at)
    for i in range(at, at + PANEL):
        shift = ZERO
        if rate:
            shift = rate * at_most(gradient.squares[i] / total_weight - ONE, 4)
            shift -= HALF * (logs[0].gradient[i] + logs[1].gradient[i])
        for s in range(2):
            value = logs[s].values[i] + shift
            value = clip(value, logs[s].floor[i], logs[s].ceiling[i])
            logs[s].values[i], shape.curvatures[s][i] = value, expf(value)
    for s in range(2):
        memset(logs[s].gradient + at, 0, PANEL * sizeof(float))
        memset(gradient.thresholds[s].gradient + at, 0, PANEL * sizeof(float))
    memset(gradient.squares + at, 0, PANEL * sizeof(float))
