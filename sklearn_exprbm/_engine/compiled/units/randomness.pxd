# Counter-based random numbers: each is a function of the seed, the draw, the row and
# the unit, so it does not matter which thread asks for it, or when.

from libc.math cimport M_PI, fabs, floor, lgamma, log, sqrt
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..headers cimport (
    HALF, ONE, PANEL, TWO, ZERO, at_most, bits_of, fast_exp, fast_log, float_of,
    in_floats, out_floats, out_words, small_cos, small_sin, sqrtf,
)
from ..team cimport Worker


# A Stream is small enough to be passed in two registers, which is measurably faster.
cdef struct Stream:
    const Worker* worker  # It has the seed, and has counted the draws so far.
    uint32_t row
    uint32_t panel


cdef struct Words:
    uint32_t a, b, c, d


cdef inline uint32_t rotate(uint32_t x, int n) noexcept nogil:
    return (x << n) | (x >> (32 - n))


cdef inline Words two_rounds(Words x, int p, int q, int r, int s) noexcept nogil:
    x.a += x.b
    x.b = rotate(x.b, p) ^ x.a
    x.c += x.d
    x.d = rotate(x.d, q) ^ x.c
    x.a += x.d
    x.d = rotate(x.d, r) ^ x.a
    x.c += x.b
    x.b = rotate(x.b, s) ^ x.c
    return x


cdef inline Words add_key(
    Words x, uint32_t a, uint32_t b, uint32_t c, uint32_t d
) noexcept nogil:
    return Words(x.a + a, x.b + b, x.c + c, x.d + d)


cdef inline Words threefry(Stream stream, uint32_t index, uint32_t use) noexcept nogil:
    """Threefry-4x32-12 (Salmon et al. 2011). `use` tells apart independent streams."""
    cdef uint64_t seed = stream.worker.seed, draw = stream.worker.draw
    cdef uint32_t k0 = <uint32_t>seed, k1 = seed >> 32, k2 = use, k3 = 0
    cdef uint32_t k4 = 0x1BD11BDAU ^ k0 ^ k1 ^ k2 ^ k3
    cdef Words x = Words(index, stream.row, <uint32_t>draw, draw >> 32)
    x = add_key(x, k0, k1, k2, k3)
    x = two_rounds(two_rounds(x, 10, 26, 11, 21), 13, 27, 23, 5)
    x = add_key(x, k1, k2, k3, k4 + 1)
    x = two_rounds(two_rounds(x, 6, 20, 17, 11), 25, 10, 18, 20)
    x = add_key(x, k2, k3, k4, k0 + 2)
    x = two_rounds(two_rounds(x, 10, 26, 11, 21), 13, 27, 23, 5)
    return add_key(x, k3, k4, k0, k1 + 3)


cdef inline float to_uniform(uint32_t bits) noexcept nogil:
    """A multiple of 2^-24 in [0, 1)."""
    return <float><int32_t>(bits >> 8) * <float>(1.0 / 16777216)


cdef inline void draw_bits(Stream stream, uint32_t use, out_words out) noexcept nogil:
    cdef int j
    cdef Words x
    for j in range(PANEL // 4):
        x = threefry(stream, stream.panel * (PANEL // 4) + j, use)
        out[j] = x.a
        out[j + PANEL // 4] = x.b
        out[j + PANEL // 2] = x.c
        out[j + 3 * PANEL // 4] = x.d


cdef inline void draw_binary(
    Stream stream, float low, in_floats means, out_floats out
) noexcept nogil:
    """Draw `low` or `low + 1`."""
    cdef uint32_t bits[PANEL]
    cdef int j
    draw_bits(stream, 0, bits)
    for j in range(PANEL):
        out[j] = low + (ONE if to_uniform(bits[j]) < means[j] - low else ZERO)


cdef inline void draw_normal(Stream stream, out_floats out) noexcept nogil:
    """Box and Muller's method, with an angle on a half circle and a random side."""
    cdef uint32_t bits[PANEL]
    cdef uint32_t angle_bits
    cdef float radius, angle
    cdef int j
    draw_bits(stream, 1, bits)
    for j in range(PANEL // 2):
        angle_bits = bits[j + PANEL // 2]
        radius = sqrtf(-TWO * fast_log(ONE - to_uniform(bits[j])))
        angle = <float>M_PI * (to_uniform(angle_bits) - HALF)
        out[j] = radius * small_sin(angle)
        out[j + PANEL // 2] = float_of(
            bits_of(radius * small_cos(angle)) ^ (angle_bits << 31)
        )


cdef enum:
    LARGE_RATE = 16


cdef inline void draw_poisson(
    Stream stream, in_floats rates, out_floats out
) noexcept nogil:
    """Walk up all the distribution functions together; redo the large rates singly."""
    cdef uint32_t bits[PANEL]
    cdef float left[PANEL]
    cdef float mass[PANEL]
    cdef float count = 0, per_count
    cdef int j, goes_on, any_goes_on = 1
    draw_bits(stream, 2, bits)
    for j in range(PANEL):
        mass[j] = fast_exp(-at_most(rates[j], LARGE_RATE))
        left[j] = to_uniform(bits[j]) if rates[j] < <float>LARGE_RATE else ZERO
        out[j] = 0
    while any_goes_on:
        count += ONE
        per_count = ONE / count
        any_goes_on = 0
        for j in range(PANEL):
            left[j] -= mass[j]
            mass[j] *= rates[j] * per_count
            # Rounding can leave a sliver that the tail never uses up.
            goes_on = (left[j] >= ZERO) & (mass[j] > <float>1e-9)
            out[j] += <float>goes_on
            any_goes_on |= goes_on
    for j in range(PANEL):
        if rates[j] >= <float>LARGE_RATE:
            out[j] = draw_large_poisson(stream, j, rates[j])


cdef inline float draw_large_poisson(Stream stream, int j, double rate) noexcept nogil:
    """Transformed rejection with squeeze (Hoermann 1993), exact for rates above 10."""
    cdef double b = 0.931 + 2.53 * sqrt(rate)
    cdef double a = -0.059 + 0.02483 * b
    cdef double u, v, edge, count, hat
    cdef uint32_t use = 3
    cdef Words x
    while True:
        x = threefry(stream, stream.panel * PANEL + j, use)
        use += 1
        u = (x.a + 0.5) / 4294967296.0 - 0.5
        v = (x.b + 0.5) / 4294967296.0
        edge = 0.5 - fabs(u)
        count = floor((2 * a / edge + b) * u + rate + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count < 0 or (edge < 0.013 and v > edge):
            continue
        hat = (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if log(v * hat) <= count * log(rate) - rate - lgamma(count + 1):
            return count
