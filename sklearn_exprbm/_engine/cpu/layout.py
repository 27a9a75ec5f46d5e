"""The arrays that the compiled engine works on, padded and packed into panels."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from ..._model.layer import Layer
from ..._model.rbm import Model
from ..._model.tractable import list_variables
from ..._utils.typing import Array, Matrix
from ...units import DReLU, Gaussian, Ordinal, SharpSoftplus, Unit
from ...units._builtin import is_builtin
from ...units._groups import Group
from ..interface import PANEL, OptimizerState, UpdateRule, padded_size
from .panels import CACHE_LINE, pack, zeros
from .rounding import RoundedBatch, RoundedWeights
from .runtime import kernels
from .tables import tabulate

_NOISE = "visible_noise_variance"
# The kernels learn the logarithms of these.
_POSITIVE = (_NOISE, "hidden_curvature_above", "hidden_curvature_below")


class Block(NamedTuple):
    """Rows as the kernels read them: dense, or CSR without duplicates."""

    n_rows: int
    values: Array
    indices: Array | None = None
    indptr: Array | None = None


def as_block(rows: Matrix) -> Block:
    if not issparse(rows):
        return Block(rows.shape[0], np.require(rows, np.float32, ["C", "A"]))
    return Block(
        rows.shape[0],
        np.require(rows.data, np.float32, ["C", "A"]),
        np.require(rows.indices, np.int64, ["C", "A"]),
        np.require(rows.indptr, np.int64, ["C", "A"]),
    )


def _kind_of(unit: Unit) -> int:
    """Name the kernel that runs a unit. One that has none runs from a table."""
    compiled = kernels()
    if is_builtin(unit) or type(unit) in (DReLU, SharpSoftplus):
        return compiled.UNIT_KINDS[unit.name]
    return compiled.GROUP_KIND if isinstance(unit, Group) else compiled.TABLE_KIND


def _tables(layer: Layer) -> tuple[Array | None, Array]:
    """Give the pieces of the units that need a table, and where each one's start."""
    tables: list[Array] = []
    firsts = np.zeros(padded_size(layer.size), np.int32)
    for unit, columns in layer.columns.items():
        if _kind_of(unit) == kernels().TABLE_KIND:
            firsts[columns] = sum(map(len, tables))
            tables.append(tabulate(unit))
    return np.concatenate(tables) if tables else None, firsts


def _groups(layer: Layer) -> tuple[Array, Array, Array]:
    """Give each ``Group`` of ``units/layers.pxd``, and the ordinal units' bins."""
    groups, positions, log_shares = [], list[float](), list[float]()
    for unit, start, stop in layer.groups:
        bins = unit._bins() if isinstance(unit, Ordinal) else (np.zeros(0), np.zeros(0))
        groups.append((start, stop, unit.n_draws, len(positions), len(bins[0])))
        positions.extend(bins[0])
        log_shares.extend(bins[1])
    tables = (np.array([*x, 0], np.float32) for x in (positions, log_shares))
    return np.array(groups, np.int32).reshape(-1, 5), next(tables), next(tables)


