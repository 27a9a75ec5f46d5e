# F of the built-in units in float32: a hidden unit's term in minus the free energy.

from libc.math cimport M_PI

from .activations cimport (
    ARCSINH, BERNOULLI, EXP, GAUSSIAN, NOISY_TANH, POISSON, RELU, REQU, SINH, SOFTPLUS,
    SYMQU, SYMSQU, TANH,
)
from .headers cimport (
    HALF, ONE, PANEL, THIRD, TWO, ZERO, at_least, fabsf, fast_exp, fast_log, in_floats,
    out_floats, small_dilog, small_log1p, sqrtf,
)


cdef inline void add_antiderivatives(
    int kind, in_floats start, float scale, in_floats shift, out_floats sums
) noexcept nogil:
    """Add F(start + scale * shift) to the sums, for one row of a panel."""
    cdef int j
    cdef float x, y
    if kind == BERNOULLI:
        for j in range(PANEL):
            x = start[j] + scale * shift[j]
            sums[j] += at_least(x, ZERO) + small_log1p(fast_exp(-fabsf(x)))
    elif kind == TANH or kind == NOISY_TANH:
        for j in range(PANEL):
            x = fabsf(start[j] + scale * shift[j])
            sums[j] += HALF * x + small_log1p(fast_exp(-x))
    elif kind == ARCSINH:
        for j in range(PANEL):
            x = fabsf(start[j] + scale * shift[j])
            y = sqrtf(ONE + x * x)
            sums[j] += x * fast_log(x + y) - y
    elif kind == SYMSQU:
        for j in range(PANEL):
            x = fabsf(start[j] + scale * shift[j])
            sums[j] += TWO * THIRD * x * sqrtf(x)
    elif kind == GAUSSIAN:
        for j in range(PANEL):
            x = start[j] + scale * shift[j]
            sums[j] += HALF * x * x
    elif kind == SOFTPLUS:
        for j in range(PANEL):
            x = start[j] + scale * shift[j]
            y = small_dilog(small_log1p(fast_exp(-fabsf(x))))
            sums[j] += HALF * x * x + <float>(M_PI * M_PI / 6) - y if x > ZERO else y
    elif kind == RELU:
        for j in range(PANEL):
            x = at_least(start[j] + scale * shift[j], ZERO)
            sums[j] += HALF * x * x
    elif kind == REQU:
        for j in range(PANEL):
            x = at_least(start[j] + scale * shift[j], ZERO)
            sums[j] += THIRD * x * x * x
    elif kind == SYMQU:
        for j in range(PANEL):
            x = fabsf(start[j] + scale * shift[j])
            sums[j] += THIRD * x * x * x
    elif kind == EXP or kind == POISSON:
        for j in range(PANEL):
            sums[j] += fast_exp(start[j] + scale * shift[j])
    elif kind == SINH:
        for j in range(PANEL):
            y = fast_exp(start[j] + scale * shift[j])
            sums[j] += HALF * (y + ONE / y)
