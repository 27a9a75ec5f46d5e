# F of the built-in units in float32: a hidden unit's term in minus the free energy.

from libc.math cimport M_PI

from ..headers cimport (
    HALF, ONE, PANEL, THIRD, TWO, ZERO, at_least, fabsf, fast_exp, fast_log, in_floats,
    out_floats, dilog_tail, small_log1p, sqrtf,
)
from .activations cimport (
    ARCSINH, BERNOULLI, EXP, GAUSSIAN, NOISY_TANH, NRELU, POISSON, RELU, REQU,
    SHARP_SOFTPLUS, SINH, SOFTPLUS, SYMQU, SYMSQU, TANH, sharpness_of,
)


cdef inline float moved(
    in_floats start, float scale, in_floats shift, Py_ssize_t panel, int j
) noexcept nogil:
    return start[panel * PANEL + j] + scale * shift[panel * PANEL + j]


cdef inline void add_antiderivatives(
    int kind,
    int n_panels,
    in_floats start,
    float scale,
    in_floats shift,
    out_floats sums,
) noexcept nogil:
    """Add F(start + scale * shift), panel by panel, to one row of sums.

    Each kind has its own loop over the panels. With one loop around all the branches,
    flips under ReLU units were measured to take a fifth longer.
    """
    cdef int p, j
    cdef float x, y, sharpness
    if kind == BERNOULLI:
        for p in range(n_panels):
            for j in range(PANEL):
                x = moved(start, scale, shift, p, j)
                sums[j] += at_least(x, ZERO) + small_log1p(fast_exp(-fabsf(x)))
    elif kind == TANH or kind == NOISY_TANH:
        for p in range(n_panels):
            for j in range(PANEL):
                x = fabsf(moved(start, scale, shift, p, j))
                sums[j] += HALF * x + small_log1p(fast_exp(-x))
    elif kind == ARCSINH:
        for p in range(n_panels):
            for j in range(PANEL):
                x = fabsf(moved(start, scale, shift, p, j))
                y = sqrtf(ONE + x * x)
                sums[j] += x * fast_log(x + y) - y
    elif kind == SYMSQU:
        for p in range(n_panels):
            for j in range(PANEL):
                x = fabsf(moved(start, scale, shift, p, j))
                sums[j] += TWO * THIRD * x * sqrtf(x)
    elif kind == GAUSSIAN:
        for p in range(n_panels):
            for j in range(PANEL):
                x = moved(start, scale, shift, p, j)
                sums[j] += HALF * x * x
    elif kind == SOFTPLUS or kind == SHARP_SOFTPLUS:
        sharpness = sharpness_of(kind)
        for p in range(n_panels):
            for j in range(PANEL):
                x = sharpness * moved(start, scale, shift, p, j)
                y = dilog_tail(x)
                x = HALF * x * x + <float>(M_PI * M_PI / 6) - y if x > ZERO else y
                sums[j] += x * (ONE / (sharpness * sharpness))
    elif kind == RELU or kind == NRELU:
        for p in range(n_panels):
            for j in range(PANEL):
                x = at_least(moved(start, scale, shift, p, j), ZERO)
                sums[j] += HALF * x * x
    elif kind == REQU:
        for p in range(n_panels):
            for j in range(PANEL):
                x = at_least(moved(start, scale, shift, p, j), ZERO)
                sums[j] += THIRD * x * x * x
    elif kind == SYMQU:
        for p in range(n_panels):
            for j in range(PANEL):
                x = fabsf(moved(start, scale, shift, p, j))
                sums[j] += THIRD * x * x * x
    elif kind == EXP or kind == POISSON:
        for p in range(n_panels):
            for j in range(PANEL):
                sums[j] += fast_exp(moved(start, scale, shift, p, j))
    elif kind == SINH:
        for p in range(n_panels):
            for j in range(PANEL):
                y = fast_exp(moved(start, scale, shift, p, j))
                sums[j] += HALF * (y + ONE / y)
