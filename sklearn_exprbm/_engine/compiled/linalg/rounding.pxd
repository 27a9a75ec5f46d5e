# Rounding the factors of a product to 16 bits, and the product of such factors.
#
# bfloat16 has the range of float32. An int16 counts steps, and a step is the power of
# two at which nothing can overflow: on the right the largest value is under 2^15 steps,
# and on the left the sum of a slab's sizes is. So no sum of products reaches 2^31.
# A value that is not finite makes its step infinite, and so is not lost.
#
# The step follows the data, because a fixed int16 step failed on counts. AMX takes no
# int16, which is why there is bfloat16 too.

from libc.stdint cimport UINT64_MAX, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..headers cimport (
    AMX, ONE, PANEL, SLAB, VNNI, ZERO, RoundedRows, amx_product, at_least, bits_of,
    count_bits, fabsf, float_of, in_floats, in_words, nonzero_pairs, out_floats,
    out_halves, out_words, slab_product, sum_row, transpose_tile,
)
from ..team cimport Worker, share_start, share_stop


cdef enum:
    TILE_PAIRS = PANEL * PANEL // 2


cdef struct RoundedWeights:
    # A copy of a network's weights. They share one step, since both passes read them.
    int isa  # FLOAT32 if there is no copy
    uint32_t* pairs
    Py_ssize_t n_tiles
    uint32_t* largest  # the `size_bits` of the largest weight in each row of pairs
    float* steps  # at which each tile was rounded
    RoundedRows states  # room for the layer that a pass starts from


cdef inline uint32_t size_bits(float x) noexcept nogil:
    """These sort as the sizes do, with NaN last."""
    return bits_of(x) & 0x7FFFFFFFU


cdef inline float step_for(float size) noexcept nogil:
    """The margin keeps a value from being rounded up to 2^15 steps."""
    cdef uint32_t exponent = bits_of(size * <float>1.001) & 0x7F800000U
    return float_of(max(exponent, bits_of(1e-30) & 0x7F800000U)) / <float>16384


cdef inline uint32_t to_int16(float steps) noexcept nogil:
    """Adding 1.5 * 2^23 leaves the nearest whole number in the low half."""
    return bits_of(steps + <float>12582912.0)


cdef inline uint32_t to_bfloat16(float x) noexcept nogil:
    """The nearest is in the high half."""
    return bits_of(x) + 0x8000U


