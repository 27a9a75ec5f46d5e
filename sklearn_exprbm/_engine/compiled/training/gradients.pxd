# The likelihood gradient from the two phases' states, and the update that it drives.
#
# With u the visible states (over their noise variance), h the hidden means, and <.> the
# weighted sum over the data less that over the model's samples:
#
#   weights         <u h'> - mu <h>' - <u> lambda' - l2 W
#   biases          <u> and <h>
#   log variance    variance <u^2> / 2 - bias <u> - sum_j W_ij <u_i h_j>
#
# mu and lambda are the centring offsets. The parameters are stored uncentred, so after
# the weights move by dW, the biases give back dW lambda and mu' dW.

from libc.math cimport INFINITY, expf
from libc.stdint cimport UINT64_MAX, uint64_t
from libc.string cimport memcpy, memset

from ..headers cimport (
    HALF, ONE, PANEL, ZERO, Factor, barrier, dot_row, in_floats, out_floats,
)
from ..linalg.outer cimport RoundedBatch, multiply_batch, round_hidden, round_visible
from ..linalg.products cimport is_zero_row, multiply, transpose_bits
from ..linalg.rounding cimport RoundedWeights, round_tile, settle_step
from ..sampling.gibbs cimport RBM, Output, tile_at
from ..team cimport Worker, claim_tile, share_start, share_stop
from ..units.activations cimport DRELU
from ..units.layers cimport Layer, units_in
from .optimizers cimport (
    Optimizer, Parameter, ascend, ascend_within, shrink, update_fast,
)
from .shapes cimport ShapeGradient, add_shape_gradient, learn_shape


cdef enum:
    SWEEP_PANELS = 8  # whose hidden means fit in the second cache together


cdef struct LayerGradient:
    # What learning keeps for each unit of a layer.
    Parameter bias
    float* offset
    float* difference  # <u> or <h>
    float* correction  # dW lambda or mu' dW, in a part for each panel opposite


cdef struct Noise:
    bint learned
    Parameter log_variance
    float* squares  # <u^2>
    float* coupling  # sum_j W_ij <u_i h_j>, in one part for each hidden panel


cdef struct Firing:
    # A hidden unit fires on a row if its mean there is above zero.
    const float* least_rates  # or NULL, if no unit is kept alive
    float cost
    float* weight  # of the batch's rows on which it fired
    float* rates  # the running share of the rows on which it fires


cdef struct Training:
    Optimizer optimizer
    Parameter weights
    LayerGradient visible, hidden
    Noise noise
    ShapeGradient shapes
    Firing firing
    bint center
    int n_fixed  # This many of the first hidden units keep their weights and biases.
    float unit_rate_factor  # the rate of noise and shapes, over that of the weights
    float l1, l2, sparsity_target, sparsity_cost, offset_rate
    # The data's rows, then the model's:
    float* row_weights  # negative for the model's
    float* hidden_means  # times the row's weight; a panel of `capacity` rows each
    uint64_t* column_nonzero  # the visible layer's bits, transposed
    float* activity  # weighted sum of the data's hidden means
    float* pending  # <u h'> so far, if a batch has several micro-batches, or NULL
    RoundedBatch rounded
    RoundedWeights rounded_with_fast


cdef inline Output means_output(
    const RBM* rbm, const Training* training, int first_row
) noexcept nogil:
    cdef float* inputs = training.shapes.inputs
    if inputs:
        inputs += first_row * PANEL
    return Output(
        values=training.hidden_means + first_row * PANEL,
        row_step=PANEL,
        panel_step=rbm.visible.capacity * PANEL,
        row_weights=training.row_weights + first_row,
        inputs=False,
        kept_inputs=inputs,
    )


cdef inline void learn(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    int n_data,
    int n_rows,
    const Optimizer* optimizer,
    float total_weight,
) noexcept nogil:
    """Add the visible states and hidden means that are in place to the gradient.

    The first `n_data` of the rows are the data's. With an `optimizer` they end a batch
    of `total_weight`, and the model is updated.
    """
    accumulate(rbm, training, worker, n_data, n_rows)
    learn_weights(rbm, training, worker, n_rows, optimizer)
    if optimizer:
        learn_units(rbm, training, worker, optimizer[0], total_weight)


