# The two halves of a block Gibbs step.

from libc.stdint cimport int32_t, uint32_t

from ..headers cimport (
    AMX, PANEL, ZERO, Factor, RoundedRows, barrier, clip, in_floats, nonzero_bits,
    out_floats, transpose_pairs, transpose_tile,
)
from ..linalg.products cimport multiply
from ..linalg.rounding cimport TILE_PAIRS, RoundedWeights, multiply_rounded, round_rows
from ..team cimport Run, Worker, claim_tile, next_run, share_start, share_stop
from ..units.activations cimport GROUP
from ..units.groups cimport average_groups, draw_groups
from ..units.layers cimport (
    Block, Layer, index_row, keyed, load, respond, rows_of, set_states, units_in,
)
from ..units.randomness cimport Stream


cdef struct RBM:
    Layer visible, hidden
    float* weights  # a panel for every PANEL hidden units, a row for each visible one
    RoundedWeights rounded
    # Samplers that sum the hidden layer out keep each row's inputs here, or it is NULL.
    float* hidden_inputs


cdef struct Output:
    # Where a pass writes its means (or inputs), each row times its weight if given.
    float* values
    Py_ssize_t row_step, panel_step
    const float* row_weights
    bint inputs
    float* kept_inputs  # beside the means and laid out alike, or NULL


cdef inline Py_ssize_t tile_at(
    const RBM* rbm, Py_ssize_t hidden_panel, Py_ssize_t visible_panel
) noexcept nogil:
    """Where the PANEL x PANEL weights between two panels of units start."""
    return (hidden_panel * rbm.visible.n_panels + visible_panel) * PANEL * PANEL


cdef inline void up(
    const RBM* rbm,
    Worker* worker,
    int visible_row,
    int n_rows,
    bint sample,
    const Output* output,
) noexcept nogil:
    """From the visible states that start at `visible_row` to the hidden layer."""
    cdef Factor source = rows_of(&rbm.visible, visible_row)
    propagate(rbm, worker, source, &rbm.hidden, 0, n_rows, sample, output)


cdef inline void down(
    const RBM* rbm,
    Worker* worker,
    int visible_row,
    int n_rows,
    bint sample,
    const Output* output,
) noexcept nogil:
    """From the hidden states to the visible ones that start at `visible_row`."""
    cdef Factor source = rows_of(&rbm.hidden, 0)
    propagate(rbm, worker, source, &rbm.visible, visible_row, n_rows, sample, output)


cdef inline float* inputs_of(const RBM* rbm, Py_ssize_t row) noexcept nogil:
    return rbm.hidden_inputs + row * rbm.hidden.width


cdef inline void find_inputs(const RBM* rbm, Worker* worker, int n_rows) noexcept nogil:
    """Work out the `hidden_inputs` of the first visible states."""
    cdef Output output = Output(
        rbm.hidden_inputs, rbm.hidden.width, PANEL, NULL, True, NULL
    )
    up(rbm, worker, 0, n_rows, False, &output)


cdef inline void pass_means(
    const RBM* rbm,
    Worker* worker,
    const Block* block,
    bint goes_up,
    bint goes_down,
    bint gives_inputs,
    float* out,
) noexcept nogil:
    """Pass any number of rows up, or down, or up and then down, without sampling.

    It writes the means, or the inputs, of the layer that they end in.
    """
    cdef const Layer* hidden = &rbm.hidden
    cdef const Layer* source = &rbm.visible if goes_up else hidden
    cdef Py_ssize_t row, width = rbm.visible.size if goes_down else hidden.size
    cdef Output to_states = Output(
        hidden.states, hidden.stride, PANEL, NULL, False, NULL
    )
    cdef Output to_out = Output(NULL, width, PANEL, NULL, gives_inputs, NULL)
    cdef Run run = Run(0, 0, block.n_rows)
    while next_run(&run, hidden.capacity):
        to_out.values = out + run.first * width
        load(source, worker, block, run.first, run.size, False)
        if not goes_down:
            up(rbm, worker, 0, run.size, False, &to_out)
            continue
        if goes_up:
            up(rbm, worker, 0, run.size, False, &to_states)
            for row in range(
                share_start(worker, run.size), share_stop(worker, run.size)
            ):
                index_row(hidden, row)
            barrier()
        down(rbm, worker, 0, run.size, False, &to_out)
        if not gives_inputs:
            average_groups(&rbm.visible, worker, run.size, to_out.values)
            barrier()


