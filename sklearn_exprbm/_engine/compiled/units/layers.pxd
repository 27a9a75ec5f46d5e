# A layer's units and their states for a few rows.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..headers cimport (
    HALF, PANEL, ZERO, Factor, at_least, barrier, clip, in_floats, nonzero_bits,
    out_floats,
)
from ..team cimport Worker, share_start, share_stop
from .activations cimport DRELU, TABLE, activate, draw, sample_fractions
from .antiderivatives cimport add_antiderivatives
from .drelu cimport Shape, Side, add_log_masses, draw_sides, find_sides, mix_sides
from .randomness cimport Stream
from .tables cimport Piece, add_looked_up, look_up


cdef struct Group:
    # Columns that are drawn together. `_list_groups` in cpu/layout.py writes these.
    int32_t start, stop
    int32_t total  # the most draws in a row, and those of a row that is missing
    int32_t first_bin, n_bins  # of an ordinal unit, whose columns are its ramps; or 0


cdef struct Layer:
    int size, n_panels
    Py_ssize_t width  # This is the size with its padding.
    # A value for each unit, padded to whole panels. Padding has low = high = 0.
    const int32_t* kinds
    const float* low
    const float* high
    float* bias
    float* noise_variance
    float* precision
    Shape shape  # of dReLU units
    const uint32_t* panel_kinds  # for each panel, a bit for each kind in it
    int only_kind  # or -1 if there are several
    const Piece* pieces
    const int32_t* first_pieces  # where each unit's table starts
    int n_groups
    const Group* groups
    const float* bin_positions  # the sum of each bin's ramps
    const float* bin_log_shares
    float* totals  # capacity x n_groups
    # States are multiplied by the precision, as they enter every product.
    float* states  # capacity x stride
    uint64_t* nonzero  # n_panels x capacity
    Py_ssize_t capacity, stride
    # In a tempered layer, each row's inputs go only beta of the way from the base.
    const float* betas  # or NULL
    const float* base
    # Each of these may be NULL.
    float* given  # like the states: their clamped values, or NaN where they are free
    float* sums  # like the states: each step adds the means
    const uint32_t* keys  # stand for the rows' numbers in their random streams


cdef struct Block:
    # Dense rows, or CSR if indptr is not NULL.
    Py_ssize_t n_rows
    const float* values
    const int64_t* indices
    const int64_t* indptr


cdef inline int units_in(const Layer* layer, Py_ssize_t panel) noexcept nogil:
    return min(<Py_ssize_t>PANEL, layer.size - panel * PANEL)


cdef inline void pad_row(in_floats values, int n, out_floats out) noexcept nogil:
    """Copy `n` values into one row of a panel, and fill the rest with zeros."""
    if n == PANEL:  # A copy of a constant size needs no call.
        memcpy(out, values, PANEL * sizeof(float))
    else:
        memset(out, 0, PANEL * sizeof(float))
        memcpy(out, values, n * sizeof(float))


cdef inline Factor rows_of(const Layer* layer, int first_row) noexcept nogil:
    return Factor(
        values=layer.states + first_row * layer.stride,
        row_step=layer.stride,
        depth_step=1,
        nonzero=layer.nonzero + first_row,
        word_step=layer.capacity,
        depth=layer.size,
    )


cdef inline void set_states(
    const Layer* layer, int row, Py_ssize_t panel, in_floats values
) noexcept nogil:
    cdef Py_ssize_t j, first = panel * PANEL
    cdef out_floats states = layer.states + row * layer.stride + first
    for j in range(PANEL):
        states[j] = layer.precision[first + j] * clip(
            values[j], layer.low[first + j], layer.high[first + j]
        )
    layer.nonzero[panel * layer.capacity + row] = nonzero_bits(states)


