# Contrastive divergence on the observed cells alone, as in `_model/observed.py`.
#
# The work follows the cells. First each thread takes whole rows through both phases.
# Then each takes some of the columns that those rows touch, and updates them.
# The hidden bias here is that of the centred visible layer.

from libc.math cimport expf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from ..headers cimport (
    HALF, ONE, PANEL, barrier, clip, dot_row, in_floats, out_floats, prefetch, sqrtf,
    sum_row,
)
from ..sampling.gibbs cimport RBM, tile_at, write_scaled
from ..sampling.levels cimport add_scaled
from ..team cimport Worker, share_start, share_stop
from ..units.activations cimport sample_fractions
from ..units.layers cimport Block, Layer, pad_row, respond, units_in
from ..units.randomness cimport Stream
from .contrastive cimport Chain, Batches
from .gradients cimport (
    Training, for_units, learn_hidden, means_of, move_weights, sum_hidden,
)
from .optimizers cimport Optimizer, Parameter, ascend_one, for_update


cdef enum:
    AHEAD = 8  # cells. Their columns lie too far apart for the processor to foresee.


cdef struct Cells:
    Block block  # CSR, whose stored cells are the observed ones
    const float* gains  # of each row
    # For each cell:
    float* data  # its state: the value times the precision
    float* fantasies  # the same, of the model's sample
    int32_t* rows  # within its batch
    int64_t* earlier  # the batch's cell before it in its column, or -1
    # For each column:
    int64_t* latest  # the batch's last cell in it, or -1
    float* n_updates  # for Adam, which corrects each by its own count


cdef struct Gathered:
    # The units of up to PANEL cells, side by side, so that they are drawn as a layer.
    Layer layer
    int32_t kinds[PANEL]
    int32_t first_pieces[PANEL]
    float noise_variance[PANEL]
    uint32_t present


cdef inline void train_on_cells(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    Chain chain,
    const Cells* cells,
    const Batches* batches,
) noexcept nogil:
    cdef Py_ssize_t i, first, row, panel, n = rbm.hidden.n_panels
    cdef Optimizer optimizer
    cdef int n_rows
    for i in range(batches.n_micro_batches):
        first = batches.bounds[i]
        n_rows = batches.bounds[i + 1] - first
        for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
            training.row_weights[row] = batches.row_weights[first + row]
            training.row_weights[n_rows + row] = -batches.row_weights[first + row]
            contrast_row(rbm, training, worker, chain, cells, first, row, n_rows)
        worker.draw += chain.samples_data + 2 * chain.n_steps
        barrier()
        learn_columns(
            rbm, training, worker, cells, first, n_rows, batches.learning_rates[i]
        )
        barrier()
        optimizer = for_update(
            training.optimizer, batches.learning_rates[i], batches.n_updates + i
        )
        for panel in range(share_start(worker, n), share_stop(worker, n)):
            sum_hidden(rbm, training, panel, n_rows, 2 * n_rows)
            learn_hidden(rbm, training, optimizer, panel, batches.batch_weights[i], 0)
        barrier()


cdef inline void contrast_row(
    const RBM* rbm,
    const Training* training,
    const Worker* worker,
    Chain chain,
    const Cells* cells,
    Py_ssize_t first,
    int row,
    int n_rows,
) noexcept nogil:
    """Algorithm 1, for one row's own RBM."""
    cdef Worker own = worker[0]  # Each row counts its draws from the same start.
    cdef Stream stream = Stream(&own, row, 0)
    cdef const float* states = cells.data
    cdef float* h = worker.scratch
    cdef int _step
    load_cells(&rbm.visible, cells, first + row, stream, chain.samples_data)
    own.draw += chain.samples_data
    for _step in range(chain.n_steps):
        up_from_cells(
            rbm, training, cells, states, first + row, stream, h,
            row if states == cells.data else -1,
        )
        own.draw += 1
        down_to_cells(rbm, cells, first + row, stream, h)
        own.draw += 1
        states = cells.fantasies
    up_from_cells(rbm, training, cells, states, first + row, stream, NULL, n_rows + row)


cdef inline void load_cells(
    const Layer* layer, const Cells* cells, Py_ssize_t row, Stream stream, bint sample
) noexcept nogil:
    cdef int64_t k, start = cells.block.indptr[row], stop = cells.block.indptr[row + 1]
    cdef float values[PANEL]
    cdef Gathered units
    cdef int n
    for k in range(start, stop):
        cells.rows[k] = stream.row
    while start < stop:
        n = min(<int64_t>PANEL, stop - start)
        pad_row(cells.block.values + start, n, values)
        if sample:
            gather(layer, cells.block.indices + start, n, &units)
            sample_fractions(units.kinds, stream, values)
        set_cells(layer, cells.block.indices + start, n, values, cells.data + start)
        start += PANEL
        stream.panel += 1


