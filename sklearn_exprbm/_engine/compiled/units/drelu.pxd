# The dReLU unit. Given its input it is one of two normals, which are cut off at zero.

from libc.math cimport M_PI
from libc.stdint cimport uint32_t

from ..headers cimport (
    HALF, ONE, PANEL, TWO, ZERO, at_least, fabsf, fast_exp, fast_log, in_floats,
    mills_tail, out_floats, small_log1p, small_sin, sqrtf,
)
from .randomness cimport Stream, draw_bits, to_uniform


cdef enum:
    FIRST_USE = 1 << 30  # keeps its random numbers apart from those of other units


cdef struct Shape:
    # A value for each unit. The first of each pair is for the side above zero.
    float* curvatures[2]
    float* thresholds[2]


cdef struct Side:
    float cut[PANEL]  # where zero lies, in deviations from the untruncated mean
    float width[PANEL]  # that deviation
    float log_mass[PANEL]
    float mean[PANEL]  # of the distance from zero
    float variance[PANEL]
    float share[PANEL]


cdef inline void integrate_side(
    float sign, in_floats curvatures, in_floats thresholds, in_floats x, Side* out
) noexcept nogil:
    cdef float width, z, a, tail, excess, density, mass, hazard
    cdef int j
    for j in range(PANEL):
        width = ONE / sqrtf(curvatures[j])
        z = sign * (thresholds[j] - x[j]) * width
        # Beyond a >= 0 a standard normal has the mean a + excess, and the mass of its
        # density over that mean. A cut below the mean leaves all but such a tail.
        a = fabsf(z)
        tail = mills_tail(a)
        excess = ONE / (a + tail)
        density = fast_exp(-HALF * a * a)
        mass = ONE / (a + excess)
        mass = <float>2.5066282746 - mass * density if z < ZERO else mass
        hazard = density / mass
        out.cut[j], out.width[j] = z, width
        out.log_mass[j] = fast_log(mass * width) + (HALF * a * a if z < ZERO else ZERO)
        out.mean[j] = width * (hazard + a if z < ZERO else excess)
        out.variance[j] = width * width * (
            ONE - hazard * (hazard + a) if z < ZERO else excess * (tail - excess)
        )


cdef inline void find_sides(
    const Shape* shape, Py_ssize_t at, const float* x, Side* sides
) noexcept nogil:
    """Work out both sides for the panel that starts `at` a unit."""
    cdef float odds
    cdef int s, j
    for s in range(2):
        integrate_side(
            1 - 2 * s, shape.curvatures[s] + at, shape.thresholds[s] + at, x, sides + s
        )
    for j in range(PANEL):
        odds = fast_exp(sides[1].log_mass[j] - sides[0].log_mass[j])
        sides[0].share[j] = ONE / (ONE + odds)
        sides[1].share[j] = odds * sides[0].share[j]


cdef inline void mix_sides(
    const Side* sides, out_floats mean, out_floats variance
) noexcept nogil:
    cdef float p, q, gap
    cdef int j
    for j in range(PANEL):
        p, q = sides[0].share[j], sides[1].share[j]
        gap = sides[0].mean[j] + sides[1].mean[j]
        mean[j] = p * sides[0].mean[j] - q * sides[1].mean[j]
        variance[j] = p * (sides[0].variance[j] + q * gap * gap)
        variance[j] += q * sides[1].variance[j]


cdef inline void add_log_masses(
    const Shape* shape, Py_ssize_t at, in_floats x, out_floats sums
) noexcept nogil:
    """Add F(x) to the sums."""
    cdef Side sides[2]
    cdef float above, below
    cdef int j
    find_sides(shape, at, x, sides)
    for j in range(PANEL):
        above, below = sides[0].log_mass[j], sides[1].log_mass[j]
        sums[j] += at_least(above, below) + small_log1p(fast_exp(-fabsf(above - below)))


cdef inline void draw_sides(
    const Side* sides, Stream stream, out_floats out
) noexcept nogil:
    """Choose a side, and draw by rejection until every unit has a value."""
    cdef uint32_t bits[2][PANEL]
    cdef float cuts[PANEL]
    cdef float widths[PANEL]
    cdef int is_open[PANEL]
    cdef int j, is_above, is_rejected, any_open = 1
    cdef uint32_t use = FIRST_USE
    cdef float z, u, exponential, normal, mean, excess, gap
    draw_bits(stream, use, bits[0])
    for j in range(PANEL):
        is_above = to_uniform(bits[0][j]) < sides[0].share[j]
        cuts[j] = sides[0].cut[j] if is_above else sides[1].cut[j]
        widths[j] = sides[0].width[j] if is_above else -sides[1].width[j]
        is_open[j], out[j] = 1, ZERO
    while any_open:
        draw_bits(stream, use + 1, bits[0])
        draw_bits(stream, use + 2, bits[1])
        use, any_open = use + 2, 0
        for j in range(PANEL):
            z, u = cuts[j], to_uniform(bits[1][j])
            exponential = -fast_log(ONE - to_uniform(bits[0][j]))
            normal = sqrtf(TWO * exponential) * small_sin(<float>M_PI * (u - HALF))
            # For a high cut an exponential is the better proposal (Robert 1995). Either
            # is accepted at least two times in three. NaN is, too.
            mean = TWO / (z + sqrtf(z * z + <float>4))
            excess = mean * exponential
            gap = excess - mean
            is_rejected = u > fast_exp(-HALF * gap * gap)
            is_rejected = normal < z if z < <float>-0.47 else is_rejected & (z == z)
            excess = normal - z if z < <float>-0.47 else excess
            out[j] = widths[j] * excess if is_open[j] else out[j]
            is_open[j] &= is_rejected
            any_open |= is_open[j]
