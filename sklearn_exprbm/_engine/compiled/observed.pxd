# Contrastive divergence on the observed cells alone, as in `_model/observed.py`.
#
# The work follows the cells. First each thread takes whole rows through both phases.
# Then each takes some of the columns that those rows touch, and updates them.
# The hidden bias here is that of the centred visible layer.

from libc.math cimport expf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from .activations cimport sample_fractions
from .contrastive cimport Chain, Schedule
from .flips cimport add_scaled
from .gibbs cimport Network, tile_at, write_scaled
from .gradients cimport (
    Learner, for_units, learn_hidden, means_of, move_weights, sum_hidden,
)
from .headers cimport (
    HALF, ONE, PANEL, barrier, clip, dot_row, in_floats, out_floats, prefetch, sqrtf,
    sum_row,
)
from .layers cimport Block, Layer, respond, units_in
from .optimizers cimport Optimizer, OwnParameter, ascend_one, for_update
from .randomness cimport Stream
from .team cimport Worker, share_start, share_stop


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
    const Network* net,
    const Learner* learner,
    Worker* worker,
    Chain chain,
    const Cells* cells,
    const Schedule* schedule,
) noexcept nogil:
    cdef Py_ssize_t i, first, row, panel, n = net.hidden.n_panels
    cdef Optimizer optimizer
    cdef int n_rows
    for i in range(schedule.n_micro_batches):
        first = schedule.bounds[i]
        n_rows = schedule.bounds[i + 1] - first
        for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
            learner.row_weights[row] = schedule.row_weights[first + row]
            learner.row_weights[n_rows + row] = -schedule.row_weights[first + row]
            contrast_row(net, learner, worker, chain, cells, first, row, n_rows)
        worker.draw += chain.samples_data + 2 * chain.n_steps
        barrier()
        learn_columns(
            net, learner, worker, cells, first, n_rows, schedule.learning_rates[i]
        )
        barrier()
        optimizer = for_update(
            learner.optimizer, schedule.learning_rates[i], schedule.n_updates + i
        )
        for panel in range(share_start(worker, n), share_stop(worker, n)):
            sum_hidden(net, learner, panel, n_rows, 2 * n_rows)
            learn_hidden(net, learner, optimizer, panel, schedule.batch_weights[i], 0)
        barrier()


cdef inline void contrast_row(
    const Network* net,
    const Learner* learner,
    const Worker* worker,
    Chain chain,
    const Cells* cells,
    Py_ssize_t first,
    int row,
    int n_rows,
) noexcept nogil:
    """Algorithm 1, for one row's own RBM."""
    cdef Stream stream = Stream(worker.seed, worker.draw, row, 0)
    cdef const float* states = cells.data
    cdef float* h = worker.scratch
    cdef int _step
    load_cells(&net.visible, cells, first + row, stream, chain.samples_data)
    stream.draw += chain.samples_data
    for _step in range(chain.n_steps):
        up_from_cells(
            net, learner, cells, states, first + row, stream, h,
            row if states == cells.data else -1,
        )
        stream.draw += 1
        down_to_cells(net, cells, first + row, stream, h)
        stream.draw += 1
        states = cells.fantasies
    up_from_cells(net, learner, cells, states, first + row, stream, NULL, n_rows + row)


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
        memset(values, 0, sizeof(values))
        write_scaled(cells.block.values + start, 1, n, values)
        if sample:
            gather(layer, cells.block.indices + start, n, &units)
            sample_fractions(units.kinds, stream, values)
        set_cells(layer, cells.block.indices + start, n, values, cells.data + start)
        start += PANEL
        stream.panel += 1