cdef inline void accumulate(
    const RBM* rbm,
    const Training* training,
    const Worker* worker,
    int n_data,
    int n_rows,
) noexcept nogil:
    """Add rows, of which `n_data` are the data's, to the sums of single units."""
    cdef Py_ssize_t panel, n = rbm.visible.n_panels
    cdef Factor columns
    for panel in range(share_start(worker, n), share_stop(worker, n)):
        sum_visible(&rbm.visible, training, panel, n_rows)
        index_columns(&rbm.visible, training.column_nonzero, panel, n_rows)
        if rbm.rounded.isa:
            columns = columns_of(rbm, training, panel, n_rows)
            round_visible(&training.rounded, &columns, panel)
    n = rbm.hidden.n_panels
    for panel in range(share_start(worker, n), share_stop(worker, n)):
        sum_hidden(rbm, training, panel, n_data, n_rows)
        if rbm.rounded.isa:
            round_hidden(
                &training.rounded, means_of(rbm, training, panel), n_rows, panel
            )
    barrier()


cdef inline void sum_hidden(
    const RBM* rbm, const Training* training, Py_ssize_t panel, int n_data, int n_rows
) noexcept nogil:
    cdef const float* means = means_of(rbm, training, panel)
    cdef Py_ssize_t row, at = panel * PANEL
    sum_rows(means, n_data, training.activity + at)
    if training.firing.least_rates:
        count_firing(training, means, n_data, panel)
    sum_rows(means, n_rows, training.hidden.difference + at)
    if learns_shapes(rbm, training, panel):
        for row in range(n_rows):
            add_shape_gradient(
                &training.shapes, &rbm.hidden.shape, at,
                training.shapes.inputs + (panel * rbm.visible.capacity + row) * PANEL,
                training.row_weights[row], training.hidden.offset + at,
            )


cdef inline bint learns_shapes(
    const RBM* rbm, const Training* training, Py_ssize_t panel
) noexcept nogil:
    return training.shapes.inputs != NULL and rbm.hidden.panel_kinds[panel] >> DRELU & 1


cdef inline float* means_of(
    const RBM* rbm, const Training* training, Py_ssize_t panel
) noexcept nogil:
    return training.hidden_means + panel * rbm.visible.capacity * PANEL


cdef inline Factor columns_of(
    const RBM* rbm, const Training* training, Py_ssize_t panel, int n_rows
) noexcept nogil:
    return Factor(
        values=rbm.visible.states + panel * PANEL,
        row_step=1,
        depth_step=rbm.visible.stride,
        nonzero=training.column_nonzero + panel * PANEL,
        word_step=rbm.visible.width,
        depth=n_rows,
    )


cdef inline void sum_visible(
    const Layer* layer, const Training* training, Py_ssize_t panel, int n_rows
) noexcept nogil:
    cdef out_floats sums = training.visible.difference + panel * PANEL
    cdef out_floats squares = training.noise.squares + panel * PANEL
    cdef in_floats states
    cdef float weight
    cdef int row, j
    for row in range(n_rows):
        states = layer.states + row * layer.stride + panel * PANEL
        weight = training.row_weights[row]
        for j in range(PANEL):
            sums[j] += weight * states[j]
        if training.noise.learned:
            for j in range(PANEL):
                squares[j] += weight * states[j] * states[j]


cdef inline void sum_rows(in_floats rows, int n_rows, out_floats sums) noexcept nogil:
    cdef int row, j
    for row in range(n_rows):
        for j in range(PANEL):
            sums[j] += rows[row * PANEL + j]


cdef inline void count_firing(
    const Training* training, in_floats means, int n_rows, Py_ssize_t panel
) noexcept nogil:
    cdef out_floats sums = training.firing.weight + panel * PANEL
    cdef float weight
    cdef int row, j
    for row in range(n_rows):
        weight = training.row_weights[row]
        for j in range(PANEL):
            sums[j] += weight if means[row * PANEL + j] > ZERO else ZERO


