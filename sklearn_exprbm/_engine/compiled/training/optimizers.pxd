# Gradient ascent on PANEL parameters at a time.

from libc.math cimport pow, sqrt
from libc.stdint cimport uint64_t

from ..headers cimport ONE, PANEL, ZERO, clip, in_floats, out_floats, sqrtf


cdef struct Optimizer:
    bint adam
    float momentum
    float clip  # infinite for none
    float fast_rate, fast_decay  # of the fast weights
    float l1_warm_up  # in updates
    float epsilon
    float rate, fast_ratio  # of the current update
    float l1_rate  # that of a steady gradient, once the warm-up is over


cdef struct Parameter:
    float* values
    float* velocity
    float* square
    float* with_fast  # the values plus their fast weights, or NULL
    # The units' own parameters, noise and shapes, also have these. Such a parameter is
    # fixed where its bounds are equal.
    float* gradient
    const float* floor
    const float* ceiling


cdef inline Optimizer for_update(
    Optimizer optimizer, double rate, uint64_t n_updates
) noexcept nogil:
    """Fold Adam's corrections for its start at zero into the rate and epsilon."""
    cdef double root = sqrt(1 - pow(0.999, n_updates + 1.0))
    optimizer.fast_ratio = optimizer.fast_rate / rate
    optimizer.l1_rate = rate * min(1.0, (n_updates + 1.0) / optimizer.l1_warm_up) * (
        root if optimizer.adam else 1 / (1 - optimizer.momentum)
    )
    if optimizer.adam:
        rate *= root / (1 - pow(optimizer.momentum, n_updates + 1.0))
    optimizer.rate = rate
    optimizer.epsilon *= root
    return optimizer


cdef inline void ascend(
    Optimizer optimizer,
    const Parameter* parameter,
    Py_ssize_t at,
    float* step,
    float l2,
) noexcept nogil:
    """Move by the gradient in `step` less an L2 penalty's, and leave the step there."""
    ascend_row(
        optimizer, parameter.values + at, parameter.velocity + at,
        parameter.square + at, step, l2,
    )


cdef inline void ascend_row(
    Optimizer optimizer,
    out_floats values,
    out_floats velocity,
    out_floats square,
    out_floats step,
    float l2,
) noexcept nogil:
    # Each solver has one loop of its own, so that a value is loaded only once.
    cdef float gradient
    cdef int j
    if optimizer.adam:
        for j in range(PANEL):
            gradient = clipped(optimizer, step[j] - l2 * values[j])
            step[j] = adam(optimizer, velocity + j, square + j, gradient)
            step[j] *= optimizer.rate
            values[j] += step[j]
    elif optimizer.momentum > ZERO:
        for j in range(PANEL):
            gradient = clipped(optimizer, step[j] - l2 * values[j])
            step[j] = optimizer.rate * momentum(optimizer, velocity + j, gradient)
            values[j] += step[j]
    else:
        for j in range(PANEL):
            step[j] = optimizer.rate * clipped(optimizer, step[j] - l2 * values[j])
            values[j] += step[j]


cdef inline float clipped(Optimizer optimizer, float gradient) noexcept nogil:
    return clip(gradient, -optimizer.clip, optimizer.clip)


cdef inline void ascend_one(
    Optimizer optimizer, const Parameter* parameter, Py_ssize_t at, float step
) noexcept nogil:
    """The same for a single value."""
    step = clipped(optimizer, step)
    if optimizer.adam:
        step = adam(optimizer, parameter.velocity + at, parameter.square + at, step)
    elif optimizer.momentum > ZERO:
        step = momentum(optimizer, parameter.velocity + at, step)
    parameter.values[at] += optimizer.rate * step


cdef inline void ascend_within(
    Optimizer optimizer, const Parameter* parameter, Py_ssize_t at
) noexcept nogil:
    """Ascend within the bounds, and leave the step in place of the gradient."""
    cdef float* values = parameter.values
    cdef Py_ssize_t i
    ascend(optimizer, parameter, at, parameter.gradient + at, ZERO)
    for i in range(at, at + PANEL):
        values[i] = clip(values[i], parameter.floor[i], parameter.ceiling[i])


cdef inline void shrink(
    Optimizer optimizer,
    const Parameter* parameter,
    Py_ssize_t at,
    float penalty,
    out_floats step,
) noexcept nogil:
    """After `ascend`, take an L1 penalty's step, which stops at zero."""
    cdef out_floats values = parameter.values + at
    cdef float reach[PANEL]
    cdef float change
    cdef int j
    for j in range(PANEL):
        reach[j] = penalty * optimizer.l1_rate
    if optimizer.adam:
        for j in range(PANEL):
            reach[j] /= sqrtf(parameter.square[at + j]) + optimizer.epsilon
    for j in range(PANEL):
        change = clip(values[j], -reach[j], reach[j])
        values[j] -= change
        step[j] -= change


cdef inline void update_fast(
    Optimizer optimizer, const Parameter* parameter, Py_ssize_t at, in_floats step
) noexcept nogil:
    """After the values took a step, decay their fast weights and let them follow it."""
    cdef in_floats values = parameter.values + at
    cdef out_floats with_fast = parameter.with_fast + at
    cdef int j
    for j in range(PANEL):
        with_fast[j] = values[j] + (
            optimizer.fast_decay * (with_fast[j] - values[j] + step[j])
            + optimizer.fast_ratio * step[j]
        )


cdef inline float momentum(
    Optimizer optimizer, float* velocity, float gradient
) noexcept nogil:
    velocity[0] = optimizer.momentum * velocity[0] + gradient
    return velocity[0]


cdef inline float adam(
    Optimizer optimizer, float* velocity, float* square, float gradient
) noexcept nogil:
    cdef float mean = velocity[0], power = square[0]
    mean += (ONE - optimizer.momentum) * (gradient - mean)
    power += <float>0.001 * (gradient * gradient - power)
    velocity[0], square[0] = mean, power
    return mean / (sqrtf(power) + optimizer.epsilon)
