# From the arrays that Python lays out to the structs that point into them.

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from .headers cimport FLOAT32, RoundedRows
from .linalg.outer cimport RoundedBatch
from .linalg.rounding cimport RoundedWeights
from .sampling.conditional cimport Conditional
from .sampling.gibbs cimport RBM
from .sampling.pooling cimport Axis, Pooling
from .sampling.replicas cimport Replicas
from .training.gradients cimport Firing, LayerGradient, Training, Noise
from .training.observed cimport Cells
from .training.optimizers cimport Optimizer, OwnParameter, Parameter
from .training.shapes cimport ShapeGradient
from .units.drelu cimport Shape
from .units.layers cimport Block, Group, Layer
from .units.tables cimport Piece


cdef inline float* floats(array) except? NULL:
    """The start of a contiguous float32 array, or NULL for None."""
    if array is None:
        return NULL
    if not array.flags.c_contiguous:
        raise ValueError("The engine takes contiguous arrays.")
    cdef const float[::1] flat = array.reshape(-1)
    return <float*>&flat[0]


cdef inline uint32_t* pairs(array) except? NULL:
    return NULL if array is None else <uint32_t*>floats(array.view("float32"))


cdef inline uint64_t* words(array) except NULL:
    cdef uint64_t[:, ::1] view = array
    return &view[0, 0]


cdef inline Block as_block(block) except *:
    cdef const int64_t[::1] indices, indptr
    if block.indptr is None:
        return Block(floats(block.values), NULL, NULL)
    indices, indptr = block.indices, block.indptr
    return Block(floats(block.values), &indices[0], &indptr[0])


cdef inline Cells as_cells(arrays) except *:
    cdef int32_t[::1] rows = arrays.rows
    cdef int64_t[::1] earlier = arrays.earlier, latest = arrays.latest
    return Cells(
        as_block(arrays.block), floats(arrays.gains), floats(arrays.data),
        floats(arrays.fantasies), &rows[0], &earlier[0], &latest[0],
        floats(arrays.n_updates),
    )


cdef inline Shape as_shape(arrays) except *:
    cdef Shape shape
    for s, side in enumerate(["above", "below"]):
        shape.curvatures[s] = floats(arrays.get(f"curvature_{side}"))
        shape.thresholds[s] = floats(arrays.get(f"threshold_{side}"))
    return shape


cdef inline Layer as_layer(arrays) except *:
    cdef const int32_t[::1] kinds = arrays.kinds
    cdef const uint32_t[::1] panel_kinds = arrays.panel_kinds
    cdef const int32_t[::1] first_pieces = arrays.first_pieces
    cdef const int32_t[:, ::1] groups = arrays.groups
    cdef const uint32_t[::1] keys = arrays.keys
    cdef const uint32_t* first_key = NULL
    if arrays.keys is not None:
        first_key = &keys[0]
    return Layer(
        size=arrays.size,
        n_panels=panel_kinds.shape[0],
        kinds=&kinds[0],
        low=floats(arrays.low),
        high=floats(arrays.high),
        bias=floats(arrays.bias),
        noise_variance=floats(arrays.noise_variance),
        precision=floats(arrays.precision),
        shape=as_shape(arrays.shapes),
        panel_kinds=&panel_kinds[0],
        only_kind=arrays.only_kind,
        pieces=<const Piece*>floats(arrays.pieces),
        first_pieces=&first_pieces[0],
        n_groups=groups.shape[0],
        groups=<const Group*>&groups[0, 0],
        bin_positions=floats(arrays.bin_positions),
        bin_log_shares=floats(arrays.bin_log_shares),
        totals=floats(arrays.totals),
        states=floats(arrays.states),
        nonzero=words(arrays.nonzero),
        capacity=arrays.states.shape[0],
        stride=arrays.states.shape[1],
        betas=NULL,
        base=NULL,
        given=floats(arrays.given),
        sums=floats(arrays.sums),
        keys=first_key,
    )


cdef inline RoundedRows as_rounded_rows(arrays) except *:
    if arrays is None:
        return RoundedRows(NULL, NULL, NULL, 0, 0, 0)
    return RoundedRows(
        pairs(arrays.pairs), words(arrays.nonzero), floats(arrays.steps),
        arrays.pairs.shape[1], arrays.pairs.shape[2], 0,
    )


cdef inline RoundedWeights as_rounded_weights(arrays) except *:
    if arrays is None:
        return RoundedWeights(FLOAT32, NULL, 0, NULL, NULL, as_rounded_rows(None))
    return RoundedWeights(
        arrays.isa, pairs(arrays.pairs), len(arrays.steps), pairs(arrays.largest),
        floats(arrays.steps), as_rounded_rows(arrays.states),
    )


cdef inline RoundedBatch as_rounded_batch(arrays) except *:
    if arrays is None:
        return RoundedBatch(
            FLOAT32, False, as_rounded_rows(None), 0, NULL, NULL, NULL, NULL, NULL
        )
    return RoundedBatch(
        isa=arrays.isa,
        hidden_is_left=arrays.hidden_is_left,
        columns=as_rounded_rows(arrays.columns),
        panel_size=2 * arrays.pairs[0].size,
        pairs=pairs(arrays.pairs),
        pair_steps=floats(arrays.pair_steps),
        summands=<uint16_t*>pairs(arrays.summands),
        summand_steps=floats(arrays.summand_steps),
        is_sum=<int32_t*>pairs(arrays.is_sum),
    )