cdef inline void up_from_cells(
    const RBM* rbm,
    const Training* training,
    const Cells* cells,
    const float* states,
    Py_ssize_t row,
    Stream stream,
    float* samples,
    int means_row,
) noexcept nogil:
    """Draw `samples` unless NULL, and keep the means in `means_row` unless it is -1."""
    cdef float inputs[PANEL]
    cdef float means[PANEL]
    cdef float gain = cells.gains[row], spread = sqrtf(gain)
    cdef float* drawn = NULL
    cdef Py_ssize_t panel, at
    cdef int j
    for panel in range(rbm.hidden.n_panels):
        sum_weights(rbm, training.visible.offset, cells, states, row, panel, inputs)
        for j in range(PANEL):
            inputs[j] = rbm.hidden.bias[panel * PANEL + j] + gain * inputs[j]
        stream.panel = panel
        if samples:
            drawn = samples + panel * PANEL
        respond(&rbm.hidden, stream, inputs, means, drawn)
        if samples:
            for j in range(PANEL):
                drawn[j] = means[j] + spread * (drawn[j] - means[j])
        if means_row >= 0:
            at = (panel * rbm.visible.capacity + means_row) * PANEL
            write_scaled(
                means, training.row_weights[means_row], units_in(&rbm.hidden, panel),
                training.hidden_means + at,
            )
            if training.shapes.inputs:
                write_scaled(inputs, 1, PANEL, training.shapes.inputs + at)


cdef inline void sum_weights(
    const RBM* rbm,
    const float* offsets,
    const Cells* cells,
    const float* states,
    Py_ssize_t row,
    Py_ssize_t panel,
    out_floats out,
) noexcept nogil:
    cdef const float* weights = rbm.weights + tile_at(rbm, panel, 0)
    cdef int64_t k, i, stop = cells.block.indptr[row + 1]
    memset(out, 0, PANEL * sizeof(float))
    for k in range(cells.block.indptr[row], stop):
        fetch_row(weights, cells.block.indices[min(k + AHEAD, stop - 1)] * PANEL)
        i = cells.block.indices[k]
        add_scaled(weights + i * PANEL, states[k] - offsets[i], PANEL, out)


