# Gradient ascent on PANEL parameters at a time.

from libc.math cimport pow, sqrt
from libc.stdint cimport uint64_t

from .headers cimport ONE, PANEL, ZERO, clip, in_floats, out_floats, sqrtf


cdef struct Optimizer:
    bint adam
    float momentum
    float clip  # 0 for none
    float fast_rate, fast_decay  # of the fast weights
    float rate, epsilon, fast_ratio  # of the current update


cdef struct Parameter:
    float* values
    float* velocity
    float* square
    float* with_fast  # the values plus their fast weights, or NULL


cdef inline Optimizer for_update(
    Optimizer optimizer, double rate, uint64_t n_updates
) noexcept nogil:
    """Fold Adam's corrections for its start at zero into the rate and epsilon."""
    cdef double root = sqrt(1 - pow(0.999, n_updates + 1.0))
    optimizer.fast_ratio = optimizer.fast_rate / rate
    if optimizer.adam:
        rate *= root / (1 - pow(optimizer.momentum, n_updates + 1.0))
    optimizer.rate = rate
    optimizer.epsilon = 1e-8 * root
    return optimizer


cdef inline void ascend(
    Optimizer optimizer, const Parameter* parameter, Py_ssize_t at, out_floats step
) noexcept nogil:
    """Move by the gradient in `step`, and leave there the step that was taken."""
    cdef out_floats values = parameter.values + at
    cdef int j
    if optimizer.clip > ZERO:
        for j in range(PANEL):
            step[j] = clip(step[j], -optimizer.clip, optimizer.clip)
    if optimizer.adam:
        adam(optimizer, parameter.velocity + at, parameter.square + at, step)
    elif optimizer.momentum > ZERO:
        momentum(optimizer, parameter.velocity + at, step)
    for j in range(PANEL):
        step[j] *= optimizer.rate
        values[j] += step[j]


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


cdef inline void momentum(
    Optimizer optimizer, out_floats velocity, out_floats step
) noexcept nogil:
    cdef int j
    for j in range(PANEL):
        step[j] = velocity[j] = optimizer.momentum * velocity[j] + step[j]


cdef inline void adam(
    Optimizer optimizer, out_floats velocity, out_floats square, out_floats step
) noexcept nogil:
    cdef int j
    for j in range(PANEL):
        velocity[j] += (ONE - optimizer.momentum) * (step[j] - velocity[j])
        square[j] += <float>0.001 * (step[j] * step[j] - square[j])
        step[j] = velocity[j] / (sqrtf(square[j]) + optimizer.epsilon)