cdef inline void round_slab(
    int isa, const RoundedRows* rows, Py_ssize_t row, in_floats values, int n
) noexcept nogil:
    """Round `n` values of a left factor, which zeros follow up to a whole panel."""
    cdef uint32_t* pairs = rows.pairs + row * rows.stride
    cdef uint64_t low = 0, high = 0
    cdef int k, n_padded = (n + 31) // 32 * 32
    rows.steps[row] = round_values(isa, values, n_padded, <out_halves>pairs)
    for k in range(min(n_padded // 32, 4)):
        low |= nonzero_pairs(pairs + 16 * k) << (16 * k)
    for k in range(n_padded // 32 - 4):
        high |= nonzero_pairs(pairs + 64 + 16 * k) << (16 * k)
    rows.nonzero[2 * row], rows.nonzero[2 * row + 1] = low, high


cdef inline float round_values(
    int isa, in_floats values, int n, out_halves out
) noexcept nogil:
    cdef float sizes[PANEL]
    cdef float step, scale
    cdef int k, j
    if isa == AMX:
        for k in range(n):
            out[k] = to_bfloat16(values[k]) >> 16
        return ONE
    for j in range(PANEL):
        sizes[j] = fabsf(values[j])
    for k in range(1, (n + PANEL - 1) // PANEL):
        for j in range(PANEL):
            sizes[j] += fabsf(values[k * PANEL + j])
    step = step_for(sum_row(sizes))
    scale = ONE / step
    for k in range(n):
        out[k] = <uint16_t>to_int16(scale * values[k])
    return step


cdef inline void round_rows(
    int isa,
    const RoundedRows* rows,
    const Worker* worker,
    const float* values,
    Py_ssize_t stride,
    int n_rows,
) noexcept nogil:
    cdef Py_ssize_t row, slab
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        for slab in range(count_slabs(rows)):
            round_slab(
                isa, rows, slab * rows.capacity + row,
                values + row * stride + slab * SLAB, depth_of(rows, slab),
            )


cdef inline void round_columns(
    int isa,
    const RoundedRows* columns,
    Py_ssize_t first,
    const float* values,
    Py_ssize_t stride,
) noexcept nogil:
    """Round PANEL columns of a matrix into the rows of a left factor from `first`."""
    cdef float tile[PANEL * PANEL]
    cdef float turned[PANEL * SLAB]
    cdef Py_ssize_t slab, part, i, n
    for slab in range(count_slabs(columns)):
        for part in range((depth_of(columns, slab) + PANEL - 1) // PANEL):
            n = min(<Py_ssize_t>PANEL, depth_of(columns, slab) - part * PANEL)
            for i in range(n):
                memcpy(
                    tile + i * PANEL,
                    values + (slab * SLAB + part * PANEL + i) * stride,
                    PANEL * sizeof(float),
                )
            memset(tile + n * PANEL, 0, (PANEL - n) * PANEL * sizeof(float))
            transpose_tile(tile, turned + part * PANEL, SLAB)
        for i in range(PANEL):
            round_slab(
                isa, columns, slab * columns.capacity + first + i,
                turned + i * SLAB, depth_of(columns, slab),
            )


cdef inline Py_ssize_t count_slabs(const RoundedRows* rows) noexcept nogil:
    return (<Py_ssize_t>rows.depth + SLAB - 1) // SLAB


cdef inline int depth_of(const RoundedRows* rows, Py_ssize_t slab) noexcept nogil:
    return min(<Py_ssize_t>SLAB, rows.depth - slab * SLAB)


cdef inline void pair_rows(
    int isa, in_floats even, in_floats odd, in_floats scales, out_words out
) noexcept nogil:
    """Round two rows of a panel into one of pairs."""
    cdef int j
    if isa == AMX:
        for j in range(PANEL):
            out[j] = to_bfloat16(even[j]) >> 16 | to_bfloat16(odd[j]) & 0xFFFF0000U
    else:
        for j in range(PANEL):
            out[j] = (
                to_int16(scales[j] * even[j]) & 0xFFFFU
                | to_int16(scales[j] * odd[j]) << 16
            )


cdef inline void round_panel(
    int isa,
    in_floats panel,
    Py_ssize_t stride,
    int n_rows,
    out_words pairs,
    out_floats steps,
) noexcept nogil:
    """Round a right factor, with a step for each column, and zeros up to 32 rows."""
    cdef uint32_t largest[PANEL]
    cdef float scales[PANEL]
    cdef float zeros[PANEL]
    cdef Py_ssize_t i, j, n_pairs = (n_rows + 1) // 2
    for j in range(PANEL):
        largest[j], zeros[j] = 0, ZERO
    for i in range(0 if isa == AMX else n_rows):
        for j in range(PANEL):
            largest[j] = max(largest[j], size_bits(panel[i * stride + j]))
    for j in range(PANEL):
        steps[j] = step_for(float_of(largest[j]))
        scales[j] = ONE / steps[j]
    for i in range(n_pairs):
        pair_rows(
            isa, panel + 2 * i * stride,
            panel + (2 * i + 1) * stride if 2 * i + 1 < n_rows else &zeros[0],
            scales, pairs + i * PANEL,
        )
    memset(pairs + n_pairs * PANEL, 0, (-n_pairs & 15) * PANEL * sizeof(uint32_t))


cdef inline void round_for_sums(
    in_floats panel, int n_rows, out_halves out, out_floats steps
) noexcept nogil:
    """Round a right factor so that any of its rows can be added up in an int16."""
    cdef float gains[PANEL]
    cdef float losses[PANEL]
    cdef float scales[PANEL]
    cdef Py_ssize_t i, j
    for j in range(PANEL):
        gains[j] = losses[j] = ZERO
    for i in range(n_rows):
        for j in range(PANEL):
            gains[j] += at_least(panel[i * PANEL + j], ZERO)
            losses[j] += at_least(-panel[i * PANEL + j], ZERO)
    for j in range(PANEL):  # each of up to 512 rows may be rounded up by half a step
        steps[j] = at_least(at_least(gains[j], losses[j]), <float>1e-30) / <float>32500
        scales[j] = ONE / steps[j]
    for i in range(n_rows):
        for j in range(PANEL):
            out[i * PANEL + j] = <uint16_t>to_int16(scales[j] * panel[i * PANEL + j])


cdef inline void round_tile(
    const RoundedWeights* rounded, const float* weights, Py_ssize_t tile, uint64_t rows
) noexcept nogil:
    """Round the `rows` of a tile, at a step that `settle_step` may find outdated."""
    cdef uint32_t largest
    cdef Py_ssize_t i, j, at
    pair_tile(rounded, weights, tile, rows)
    for i in range(0 if rounded.isa == AMX else PANEL // 2):
        if (rows >> 2 * i) & 3:
            at, largest = tile * (PANEL // 2) + i, 0
            for j in range(2 * PANEL):
                largest = max(largest, size_bits(weights[2 * at * PANEL + j]))
            rounded.largest[at] = largest


cdef inline void pair_tile(
    const RoundedWeights* rounded, const float* weights, Py_ssize_t tile, uint64_t rows
) noexcept nogil:
    cdef float scales[PANEL]
    cdef Py_ssize_t i
    weights += tile * PANEL * PANEL
    for i in range(PANEL):
        scales[i] = ONE / rounded.steps[tile]
    for i in range(PANEL // 2):
        if (rows >> 2 * i) & 3:
            pair_rows(
                rounded.isa, weights + 2 * i * PANEL, weights + (2 * i + 1) * PANEL,
                scales, rounded.pairs + tile * TILE_PAIRS + i * PANEL,
            )


cdef inline void settle_step(
    const RoundedWeights* rounded, const float* weights, const Worker* worker
) noexcept nogil:
    """Round again if the largest weight has crossed a power of two, which is rare.

    So the copy depends on the weights alone, and not on how they got there.
    """
    cdef Py_ssize_t i, tile, n = rounded.n_tiles
    cdef uint32_t largest = 0
    cdef float step
    if rounded.isa == AMX:
        return
    for i in range(n * (PANEL // 2)):
        largest = max(largest, rounded.largest[i])
    step = step_for(float_of(largest))
    for tile in range(share_start(worker, n), share_stop(worker, n)):
        if rounded.steps[tile] != step:
            rounded.steps[tile] = step
            pair_tile(rounded, weights, tile, UINT64_MAX)


cdef inline void multiply_rounded(
    int isa,
    const RoundedRows* left,
    Py_ssize_t first,
    int n_rows,
    in_words panel,
    in_floats steps,
    out_floats out,
) noexcept nogil:
    """out = up to PANEL rows of left @ panel, skipping zeros if there are enough."""
    cdef Py_ssize_t slab, i, n_nonzero = 0
    cdef const uint64_t* bits
    cdef bint is_sparse
    cdef double share
    for slab in range(count_slabs(left)):
        bits = left.nonzero + 2 * (slab * left.capacity + first)
        for i in range(2 * n_rows):
            n_nonzero += count_bits(bits[i])
    # Skipping was measured to pay if under this share of the pairs are not zero. The
    # share is lower for instructions that have a faster dense product.
    share = 0.06 if isa == AMX else 0.6 if isa == VNNI else 0.8
    is_sparse = 2 * n_nonzero < share * n_rows * left.depth
    if isa == AMX and not is_sparse:
        amx_product(left, first, n_rows, panel, out)
        return
    for slab in range(count_slabs(left)):
        slab_product(
            isa, is_sparse, left, slab * left.capacity + first, n_rows,
            (depth_of(left, slab) + 1) // 2, panel + slab * (SLAB // 2) * PANEL, steps,
            slab > 0, out,
        )