cdef inline void up_from_cells(
    const Network* net,
    const Learner* learner,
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
    for panel in range(net.hidden.n_panels):
        sum_weights(net, learner.visible.offset, cells, states, row, panel, inputs)
        for j in range(PANEL):
            inputs[j] = net.hidden.bias[panel * PANEL + j] + gain * inputs[j]
        stream.panel = panel
        if samples:
            drawn = samples + panel * PANEL
        respond(&net.hidden, stream, inputs, means, drawn)
        if samples:
            for j in range(PANEL):
                drawn[j] = means[j] + spread * (drawn[j] - means[j])
        if means_row >= 0:
            at = (panel * net.visible.capacity + means_row) * PANEL
            write_scaled(
                means, learner.row_weights[means_row], units_in(&net.hidden, panel),
                learner.hidden_means + at,
            )
            if learner.shapes.inputs:
                write_scaled(inputs, 1, PANEL, learner.shapes.inputs + at)


cdef inline void sum_weights(
    const Network* net,
    const float* offsets,
    const Cells* cells,
    const float* states,
    Py_ssize_t row,
    Py_ssize_t panel,
    out_floats out,
) noexcept nogil:
    cdef const float* weights = net.weights + tile_at(net, panel, 0)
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
    const Network* net, const Cells* cells, Py_ssize_t row, Stream stream, in_floats h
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
            inputs[j] = net.visible.bias[columns[j]] + weigh(net, columns[j], h)
        gather(&net.visible, columns, n, &units)
        respond(&units.layer, stream, inputs, means, samples)
        set_cells(&net.visible, columns, n, samples, cells.fantasies + start)
        start += PANEL
        # A gathered layer is one panel, so the next cells draw as another row would.
        stream.row += net.hidden.capacity


cdef inline float weigh(const Network* net, int64_t column, in_floats h) noexcept nogil:
    cdef float sums[PANEL]
    cdef const float* weights
    cdef Py_ssize_t panel
    cdef int j
    memset(sums, 0, sizeof(sums))
    for panel in range(net.hidden.n_panels):
        weights = net.weights + tile_at(net, panel, 0) + column * PANEL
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
    const Network* net,
    const Learner* learner,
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
                learn_column(net, learner, cells, waiting, n_rows, rate, i)
            waiting = i
    if waiting >= 0:
        learn_column(net, learner, cells, waiting, n_rows, rate, waiting)


cdef inline bint is_own(const Worker* worker, int64_t column) noexcept nogil:
    """Threads take turns by runs of columns, so that they share no cache line."""
    return <int>(column // 16) % worker.count == worker.index


cdef inline void learn_column(
    const Network* net,
    const Learner* learner,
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
        learner.optimizer, rate, <uint64_t>cells.n_updates[i]
    )
    cdef float step[PANEL]
    cdef float weight, difference = 0, squares = 0, coupling = 0, correction = 0
    cdef const float* offsets
    cdef Py_ssize_t panel, at
    cdef int64_t k = cells.latest[i]
    while k >= 0:
        weight = learner.row_weights[cells.rows[k]]
        difference += weight * (cells.data[k] - cells.fantasies[k])
        squares += weight * cells.data[k] * cells.data[k]
        squares -= weight * cells.fantasies[k] * cells.fantasies[k]
        k = cells.earlier[k]
    for panel in range(net.hidden.n_panels):
        at = tile_at(net, panel, 0) + following * PANEL
        fetch_row(net.weights, at)
        fetch_row(learner.weights.velocity, at)
        fetch_row(learner.weights.square, at)
        at = tile_at(net, panel, 0) + i * PANEL
        offsets = learner.hidden.offset + panel * PANEL
        sum_means(
            cells, i, learner.visible.offset[i], means_of(net, learner, panel), n_rows,
            step,
        )
        coupling += dot_row(net.weights + at, step)  # a Gaussian column's offset is 0
        if learner.center:
            add_scaled(offsets, -difference, PANEL, step)
        move_weights(learner, optimizer, at, step)
        if learner.center:
            correction += dot_row(step, offsets)
    if learner.noise.learned:
        learn_column_noise(
            &net.visible, &learner.noise.log_variance, for_units(learner, optimizer), i,
            HALF * net.visible.noise_variance[i] * squares
            - net.visible.bias[i] * difference - coupling,
        )
    ascend_one(optimizer, &learner.visible.bias, i, difference)
    net.visible.bias[i] -= correction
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
    const OwnParameter* own,
    Optimizer optimizer,
    int64_t i,
    float gradient,
) noexcept nogil:
    cdef float* log_variance = own.parameter.values + i
    ascend_one(optimizer, &own.parameter, i, gradient)
    log_variance[0] = clip(log_variance[0], own.floor[i], own.ceiling[i])
    layer.noise_variance[i] = expf(log_variance[0])
    layer.precision[i] = ONE / layer.noise_variance[i]
