# From the arrays that Python lays out to the structs that point into them.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from .headers cimport FLOAT32, RoundedRows
from .linalg.outer cimport RoundedBatch
from .linalg.rounding cimport RoundedWeights
from .sampling.gibbs cimport RBM
from .sampling.pooling cimport Axis, Pooling
from .sampling.replicas cimport Replicas
from .training.gradients cimport Firing, LayerGradient, Training, Noise
from .training.observed cimport Cells
from .training.optimizers cimport Optimizer, Parameter
from .training.shapes cimport ShapeGradient
from .units.drelu cimport Shape
from .units.layers cimport Block, Group, Layer
from .units.tables cimport Piece


cdef inline void* address(array, dtype) except? NULL:
    """Return the start of a contiguous array of this dtype, or NULL for None.

    The pointer lasts only as long as the array, so somebody must hold on to that.
    """
    cdef Py_buffer buffer
    if array is None:
        return NULL
    if array.dtype != dtype:
        raise ValueError(f"The engine takes {dtype} here, and not {array.dtype}.")
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS)
    PyBuffer_Release(&buffer)
    return buffer.buf


cdef inline float* floats(array) except? NULL:
    return <float*>address(array, "float32")


cdef inline int32_t* int32s(array) except? NULL:
    return <int32_t*>address(array, "int32")


cdef inline int64_t* int64s(array) except? NULL:
    return <int64_t*>address(array, "int64")


cdef inline uint32_t* uint32s(array) except? NULL:
    return <uint32_t*>address(array, "uint32")


cdef inline uint64_t* uint64s(array) except? NULL:
    return <uint64_t*>address(array, "uint64")


cdef inline Block as_block(block) except *:
    return Block(
        n_rows=block.n_rows,
        values=floats(block.values),
        indices=int64s(block.indices),
        indptr=int64s(block.indptr),
    )


cdef inline Cells as_cells(arrays, Block block) except *:
    return Cells(
        block=block,
        gains=floats(arrays.gains),
        data=floats(arrays.data),
        fantasies=floats(arrays.fantasies),
        rows=int32s(arrays.rows),
        earlier=int64s(arrays.earlier),
        latest=int64s(arrays.latest),
        n_updates=floats(arrays.n_updates),
    )


cdef inline Shape as_shape(arrays) except *:
    cdef Shape shape
    for s, side in enumerate(["above", "below"]):
        shape.curvatures[s] = floats(arrays.get(f"curvature_{side}"))
        shape.thresholds[s] = floats(arrays.get(f"threshold_{side}"))
    return shape


cdef inline Layer as_layer(arrays) except *:
    return Layer(
        size=arrays.size,
        n_panels=len(arrays.panel_kinds),
        width=arrays.width,
        kinds=int32s(arrays.kinds),
        low=floats(arrays.low),
        high=floats(arrays.high),
        bias=floats(arrays.bias),
        noise_variance=floats(arrays.noise_variance),
        precision=floats(arrays.precision),
        shape=as_shape(arrays.shapes),
        panel_kinds=uint32s(arrays.panel_kinds),
        only_kind=arrays.only_kind,
        pieces=<const Piece*>floats(arrays.pieces),
        first_pieces=int32s(arrays.first_pieces),
        n_groups=len(arrays.groups),
        groups=<const Group*>int32s(arrays.groups),
        bin_positions=floats(arrays.bin_positions),
        bin_log_shares=floats(arrays.bin_log_shares),
        totals=floats(arrays.totals),
        states=floats(arrays.states),
        nonzero=uint64s(arrays.nonzero),
        capacity=arrays.states.shape[0],
        stride=arrays.states.shape[1],
        betas=floats(arrays.betas),
        base=floats(arrays.base),
        given=floats(arrays.given),
        sums=floats(arrays.sums),
        keys=uint32s(arrays.keys),
    )


cdef inline RoundedRows as_rounded_rows(arrays) except *:
    if arrays is None:
        return RoundedRows(NULL, NULL, NULL, 0, 0, 0)
    return RoundedRows(
        uint32s(arrays.pairs), uint64s(arrays.nonzero),
        floats(arrays.steps), arrays.pairs.shape[1], arrays.pairs.shape[2], 0,
    )


cdef inline RoundedWeights as_rounded_weights(arrays) except *:
    if arrays is None:
        return RoundedWeights(FLOAT32, NULL, 0, NULL, NULL, as_rounded_rows(None))
    return RoundedWeights(
        arrays.isa, uint32s(arrays.pairs), len(arrays.steps),
        uint32s(arrays.largest), floats(arrays.steps),
        as_rounded_rows(arrays.states),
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
        pairs=uint32s(arrays.pairs),
        pair_steps=floats(arrays.pair_steps),
        summands=<uint16_t*>address(arrays.summands, "uint16"),
        summand_steps=floats(arrays.summand_steps),
        is_sum=int32s(arrays.is_sum),
    )


cdef inline RBM as_rbm(arrays) except *:
    return RBM(
        as_layer(arrays.visible),
        as_layer(arrays.hidden),
        floats(arrays.weights),
        as_rounded_weights(arrays.rounded),
        floats(arrays.hidden_inputs),
    )


cdef inline Replicas as_replicas(arrays) except *:
    return Replicas(
        rbm=as_rbm(arrays),
        flips=arrays.flips,
        betas=floats(arrays.betas),
        log_weights=<double*>address(arrays.log_weights, "float64"),
        n_rungs=arrays.holders.shape[1],
        holders=int32s(arrays.holders),
    )


cdef inline Pooling as_pooling(arrays, totals) except *:
    cdef Axis y = arrays.y, x = arrays.x
    return Pooling(
        y, x, arrays.n_channels, arrays.pooling == "max", arrays.pooling == "share",
        arrays.removes_baseline,
        floats(arrays.offset), floats(arrays.gain),
        <double*>address(totals, "float64"),
    )


cdef inline Parameter as_parameter(arrays) except *:
    return Parameter(
        floats(arrays.values),
        floats(arrays.moments.get("velocity")),
        floats(arrays.moments.get("square")),
        floats(arrays.with_fast),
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
        gradient.log_curvatures[s] = as_parameter(
            arrays.parameters[f"hidden_curvature_{side}"]
        )
        gradient.thresholds[s] = as_parameter(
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
        weights=as_parameter(arrays.parameters["weights"]),
        visible=as_layer_gradient(arrays.visible),
        hidden=as_layer_gradient(arrays.hidden),
        noise=Noise(
            learned=arrays.learns_noise,
            log_variance=as_parameter(arrays.parameters["visible_noise_variance"]),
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
        column_nonzero=uint64s(arrays.column_nonzero),
        activity=floats(arrays.activity),
        pending=floats(arrays.pending),
        rounded=as_rounded_batch(arrays.rounded),
        rounded_with_fast=as_rounded_weights(arrays.rounded_with_fast),
    )
