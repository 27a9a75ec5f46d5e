# The built-in units in float32, for one row of a panel. `units` has them in NumPy.

from libc.stdint cimport int32_t

from ..headers cimport (
    HALF, ONE, PANEL, TWO, ZERO, at_least, at_most, clip, copysignf, fabsf, fast_exp,
    fast_log, in_floats, out_floats, small_log1p, sqrtf,
)
from .randomness cimport Stream, draw_binary, draw_normal, draw_poisson


cdef enum Kind:  # `UNIT_KINDS` in kernels.pyx gives Python their names
    BERNOULLI
    TANH
    NOISY_TANH
    ARCSINH
    SYMSQU
    GAUSSIAN
    SOFTPLUS
    SHARP_SOFTPLUS
    RELU
    REQU
    SYMQU
    EXP
    SINH
    POISSON
    NRELU
    DRELU  # in `drelu.pxd`, since each has its own shape
    GROUP  # categorical or multinomial
    TABLE  # any other unit


cdef enum:
    MAX_EXPONENT = 30  # `input_limit` of the exponential units
    SHARPNESS = 3  # of `SharpSoftplus`


cdef inline float sharpness_of(int kind) noexcept nogil:
    return <float>SHARPNESS if kind == SHARP_SOFTPLUS else ONE


cdef inline void activate(
    int kind, in_floats x, out_floats mean, out_floats variance
) noexcept nogil:
    cdef int j
    cdef float y, z
    if kind == BERNOULLI:
        for j in range(PANEL):
            mean[j] = ONE / (ONE + fast_exp(-x[j]))
    elif kind == TANH or kind == NOISY_TANH:
        for j in range(PANEL):
            y = fast_exp(-x[j])
            z = ONE / (ONE + y)
            mean[j] = z - HALF
            variance[j] = y * z * z
    elif kind == ARCSINH:
        for j in range(PANEL):
            y = sqrtf(ONE + x[j] * x[j])
            mean[j] = copysignf(fast_log(fabsf(x[j]) + y), x[j])
            variance[j] = ONE / y
    elif kind == SYMSQU:
        for j in range(PANEL):
            y = sqrtf(fabsf(x[j]))
            mean[j] = copysignf(y, x[j])
            variance[j] = HALF / at_least(y, HALF)
    elif kind == GAUSSIAN or kind == GROUP:
        for j in range(PANEL):
            mean[j] = x[j]
            variance[j] = ONE
    elif kind == SOFTPLUS or kind == SHARP_SOFTPLUS:
        z = sharpness_of(kind)
        for j in range(PANEL):
            y = fast_exp(-z * fabsf(x[j]))
            mean[j] = at_least(x[j], ZERO) + small_log1p(y) * (ONE / z)
            variance[j] = (ONE if x[j] > ZERO else y) / (ONE + y)
    elif kind == RELU:
        for j in range(PANEL):
            mean[j] = at_least(x[j], ZERO)
            variance[j] = ONE if x[j] > ZERO else ZERO
    elif kind == NRELU:
        for j in range(PANEL):
            mean[j] = at_least(x[j], ZERO)
            variance[j] = ONE / (ONE + fast_exp(-x[j]))
    elif kind == REQU:
        for j in range(PANEL):
            y = at_least(x[j], ZERO)
            mean[j] = y * y
            variance[j] = TWO * y
    elif kind == SYMQU:
        for j in range(PANEL):
            mean[j] = x[j] * fabsf(x[j])
            variance[j] = TWO * fabsf(x[j])
    elif kind == EXP or kind == POISSON:
        for j in range(PANEL):
            mean[j] = variance[j] = fast_exp(at_most(x[j], MAX_EXPONENT))
    elif kind == SINH:
        for j in range(PANEL):
            y = fast_exp(clip(x[j], -<float>MAX_EXPONENT, MAX_EXPONENT))
            z = ONE / y
            mean[j] = HALF * (y - z)
            variance[j] = HALF * (y + z)


cdef inline void draw(
    int kind,
    Stream stream,
    in_floats x,
    in_floats mean,
    in_floats variance,
    in_floats noise_variance,
    out_floats out,
) noexcept nogil:
    cdef int j
    if kind == BERNOULLI:
        draw_binary(stream, ZERO, mean, out)
    elif kind == TANH:
        draw_binary(stream, -HALF, mean, out)
    elif kind == POISSON:
        draw_poisson(stream, mean, out)
    elif kind == NRELU:
        draw_normal(stream, out)
        for j in range(PANEL):
            out[j] = at_least(x[j] + sqrtf(variance[j]) * out[j], ZERO)
    elif kind == GROUP:  # `draw_groups` finishes these
        for j in range(PANEL):
            out[j] = x[j]
    else:  # Laplace's approximation, which is exact for a Gaussian
        draw_normal(stream, out)
        for j in range(PANEL):
            out[j] = mean[j] + sqrtf(variance[j] * noise_variance[j]) * out[j]


cdef inline void sample_fractions(
    const int32_t* kinds, Stream stream, out_floats values
) noexcept nogil:
    """Replace the value of each binary unit with a sample that has it as its mean."""
    cdef float low[PANEL]
    cdef float chances[PANEL]
    cdef float bits[PANEL]
    cdef int j, is_binary
    for j in range(PANEL):
        low[j] = -HALF if kinds[j] == TANH else ZERO
        chances[j] = values[j] - low[j]
    draw_binary(stream, ZERO, chances, bits)
    for j in range(PANEL):
        is_binary = (kinds[j] == BERNOULLI) | (kinds[j] == TANH)
        if is_binary & (values[j] == values[j]):  # NaN is a missing value
            values[j] = low[j] + bits[j]