cdef inline RBM as_rbm(arrays) except *:
    return RBM(
        as_layer(arrays.visible),
        as_layer(arrays.hidden),
        floats(arrays.weights),
        as_rounded_weights(arrays.rounded),
    )


cdef inline Replicas as_replicas(arrays) except *:
    cdef double[::1] log_weights = arrays.log_weights
    cdef int32_t[:, ::1] holders = arrays.holders
    cdef RBM rbm = as_rbm(arrays)
    rbm.visible.betas = rbm.hidden.betas = floats(arrays.betas)
    rbm.visible.base = floats(arrays.visible_base)
    rbm.hidden.base = floats(arrays.hidden_base)
    return Replicas(
        rbm=rbm,
        flips=arrays.flips,
        betas=floats(arrays.betas),
        hidden_inputs=floats(arrays.hidden_inputs),
        log_weights=&log_weights[0],
        n_rungs=holders.shape[1],
        holders=&holders[0, 0],
    )


cdef inline Conditional as_conditional(arrays, const RBM* rbm) except *:
    cdef const int32_t[:, ::1] variables = arrays.variables
    return Conditional(
        rbm, variables.shape[0], <const Group*>&variables[0, 0],
        floats(arrays.positions), floats(arrays.log_shares),
        floats(arrays.hidden_inputs), 0, 0,
    )


cdef inline Pooling as_pooling(arrays, double[:, ::1] totals) except *:
    cdef Axis y = arrays.y, x = arrays.x
    return Pooling(
        y, x, arrays.n_channels, arrays.pooling == "max", arrays.pooling == "share",
        arrays.removes_baseline,
        floats(arrays.offset), floats(arrays.gain), &totals[0, 0],
    )


cdef inline Parameter as_parameter(arrays) except *:
    return Parameter(
        floats(arrays.values),
        floats(arrays.velocity),
        floats(arrays.square),
        floats(arrays.with_fast),
    )


cdef inline OwnParameter as_own_parameter(arrays) except *:
    return OwnParameter(
        as_parameter(arrays),
        floats(arrays.gradient),
        floats(arrays.floor),
        floats(arrays.ceiling),
    )


cdef inline ShapeGradient as_shape_gradient(arrays, rule) except *:
    cdef ShapeGradient gradient
    gradient.variance_rate = rule.variance_rate
    gradient.inputs = floats(arrays.hidden_inputs)
    gradient.squares = floats(arrays.hidden_squares)
    for s, side in enumerate(["above", "below"] if gradient.inputs else []):
        gradient.log_curvatures[s] = as_own_parameter(
            arrays.parameters[f"hidden_curvature_{side}"]
        )
        gradient.thresholds[s] = as_own_parameter(
            arrays.parameters[f"hidden_threshold_{side}"]
        )
    return gradient


cdef inline LayerGradient as_layer_gradient(arrays) except *:
    return LayerGradient(
        as_parameter(arrays.bias),
        floats(arrays.offset),
        floats(arrays.difference),
        floats(arrays.correction),
    )


cdef inline Training as_training(arrays, rule) except *:
    return Training(
        optimizer=Optimizer(
            rule.adam, rule.momentum, rule.gradient_clip or float("inf"),
            rule.fast_rate, rule.fast_decay, rule.l1_warm_up, rule.epsilon, 0, 0, 0,
        ),
        weights=as_parameter(arrays.weights),
        visible=as_layer_gradient(arrays.visible),
        hidden=as_layer_gradient(arrays.hidden),
        noise=Noise(
            learned=arrays.learns_noise,
            log_variance=as_own_parameter(arrays.log_variance),
            squares=floats(arrays.squares),
            coupling=floats(arrays.coupling),
        ),
        shapes=as_shape_gradient(arrays, rule),
        firing=Firing(
            least_rates=floats(arrays.least_firing_rates),
            cost=rule.firing_cost,
            weight=floats(arrays.firing_weight),
            rates=floats(arrays.firing_rates),
        ),
        center=rule.center,
        n_fixed=rule.n_fixed,
        unit_rate_factor=rule.unit_rate_factor,
        l1=rule.alpha * rule.l1_ratio,
        l2=rule.alpha * (1 - rule.l1_ratio),
        sparsity_target=rule.sparsity_target,
        sparsity_cost=rule.sparsity_cost,
        offset_rate=rule.offset_rate,
        row_weights=floats(arrays.row_weights),
        hidden_means=floats(arrays.hidden_means),
        column_nonzero=words(arrays.column_nonzero),
        activity=floats(arrays.activity),
        pending=floats(arrays.pending),
        rounded=as_rounded_batch(arrays.rounded),
        rounded_with_fast=as_rounded_weights(arrays.rounded_with_fast),
    )