cdef inline void index_row(const Layer* layer, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t panel
    for panel in range(layer.n_panels):
        layer.nonzero[panel * layer.capacity + row] = nonzero_bits(
            layer.states + row * layer.stride + panel * PANEL
        )


cdef inline bint is_clamped(
    const Layer* layer, Py_ssize_t row, Py_ssize_t unit
) noexcept nogil:
    cdef Py_ssize_t at = row * layer.stride + unit
    return layer.given != NULL and layer.given[at] == layer.given[at]


cdef inline Stream keyed(const Layer* layer, Stream stream) noexcept nogil:
    if layer.keys:
        stream.row = layer.keys[stream.row]
    return stream


cdef inline void load(
    const Layer* layer,
    Worker* worker,
    const Block* block,
    Py_ssize_t first,
    int n_rows,
    bint sample,
) noexcept nogil:
    """Set the layer's first states to rows of the block, or to samples of them."""
    cdef float values[PANEL]
    cdef const float* source
    cdef Py_ssize_t row, panel
    for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
        if block.indptr == NULL:
            source = block.values + (first + row) * layer.size
        else:
            source = scatter(layer, block, first + row, row)
        for panel in range(layer.n_panels):
            pad_row(source + panel * PANEL, units_in(layer, panel), values)
            if sample:
                sample_fractions(
                    layer.kinds + panel * PANEL,
                    Stream(worker, row, panel),
                    values,
                )
            set_states(layer, row, panel, values)
        count_totals(layer, row)
    worker.draw += sample
    barrier()


cdef inline void count_totals(const Layer* layer, Py_ssize_t row) noexcept nogil:
    cdef const float* states = layer.states + row * layer.stride
    cdef float total
    cdef Py_ssize_t g, i
    for g in range(layer.n_groups):
        total = HALF  # to round it
        for i in range(layer.groups[g].start, layer.groups[g].stop):
            total += states[i]
        if not total < layer.groups[g].total:
            total = layer.groups[g].total
        layer.totals[row * layer.n_groups + g] = at_least(total, ZERO)


cdef inline const float* scatter(
    const Layer* layer, const Block* block, Py_ssize_t block_row, int row
) noexcept nogil:
    cdef float* dense = layer.states + row * layer.stride
    cdef int64_t k
    memset(dense, 0, layer.size * sizeof(float))
    for k in range(block.indptr[block_row], block.indptr[block_row + 1]):
        dense[block.indices[k]] = block.values[k]
    return dense


cdef inline void respond(
    const Layer* layer,
    Stream stream,
    const float* inputs,
    float* means,
    float* samples,
) noexcept nogil:
    """The means of one row of a panel, and samples unless `samples` is NULL."""
    cdef float variances[PANEL]
    cdef float other_means[PANEL]
    cdef float other_samples[PANEL]
    cdef const int32_t* kinds = layer.kinds + <Py_ssize_t>stream.panel * PANEL
    cdef uint32_t others = layer.panel_kinds[stream.panel] ^ (1U << kinds[0])
    cdef int j, kind = 0
    respond_as(layer, kinds[0], stream, inputs, means, variances, samples)
    # A panel of mixed units is worked out whole for each kind, which stays vectorised.
    while others >> kind:
        if (others >> kind) & 1:
            respond_as(
                layer, kind, stream, inputs, other_means, variances,
                other_samples if samples else NULL,
            )
            for j in range(PANEL):
                means[j] = other_means[j] if kinds[j] == kind else means[j]
            if samples:
                for j in range(PANEL):
                    samples[j] = other_samples[j] if kinds[j] == kind else samples[j]
        kind += 1


cdef inline void respond_as(
    const Layer* layer,
    int kind,
    Stream stream,
    const float* inputs,
    float* means,
    float* variances,
    float* samples,
) noexcept nogil:
    """The same, as if every unit of the panel were of one kind."""
    cdef Py_ssize_t at = <Py_ssize_t>stream.panel * PANEL
    cdef Side sides[2]
    if kind == TABLE:
        look_up(layer.pieces, layer.first_pieces + at, inputs, means, variances)
    elif kind == DRELU:
        find_sides(&layer.shape, at, inputs, sides)
        mix_sides(sides, means, variances)
    else:
        activate(kind, inputs, means, variances)
    if samples and kind == DRELU:
        draw_sides(sides, stream, samples)
    elif samples:
        draw(kind, stream, inputs, means, variances, layer.noise_variance + at, samples)


cdef inline void find_free_terms(
    const Layer* layer, const float* inputs, float* sums
) noexcept nogil:
    """Write F of a whole row as PANEL partial sums, which lose no small change."""
    memset(sums, 0, PANEL * sizeof(float))
    add_free_terms(layer, inputs, ZERO, inputs, sums)


cdef inline void add_free_terms(
    const Layer* layer, const float* start, float scale, const float* shift, float* sums
) noexcept nogil:
    """Add F(start + scale * shift) of a whole row to PANEL sums."""
    cdef Py_ssize_t panel
    if layer.only_kind not in (-1, TABLE, DRELU):
        add_antiderivatives(layer.only_kind, layer.n_panels, start, scale, shift, sums)
        return
    for panel in range(layer.n_panels):
        add_mixed_terms(
            layer, panel, start + panel * PANEL, scale, shift + panel * PANEL, sums
        )


cdef inline void add_mixed_terms(
    const Layer* layer,
    Py_ssize_t panel,
    const float* start,
    float scale,
    const float* shift,
    float* sums,
) noexcept nogil:
    """The same for one row of a panel, whatever kinds of unit it has."""
    cdef float x[PANEL]
    cdef float terms[PANEL]
    cdef const int32_t* kinds = layer.kinds + panel * PANEL
    cdef uint32_t present = layer.panel_kinds[panel]
    cdef int j, kind = 0
    for j in range(PANEL):
        x[j] = start[j] + scale * shift[j]
    while present >> kind:
        if (present >> kind) & 1:
            memset(terms, 0, sizeof(terms))
            if kind == TABLE:
                add_looked_up(
                    layer.pieces, layer.first_pieces + panel * PANEL, x, terms
                )
            elif kind == DRELU:
                add_log_masses(&layer.shape, panel * PANEL, x, terms)
            else:
                add_antiderivatives(kind, 1, x, ZERO, x, terms)
            for j in range(PANEL):
                sums[j] += terms[j] if kinds[j] == kind else ZERO
        kind += 1
