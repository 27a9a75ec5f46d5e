# The gradient's product <u h'> in 16 bits. Its depth is the rows of a batch.
#
# A product can only skip the zeros of its left factor, which is usually the visible
# layer. Gaussian columns have no zeros, so rectified hidden units go on the left in
# their place. Each tile then comes out transposed.

from libc.stdint cimport int32_t, uint16_t, uint32_t

from ..headers cimport (
    AMX, ONE, PANEL, ZERO, Factor, RoundedRows, sum_of_rows, transpose_tile,
)
from .products cimport density_of
from .rounding cimport multiply_rounded, round_columns, round_for_sums, round_panel


cdef struct RoundedBatch:
    int isa
    bint hidden_is_left
    RoundedRows columns  # This is the left factor.
    # The right factor has `panel_size` numbers and PANEL steps for each panel.
    Py_ssize_t panel_size
    uint32_t* pairs
    float* pair_steps
    # Where the visible states are bits, the product is a sum, which is faster still.
    uint16_t* summands  # or NULL, if no unit is binary
    float* summand_steps
    int32_t* is_sum  # for each visible panel


cdef inline void round_factor(
    const RoundedBatch* batch,
    bint is_left,
    const float* values,
    Py_ssize_t stride,
    int n_rows,
    Py_ssize_t panel,
) noexcept nogil:
    """Round the values of one panel of units, whose rows are `stride` apart."""
    cdef RoundedRows columns = batch.columns
    if is_left:
        columns.depth = n_rows
        round_columns(batch.isa, &columns, panel * PANEL, values, stride)
    else:
        round_panel(
            batch.isa, values, stride, n_rows, pairs_of(batch, panel),
            batch.pair_steps + panel * PANEL,
        )


cdef inline uint32_t* pairs_of(
    const RoundedBatch* batch, Py_ssize_t panel
) noexcept nogil:
    return batch.pairs + panel * batch.panel_size // 2


cdef inline void round_visible(
    const RoundedBatch* batch, const Factor* columns, Py_ssize_t panel
) noexcept nogil:
    batch.is_sum[panel] = (
        batch.summands != NULL
        and (batch.isa != AMX or density_of(columns, PANEL) < 0.2)
        and are_bits(columns)
    )
    if not batch.is_sum[panel]:
        round_factor(
            batch, not batch.hidden_is_left, columns.values, columns.depth_step,
            columns.depth, panel,
        )


cdef inline bint are_bits(const Factor* columns) noexcept nogil:
    cdef Py_ssize_t row, j
    cdef int n_others = 0
    cdef float x
    for row in range(columns.depth):
        for j in range(PANEL):
            x = columns.values[row * columns.depth_step + j]
            n_others += (x != ZERO) & (x != ONE)
    return n_others == 0


cdef inline void round_hidden(
    const RoundedBatch* batch, const float* means, int n_rows, Py_ssize_t panel
) noexcept nogil:
    cdef Py_ssize_t at = panel * batch.panel_size
    round_factor(batch, batch.hidden_is_left, means, PANEL, n_rows, panel)
    if batch.summands:
        round_for_sums(
            means, n_rows, batch.summands + at, batch.summand_steps + panel * PANEL
        )


cdef inline void multiply_batch(
    const RoundedBatch* batch,
    const Factor* columns,
    int n_columns,
    Py_ssize_t h,
    Py_ssize_t v,
    float* tile,
) noexcept nogil:
    """Write the tile between a hidden panel and a visible one."""
    cdef RoundedRows rounded = batch.columns
    cdef Py_ssize_t at = h * batch.panel_size
    cdef float transposed[PANEL * PANEL]
    cdef int i
    rounded.depth = columns.depth
    if batch.is_sum[v]:
        for i in range(n_columns):
            sum_of_rows(
                columns, i, batch.summands + at, batch.summand_steps + h * PANEL,
                tile + i * PANEL,
            )
    elif batch.hidden_is_left:
        multiply_rounded(
            batch.isa, &rounded, h * PANEL, PANEL, pairs_of(batch, v),
            batch.pair_steps + v * PANEL, transposed,
        )
        transpose_tile(transposed, tile, PANEL)
    else:
        multiply_rounded(
            batch.isa, &rounded, v * PANEL, n_columns, pairs_of(batch, h),
            batch.pair_steps + h * PANEL, tile,
        )