cdef inline void propagate(
    const RBM* rbm,
    Worker* worker,
    Factor source,
    const Layer* target,
    int target_row,
    int n_rows,
    bint sample,
    const Output* output,
) noexcept nogil:
    # A tile is a band of rows of one panel. It is sampled while still in the cache.
    cdef float tile[PANEL * PANEL]
    cdef float steps[PANEL]
    cdef int isa = rbm.rounded.isa
    cdef int n_bands = (n_rows - 1) // PANEL + 1
    cdef int band_rows = (n_rows + n_bands - 1) // n_bands
    cdef Py_ssize_t n_tiles = <Py_ssize_t>target.n_panels * n_bands
    cdef Py_ssize_t index, panel = -1
    cdef const void* weights = NULL
    cdef int first, n, i
    cdef Factor band = source
    cdef RoundedRows rounded = rbm.rounded.states
    if isa:
        rounded.depth = source.depth
        round_rows(isa, &rounded, worker, source.values, source.row_step, n_rows)
        for i in range(PANEL):
            steps[i] = rbm.rounded.steps[0]
        if isa == AMX:  # its registers have 16 rows
            band_rows += -band_rows & 15
        barrier()

    while (index := claim_tile(worker, n_tiles)) >= 0:
        if index // n_bands != panel:
            panel = index // n_bands
            weights = weights_into(rbm, worker, target, panel)
        first = index % n_bands * band_rows
        n = min(band_rows, n_rows - first)
        if isa:
            multiply_rounded(isa, &rounded, first, n, <uint32_t*>weights, steps, tile)
        else:
            band.values = source.values + first * source.row_step
            band.nonzero = source.nonzero + first
            multiply(&band, n, <float*>weights, units_in(target, panel), tile)
        for i in range(n):
            finish_row(
                target, Stream(worker, first + i, panel),
                tile + i * PANEL, target_row, sample, output,
            )
    if sample and target.n_groups:
        barrier()
        draw_groups(target, worker, target_row, n_rows)
    worker.draw += sample
    barrier()


cdef inline const void* weights_into(
    const RBM* rbm, Worker* worker, const Layer* target, Py_ssize_t panel
) noexcept nogil:
    """The weights into one panel of units, with a row for each unit opposite."""
    cdef Py_ssize_t other, at = tile_at(rbm, panel, 0)
    if target == &rbm.hidden and rbm.rounded.isa:
        return rbm.rounded.pairs + at // 2
    if target == &rbm.hidden:
        return rbm.weights + at
    # Transposing on the way costs less than keeping a second copy up to date.
    for other in range(rbm.hidden.n_panels):
        at = tile_at(rbm, other, panel)
        if rbm.rounded.isa:
            transpose_pairs(
                rbm.rounded.pairs + at // 2,
                <uint32_t*>worker.scratch + other * TILE_PAIRS,
            )
        else:
            transpose_tile(
                rbm.weights + at, worker.scratch + other * PANEL * PANEL, PANEL
            )
    return worker.scratch


cdef inline void finish_row(
    const Layer* layer,
    Stream stream,
    in_floats products,
    int first_row,
    bint sample,
    const Output* output,
) noexcept nogil:
    cdef float inputs[PANEL]
    cdef float means[PANEL]
    cdef const float* bias = layer.bias + <Py_ssize_t>stream.panel * PANEL
    cdef Py_ssize_t at
    cdef int j
    for j in range(PANEL):
        inputs[j] = products[j] + bias[j]
    if sample:
        sample_row(layer, stream, inputs, first_row, means)
    elif not output.inputs:
        respond(layer, stream, inputs, means, NULL)
    if not output:
        return
    at = stream.row * output.row_step + stream.panel * output.panel_step
    write_scaled(
        &inputs[0] if output.inputs else &means[0],
        output.row_weights[stream.row] if output.row_weights else 1,
        units_in(layer, stream.panel),
        output.values + at,
    )
    if output.kept_inputs:
        write_scaled(inputs, 1, PANEL, output.kept_inputs + at)


cdef inline void sample_row(
    const Layer* layer, Stream stream, const float* inputs, int first_row, float* means
) noexcept nogil:
    cdef float tempered[PANEL]
    cdef float samples[PANEL]
    cdef const float* base
    cdef float beta
    cdef int j
    if layer.betas:
        base = layer.base + <Py_ssize_t>stream.panel * PANEL
        beta = layer.betas[stream.row]
        for j in range(PANEL):
            tempered[j] = base[j] + beta * (inputs[j] - base[j])
        inputs = tempered
    respond(layer, keyed(layer, stream), inputs, means, samples)
    set_states(layer, first_row + stream.row, stream.panel, samples)
    if layer.given:
        clamp(layer, stream.row, stream.panel, means)


cdef inline void clamp(
    const Layer* layer, Py_ssize_t row, Py_ssize_t panel, in_floats means
) noexcept nogil:
    """Restore the given states, and add up the means. `draw_group` does groups."""
    cdef Py_ssize_t j, first = panel * PANEL, at = row * layer.stride + first
    cdef out_floats states = layer.states + at
    cdef in_floats given = layer.given + at
    cdef const int32_t* kinds = layer.kinds + first
    cdef float mean
    for j in range(PANEL):
        if (given[j] == given[j]) & (kinds[j] != GROUP):
            states[j] = given[j]
    layer.nonzero[panel * layer.capacity + row] = nonzero_bits(states)
    if layer.sums:
        for j in range(PANEL):
            mean = clip(means[j], layer.low[first + j], layer.high[first + j])
            layer.sums[at + j] += mean if kinds[j] != GROUP else ZERO


cdef inline void write_scaled(
    in_floats values, float weight, int n, out_floats out
) noexcept nogil:
    cdef int j
    for j in range(n):
        out[j] = weight * values[j]
