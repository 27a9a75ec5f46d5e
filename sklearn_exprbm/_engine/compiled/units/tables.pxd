# Units that have no closed form here: a piece of polynomial for each range of inputs.
#
# The leading bits of the float |x| + 1/16 number the pieces, so they are narrow near
# zero and grow with |x|. `_engine.cpu.tables` builds them.

from libc.stdint cimport int32_t, uint32_t

from ..headers cimport (
    HALF, PANEL, THIRD, TWO, ZERO, at_least, bits_of, fabsf, in_floats, out_floats,
)


cdef enum:
    PIECE_SHIFT = 17  # leaves 64 pieces for each power of two
    LAST_PIECE = 17 * 64


cdef struct Piece:
    # In the distance from `start`, the mean is a quadratic and the variance a line.
    float start, mean, slope, bend, variance, variance_slope, antiderivative, unused


cdef inline void find_pieces(
    const int32_t* firsts, in_floats x, int32_t* out
) noexcept nogil:
    cdef uint32_t piece
    cdef int j
    for j in range(PANEL):
        piece = bits_of(fabsf(x[j]) + <float>0.0625) - bits_of(0.0625)
        piece = min(piece >> PIECE_SHIFT, <uint32_t>LAST_PIECE)
        out[j] = firsts[j] + 2 * piece + (x[j] <= ZERO)


cdef inline void look_up(
    const Piece* pieces,
    const int32_t* firsts,
    in_floats x,
    out_floats mean,
    out_floats variance,
) noexcept nogil:
    cdef int32_t numbers[PANEL]
    cdef const Piece* p
    cdef float d
    cdef int j
    find_pieces(firsts, x, numbers)
    for j in range(PANEL):
        p = pieces + numbers[j]
        d = x[j] - p.start
        mean[j] = p.mean + d * (p.slope + d * p.bend)
        variance[j] = at_least(p.variance + d * p.variance_slope, ZERO)


cdef inline void look_up_slopes(
    const Piece* pieces, const int32_t* firsts, in_floats x, out_floats slope
) noexcept nogil:
    cdef int32_t numbers[PANEL]
    cdef const Piece* p
    cdef int j
    find_pieces(firsts, x, numbers)
    for j in range(PANEL):
        p = pieces + numbers[j]
        slope[j] = at_least(p.slope + TWO * p.bend * (x[j] - p.start), ZERO)


cdef inline void add_looked_up(
    const Piece* pieces, const int32_t* firsts, in_floats x, out_floats sums
) noexcept nogil:
    """Add F(x) to the sums."""
    cdef int32_t numbers[PANEL]
    cdef const Piece* p
    cdef float d
    cdef int j
    find_pieces(firsts, x, numbers)
    for j in range(PANEL):
        p = pieces + numbers[j]
        d = x[j] - p.start
        sums[j] += p.antiderivative + d * (
            p.mean + d * (HALF * p.slope + d * THIRD * p.bend)
        )