cdef inline void index_columns(
    const Layer* layer, uint64_t* out, Py_ssize_t panel, int n_rows
) noexcept nogil:
    cdef uint64_t* bits
    cdef Py_ssize_t word
    for word in range((n_rows + 63) // 64):
        bits = out + (word * layer.n_panels + panel) * PANEL
        memset(bits, 0, 64 * sizeof(uint64_t))
        memcpy(
            bits,
            layer.nonzero + panel * layer.capacity + word * 64,
            min(64, n_rows - word * 64) * sizeof(uint64_t),
        )
        transpose_bits(bits)


cdef inline void learn_weights(
    const RBM* rbm,
    const Training* training,
    Worker* worker,
    int n_rows,
    const Optimizer* optimizer,
) noexcept nogil:
    """Work out <u h'> tile by tile; apply it at once, or keep it if no `optimizer`."""
    cdef float tile[PANEL * PANEL]
    cdef const Layer* visible = &rbm.visible
    cdef Py_ssize_t n_tiles = <Py_ssize_t>visible.n_panels * rbm.hidden.n_panels
    cdef Py_ssize_t index, v, h
    cdef float* pending
    cdef Factor columns
    cdef uint64_t changed = UINT64_MAX
    cdef int j
    while (index := claim_tile(worker, n_tiles)) >= 0:
        h, v = nth_tile(rbm, index)
        columns = columns_of(rbm, training, v, n_rows)
        if rbm.rounded.isa:
            multiply_batch(
                &training.rounded, &columns, units_in(visible, v), h, v, tile
            )
        else:
            multiply(
                &columns, units_in(visible, v), means_of(rbm, training, h),
                units_in(&rbm.hidden, h), tile,
            )
        if training.pending:
            pending = training.pending + tile_at(rbm, h, v)
            for j in range(units_in(visible, v) * PANEL):
                tile[j] += pending[j]
                pending[j] = ZERO if optimizer else tile[j]
        if optimizer and is_plain(training):
            changed = add_tile(rbm, &columns, optimizer.rate, h, v, tile)
        elif optimizer:
            apply_tile(rbm, training, optimizer[0], h, v, tile)
        if optimizer and rbm.rounded.isa:
            round_weights(rbm, training, h * visible.n_panels + v, changed)
    barrier()


cdef inline void round_weights(
    const RBM* rbm, const Training* training, Py_ssize_t tile, uint64_t rows
) noexcept nogil:
    round_tile(&rbm.rounded, rbm.weights, tile, rows)
    if training.weights.with_fast:
        round_tile(&training.rounded_with_fast, training.weights.with_fast, tile, rows)


cdef inline void settle_steps(
    const RBM* rbm, const Training* training, const Worker* worker
) noexcept nogil:
    settle_step(&rbm.rounded, rbm.weights, worker)
    if training.weights.with_fast:
        settle_step(&training.rounded_with_fast, training.weights.with_fast, worker)


cdef inline (Py_ssize_t, Py_ssize_t) nth_tile(
    const RBM* rbm, Py_ssize_t index
) noexcept nogil:
    """A tile's hidden and visible panel. Columns of the visible states are slow to
    fetch, so each sweep over them serves several hidden panels."""
    cdef Py_ssize_t n_visible = rbm.visible.n_panels
    cdef Py_ssize_t first = index // (SWEEP_PANELS * n_visible) * SWEEP_PANELS
    cdef Py_ssize_t width = min(<Py_ssize_t>SWEEP_PANELS, rbm.hidden.n_panels - first)
    index -= first * n_visible
    return first + index % width, index // width


cdef inline bint is_plain(const Training* training) noexcept nogil:
    """Whether a weight moves by the rate times these rows' <u h'> alone."""
    cdef const Optimizer* optimizer = &training.optimizer
    return not (
        optimizer.adam or optimizer.momentum or optimizer.clip < INFINITY
        or training.l1 or training.l2 or training.center or training.noise.learned
        or training.pending or training.weights.with_fast or training.n_fixed
    )


cdef inline uint64_t add_tile(
    const RBM* rbm,
    const Factor* columns,
    float rate,
    Py_ssize_t h,
    Py_ssize_t v,
    in_floats tile,
) noexcept nogil:
    """The plain update, which skips all-zero columns. Return a bit for the others."""
    cdef uint64_t changed = 0
    cdef out_floats weights = rbm.weights + tile_at(rbm, h, v)
    cdef Py_ssize_t row, j
    for row in range(units_in(&rbm.visible, v)):
        if not is_zero_row(columns, row):
            changed |= <uint64_t>1 << row
            for j in range(PANEL):
                weights[row * PANEL + j] += rate * tile[row * PANEL + j]
    return changed


cdef inline void apply_tile(
    const RBM* rbm,
    const Training* training,
    Optimizer optimizer,
    Py_ssize_t h,
    Py_ssize_t v,
    out_floats tile,
) noexcept nogil:
    cdef in_floats hidden_offset = training.hidden.offset + h * PANEL
    cdef in_floats hidden_difference = training.hidden.difference + h * PANEL
    cdef float correction[PANEL]
    cdef float* step
    cdef const float* weights
    cdef float offset, difference
    cdef Py_ssize_t row, at, part
    cdef size_t fixed_bytes = count_fixed(training, h) * sizeof(float)
    cdef float fixed[PANEL]
    cdef int j

    memset(correction, 0, sizeof(correction))
    for row in range(units_in(&rbm.visible, v)):
        step = tile + row * PANEL
        at = tile_at(rbm, h, v) + row * PANEL
        part = (h * rbm.visible.n_panels + v) * PANEL + row
        weights = rbm.weights + at
        offset = training.visible.offset[v * PANEL + row]
        difference = training.visible.difference[v * PANEL + row]
        if training.noise.learned:
            training.noise.coupling[part] = dot_row(weights, step)
        if training.center:
            for j in range(PANEL):
                step[j] -= offset * hidden_difference[j]
                step[j] -= difference * hidden_offset[j]
        if fixed_bytes:
            memcpy(fixed, weights, fixed_bytes)
        move_weights(training, optimizer, at, step)
        if fixed_bytes:
            memcpy(rbm.weights + at, fixed, fixed_bytes)
            memset(step, 0, fixed_bytes)
        if training.weights.with_fast:
            update_fast(optimizer, &training.weights, at, step)
        if training.center:
            training.visible.correction[part] = dot_row(step, hidden_offset)
            for j in range(PANEL):
                correction[j] += offset * step[j]
    if training.center:
        part = (v * rbm.hidden.n_panels + h) * PANEL
        memcpy(training.hidden.correction + part, correction, sizeof(correction))


cdef inline int count_fixed(const Training* training, Py_ssize_t panel) noexcept nogil:
    return min(max(training.n_fixed - panel * PANEL, 0), PANEL)


cdef inline void move_weights(
    const Training* training, Optimizer optimizer, Py_ssize_t at, out_floats step
) noexcept nogil:
    """Ascend with the penalties, and leave the step in place of the gradient."""
    ascend(optimizer, &training.weights, at, step, training.l2)
    if training.l1 > ZERO:
        shrink(optimizer, &training.weights, at, training.l1, step)


cdef inline Optimizer for_units(
    const Training* training, Optimizer optimizer
) noexcept nogil:
    optimizer.rate *= training.unit_rate_factor
    return optimizer


cdef inline void learn_units(
    const RBM* rbm,
    const Training* training,
    const Worker* worker,
    Optimizer optimizer,
    float total_weight,
) noexcept nogil:
    """Update the biases, noise and offsets, and clear the sums for the next batch."""
    cdef Py_ssize_t panel, n = rbm.visible.n_panels
    if rbm.rounded.isa:
        settle_steps(rbm, training, worker)
    for panel in range(share_start(worker, n), share_stop(worker, n)):
        if training.noise.learned:
            learn_noise(rbm, training, optimizer, panel)
        learn_bias(
            training, &training.visible, optimizer, panel, n, rbm.hidden.n_panels
        )
    n = rbm.hidden.n_panels
    for panel in range(share_start(worker, n), share_stop(worker, n)):
        learn_hidden(
            rbm, training, optimizer, panel, total_weight, rbm.visible.n_panels
        )
    barrier()


cdef inline void learn_hidden(
    const RBM* rbm,
    const Training* training,
    Optimizer optimizer,
    Py_ssize_t panel,
    float total_weight,
    int n_parts,
) noexcept nogil:
    cdef const Layer* layer = &rbm.hidden
    if learns_shapes(rbm, training, panel):
        learn_shape(
            &training.shapes, &layer.shape, for_units(training, optimizer),
            panel * PANEL, total_weight,
        )
    track_activity(layer, training, panel, total_weight)
    if training.firing.least_rates:
        keep_alive(layer, training, panel, total_weight)
    memset(
        training.hidden.difference + panel * PANEL, 0,
        count_fixed(training, panel) * sizeof(float),
    )
    learn_bias(training, &training.hidden, optimizer, panel, layer.n_panels, n_parts)


cdef inline void learn_bias(
    const Training* training,
    const LayerGradient* gradient,
    Optimizer optimizer,
    Py_ssize_t panel,
    int n_panels,
    int n_parts,
) noexcept nogil:
    cdef Py_ssize_t at = panel * PANEL
    cdef const float* correction = gradient.correction + at
    ascend(optimizer, &gradient.bias, at, gradient.difference + at, ZERO)
    if training.center:
        subtract_parts(correction, n_panels, n_parts, gradient.bias.values + at)
        subtract_parts(correction, n_panels, n_parts, gradient.difference + at)
    if gradient.bias.with_fast:
        update_fast(optimizer, &gradient.bias, at, gradient.difference + at)
    memset(gradient.difference + at, 0, PANEL * sizeof(float))


cdef inline void subtract_parts(
    in_floats parts, Py_ssize_t n_panels, int n_parts, out_floats out
) noexcept nogil:
    cdef int part, j
    for part in range(n_parts):
        for j in range(PANEL):
            out[j] -= parts[part * n_panels * PANEL + j]


cdef inline void track_activity(
    const Layer* layer, const Training* training, Py_ssize_t panel, float total_weight
) noexcept nogil:
    """Move the offsets to the mean activity, and add the sparsity penalty."""
    cdef out_floats activity = training.activity + panel * PANEL
    cdef out_floats offset = training.hidden.offset + panel * PANEL
    cdef out_floats difference = training.hidden.difference + panel * PANEL
    cdef float target = training.sparsity_target * total_weight
    cdef int j
    for j in range(units_in(layer, panel)):
        offset[j] += training.offset_rate * (activity[j] / total_weight - offset[j])
        difference[j] += training.sparsity_cost * (target - activity[j])
        activity[j] = ZERO


cdef inline void keep_alive(
    const Layer* layer, const Training* training, Py_ssize_t panel, float total_weight
) noexcept nogil:
    """Raise the biases of the units that fire on too few rows."""
    cdef const Firing* firing = &training.firing
    cdef in_floats least = firing.least_rates + panel * PANEL
    cdef out_floats weight = firing.weight + panel * PANEL
    cdef out_floats rates = firing.rates + panel * PANEL
    cdef out_floats difference = training.hidden.difference + panel * PANEL
    cdef float cost = firing.cost * total_weight
    cdef int j
    for j in range(units_in(layer, panel)):
        rates[j] += training.offset_rate * (weight[j] / total_weight - rates[j])
        difference[j] += cost * max(least[j] - rates[j], ZERO)
        weight[j] = ZERO


cdef inline void learn_noise(
    const RBM* rbm, const Training* training, Optimizer optimizer, Py_ssize_t panel
) noexcept nogil:
    cdef const Layer* layer = &rbm.visible
    cdef const Noise* noise = &training.noise
    cdef Py_ssize_t i, at = panel * PANEL
    cdef float* gradient = noise.log_variance.gradient
    for i in range(at, at + PANEL):
        gradient[i] = (
            HALF * layer.noise_variance[i] * noise.squares[i]
            - layer.bias[i] * training.visible.difference[i]
        )
        noise.squares[i] = ZERO
    subtract_parts(
        noise.coupling + at, layer.n_panels, rbm.hidden.n_panels, gradient + at
    )
    ascend_within(for_units(training, optimizer), &noise.log_variance, at)
    for i in range(at, at + PANEL):
        layer.noise_variance[i] = expf(noise.log_variance.values[i])
        layer.precision[i] = ONE / layer.noise_variance[i]