class LayerArrays:
    """The memory of a ``Layer`` in ``units/layers.pxd``."""

    given: Array | None
    sums: Array | None
    keys: Array | None

    def __init__(self, layer: Layer, low: Array, high: Array, capacity: int) -> None:
        self.size, width = layer.size, padded_size(layer.size)
        kind_of = {unit: _kind_of(unit) for unit in layer.columns}
        kinds, last = layer.describe(kind_of.get), layer.segments[-1].unit
        padding = _kind_of(Gaussian()) if isinstance(last, Group) else kinds[-1]
        self.kinds = np.full(width, padding, np.int32)
        self.kinds[: layer.size] = kinds
        kind_bits = (1 << self.kinds).astype(np.uint32).reshape(-1, PANEL)
        self.panel_kinds = np.bitwise_or.reduce(kind_bits, axis=1)
        self.only_kind = kinds[0] if (kinds == kinds[0]).all() else -1
        self.pieces, self.first_pieces = _tables(layer)
        self.groups, self.bin_positions, self.bin_log_shares = _groups(layer)
        self.low, self.high = pack(low), pack(high)
        self.bias = pack(layer.bias)
        self.noise_variance = pack(layer.dispersion, padding=1)
        self.shapes = {name: pack(x, padding=1) for name, x in layer.shapes.items()}
        self.precision = 1 / self.noise_variance
        self.allocate(capacity)

    def with_room_for(self, capacity: int) -> Self:
        """Share the units, but not their states."""
        twin = copy(self)
        twin.allocate(capacity)
        return twin

    def clamp(self, given: Array) -> None:
        """Clamp the first rows at those values that are not NaN."""
        self.given = np.full_like(self.states, np.nan)
        self.given[: len(given), : self.size] = given * self.precision[: self.size]

    def read(self, rows: slice | Array) -> Array:
        return self.states[rows, : self.size] * self.noise_variance[: self.size]

    def allocate(self, capacity: int) -> None:
        width = len(self.bias)
        # An odd number of cache lines in a row spreads a column over the whole cache.
        self.states = zeros(capacity, width + CACHE_LINE // 4)
        self.nonzero = zeros(width // PANEL, capacity, dtype=np.uint64)
        self.totals = np.tile(self.groups[:, 2].astype(np.float32), (capacity, 1))
        self.given = self.sums = self.keys = None


class RBMArrays:
    """The memory of a ``RBM`` in ``sampling/gibbs.pxd``, and of its workers."""

    def __init__(
        self, model: Model, n_rows: int, n_threads: int, precision: str = "float32"
    ) -> None:
        self.weights, shape = pack(model.weights), model.weights.shape
        is_rounded = precision != "float32"
        self.rounded = RoundedWeights(shape, n_rows, precision) if is_rounded else None
        # The visible layer holds the data's rows, and then the model's.
        self.visible = LayerArrays(model.visible, model.low, model.high, 2 * n_rows)
        unbounded = np.full(model.hidden.size, np.inf)
        self.hidden = LayerArrays(model.hidden, -unbounded, unbounded, n_rows)
        self.scratch = zeros(
            n_threads, len(self.hidden.bias) * PANEL + 2 * len(self.visible.bias)
        )
        self.claims = zeros(n_threads, CACHE_LINE // 4, dtype=np.uint32)

    @property
    def parameters(self) -> dict[str, Array]:
        """The packed arrays, under the names of `Model.parameters`."""
        return {
            "weights": self.weights,
            "visible_bias": self.visible.bias,
            "hidden_bias": self.hidden.bias,
            _NOISE: self.visible.noise_variance,
        } | {f"hidden_{name}": x for name, x in self.hidden.shapes.items()}


class ConditionalArrays:
    """The memory of a ``Conditional`` in ``sampling/conditional.pxd``."""

    def __init__(self, layer: Layer, hidden: LayerArrays) -> None:
        self.hidden_inputs = zeros(len(hidden.states), len(hidden.bias))
        rows, positions, log_shares = [], list[float](), list[float]()
        for own, bins, log_base in list_variables(layer):
            n_bins = 0 if bins is None else len(bins)
            rows.append((own.start, own.stop, 1, len(positions), n_bins))
            if bins is not None:
                positions.extend(bins)
                log_shares.extend(log_base)
        self.variables = np.array(rows, np.int32).reshape(-1, 5)
        self.positions = np.array([*positions, 0], np.float32)
        self.log_shares = np.array([*log_shares, 0], np.float32)


@dataclass
class _Parameter:
    """The memory of a ``Parameter`` or ``OwnParameter`` in ``optimizers.pxd``."""

    values: Array
    velocity: Array | None = None
    square: Array | None = None
    with_fast: Array | None = None
    gradient: Array | None = None
    floor: Array | None = None
    ceiling: Array | None = None


class _LayerGradient(NamedTuple):
    """The memory of a ``LayerGradient`` in ``training/gradients.pxd``."""

    bias: _Parameter
    offset: Array
    difference: Array
    correction: Array


class TrainingArrays:
    """The memory of a ``TrainingEngine`` in ``training/gradients.pxd``."""

    def __init__(
        self,
        rbm: RBMArrays,
        state: OptimizerState,
        rule: UpdateRule,
        accumulates: bool,
    ) -> None:
        def parameter(name: str, values: Array) -> _Parameter:
            def restore(slot: str) -> Array:
                saved = state.slots.get(slot, {}).get(name)
                return zeros(*values.shape) if saved is None else pack(saved)

            arrays = {moment: restore(moment) for moment in rule.moments}
            if name != "weights" and not name.endswith("bias"):
                arrays["gradient"] = zeros(len(values))
                bounds = rule.bounds.get(name, (values, values))
                own = [values, *(pack(x, padding=1) for x in bounds)]
                own = list(map(np.log, own)) if name in _POSITIVE else own
                return _Parameter(own[0], floor=own[1], ceiling=own[2], **arrays)
            if rule.fast_rate:
                arrays["with_fast"] = restore("fast")
                arrays["with_fast"] += values
            return _Parameter(values, **arrays)

        self.parameters = {k: parameter(k, x) for k, x in rbm.parameters.items()}
        arrays = self.parameters.values()
        self.weights, visible_bias, hidden_bias, self.log_variance, *_ = arrays
        n_visible, n_hidden = len(rbm.visible.bias), len(rbm.hidden.bias)
        capacity = len(rbm.visible.states)
        self.visible = _LayerGradient(
            visible_bias,
            pack(rule.visible_offset),
            zeros(n_visible),
            zeros(n_hidden // PANEL, n_visible),
        )
        self.hidden = _LayerGradient(
            hidden_bias,
            pack(state.hidden_offset),
            zeros(n_hidden),
            zeros(n_visible // PANEL, n_hidden),
        )
        learned = {name for name, (a, b) in rule.bounds.items() if (a < b).any()}
        self.learns_noise = _NOISE in learned
        self.squares = zeros(n_visible)
        self.coupling = zeros(n_hidden // PANEL, n_visible)
        self.row_weights = zeros(capacity)
        self.hidden_means = zeros(n_hidden // PANEL, capacity, PANEL)
        learns_shapes = learned - {_NOISE}
        self.hidden_inputs = zeros(*self.hidden_means.shape) if learns_shapes else None
        self.hidden_squares = zeros(n_hidden)
        self.column_nonzero = zeros(-(-capacity // 64), n_visible, dtype=np.uint64)
        self.activity, self.firing_weight = zeros(n_hidden), zeros(n_hidden)
        least = rule.least_firing_rates
        self.least_firing_rates = None if least is None else pack(least)
        self.firing_rates = pack(state.firing_rates)
        self.pending = zeros(*rbm.weights.shape) if accumulates else None
        self.rounded = self.rounded_with_fast = None
        if rbm.rounded:
            kinds = rbm.visible.kinds, rbm.hidden.kinds
            self.rounded = RoundedBatch(rbm.rounded, capacity, *kinds)
        if rbm.rounded and rule.fast_rate:
            self.rounded_with_fast = RoundedWeights(
                rbm.rounded.shape, capacity // 2, rbm.rounded.precision
            )