cdef inline void fetch_row(const float* values, Py_ssize_t at) noexcept nogil:
    cdef int line
    if values:
        for line in range(PANEL // 16):
            prefetch(values + at + 16 * line)


cdef inline void down_to_cells(
    const RBM* rbm, const Cells* cells, Py_ssize_t row, Stream stream, in_floats h
) noexcept nogil:
    cdef int64_t start = cells.block.indptr[row], stop = cells.block.indptr[row + 1]
    cdef const int64_t* columns
    cdef float inputs[PANEL]
    cdef float means[PANEL]
    cdef float samples[PANEL]
    cdef Gathered units
    cdef int j, n
    while start < stop:
        columns, n = cells.block.indices + start, min(<int64_t>PANEL, stop - start)
        memset(inputs, 0, sizeof(inputs))
        for j in range(n):
            inputs[j] = rbm.visible.bias[columns[j]] + weigh(rbm, columns[j], h)
        gather(&rbm.visible, columns, n, &units)
        respond(&units.layer, stream, inputs, means, samples)
        set_cells(&rbm.visible, columns, n, samples, cells.fantasies + start)
        start += PANEL
        # A gathered layer is one panel, so the next cells draw as another row would.
        stream.row += rbm.hidden.capacity


cdef inline float weigh(const RBM* rbm, int64_t column, in_floats h) noexcept nogil:
    cdef float sums[PANEL]
    cdef const float* weights
    cdef Py_ssize_t panel
    cdef int j
    memset(sums, 0, sizeof(sums))
    for panel in range(rbm.hidden.n_panels):
        weights = rbm.weights + tile_at(rbm, panel, 0) + column * PANEL
        for j in range(PANEL):
            sums[j] += weights[j] * h[panel * PANEL + j]
    return sum_row(sums)


cdef inline void gather(
    const Layer* layer, const int64_t* columns, int n, Gathered* out
) noexcept nogil:
    cdef int64_t i
    cdef int j
    out.present = 0
    for j in range(PANEL):
        i = columns[min(j, n - 1)]
        out.kinds[j], out.first_pieces[j] = layer.kinds[i], layer.first_pieces[i]
        out.noise_variance[j] = layer.noise_variance[i]
        out.present |= 1U << layer.kinds[i]
    out.layer = layer[0]
    out.layer.kinds, out.layer.first_pieces = out.kinds, out.first_pieces
    out.layer.noise_variance, out.layer.panel_kinds = out.noise_variance, &out.present


cdef inline void set_cells(
    const Layer* layer, const int64_t* columns, int n, in_floats values, out_floats out
) noexcept nogil:
    cdef int64_t i
    cdef int j
    for j in range(n):
        i = columns[j]
        out[j] = layer.precision[i] * clip(values[j], layer.low[i], layer.high[i])


cdef inline void learn_columns(
    const RBM* rbm,
    const Training* training,
    const Worker* worker,
    const Cells* cells,
    Py_ssize_t first,
    int n_rows,
    double rate,
) noexcept nogil:
    """Link this thread's cells by column, and update each column at its last one."""
    cdef const int64_t* columns = cells.block.indices
    cdef int64_t k, i, waiting = -1
    for k in range(cells.block.indptr[first], cells.block.indptr[first + n_rows]):
        i = columns[k]
        if is_own(worker, i):
            cells.earlier[k], cells.latest[i] = cells.latest[i], k
    for k in range(cells.block.indptr[first], cells.block.indptr[first + n_rows]):
        i = columns[k]
        if is_own(worker, i) and cells.latest[i] == k:
            if waiting >= 0:
                learn_column(rbm, training, cells, waiting, n_rows, rate, i)
            waiting = i
    if waiting >= 0:
        learn_column(rbm, training, cells, waiting, n_rows, rate, waiting)


cdef inline bint is_own(const Worker* worker, int64_t column) noexcept nogil:
    """Threads take turns by runs of columns, so that they share no cache line."""
    return <int>(column // 16) % worker.count == worker.index


cdef inline void learn_column(
    const RBM* rbm,
    const Training* training,
    const Cells* cells,
    int64_t i,
    int n_rows,
    double rate,
    int64_t following,
) noexcept nogil:
    """The gradient is that of `gradients.pxd`, over the rows that have the column.

    Meanwhile the `following` column is fetched from memory.
    """
    cdef Optimizer optimizer = for_update(
        training.optimizer, rate, <uint64_t>cells.n_updates[i]
    )
    cdef float step[PANEL]
    cdef float weight, difference = 0, squares = 0, coupling = 0, correction = 0
    cdef const float* offsets
    cdef Py_ssize_t panel, at
    cdef int64_t k = cells.latest[i]
    while k >= 0:
        weight = training.row_weights[cells.rows[k]]
        difference += weight * (cells.data[k] - cells.fantasies[k])
        squares += weight * cells.data[k] * cells.data[k]
        squares -= weight * cells.fantasies[k] * cells.fantasies[k]
        k = cells.earlier[k]
    for panel in range(rbm.hidden.n_panels):
        at = tile_at(rbm, panel, 0) + following * PANEL
        fetch_row(rbm.weights, at)
        fetch_row(training.weights.velocity, at)
        fetch_row(training.weights.square, at)
        at = tile_at(rbm, panel, 0) + i * PANEL
        offsets = training.hidden.offset + panel * PANEL
        sum_means(
            cells, i, training.visible.offset[i], means_of(rbm, training, panel),
            n_rows, step,
        )
        coupling += dot_row(rbm.weights + at, step)  # a Gaussian column's offset is 0
        if training.center:
            add_scaled(offsets, -difference, PANEL, step)
        move_weights(training, optimizer, at, step)
        if training.center:
            correction += dot_row(step, offsets)
    if training.noise.learned:
        learn_column_noise(
            &rbm.visible, &training.noise.log_variance, for_units(training, optimizer),
            i, HALF * rbm.visible.noise_variance[i] * squares
            - rbm.visible.bias[i] * difference - coupling,
        )
    ascend_one(optimizer, &training.visible.bias, i, difference)
    rbm.visible.bias[i] -= correction
    cells.latest[i] = -1
    cells.n_updates[i] += ONE


cdef inline void sum_means(
    const Cells* cells,
    int64_t column,
    float offset,
    const float* means,
    int n_rows,
    out_floats out,
) noexcept nogil:
    """Add up a column's centred states times their rows' weighted hidden means."""
    cdef int64_t k = cells.latest[column]
    cdef const float* own
    memset(out, 0, PANEL * sizeof(float))
    while k >= 0:
        own = means + cells.rows[k] * PANEL
        add_scaled(own, cells.data[k] - offset, PANEL, out)
        add_scaled(own + n_rows * PANEL, cells.fantasies[k] - offset, PANEL, out)
        k = cells.earlier[k]


cdef inline void learn_column_noise(
    const Layer* layer,
    const Parameter* own,
    Optimizer optimizer,
    int64_t i,
    float gradient,
) noexcept nogil:
    cdef float* log_variance = own.values + i
    ascend_one(optimizer, own, i, gradient)
    log_variance[0] = clip(log_variance[0], own.floor[i], own.ceiling[i])
    layer.noise_variance[i] = expf(log_variance[0])
    layer.precision[i] = ONE / layer.noise_variance[i]
