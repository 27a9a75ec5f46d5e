"""The arrays that the compiled engine works on, padded and packed into panels.

Each class here owns the memory of one struct of the kernels, which explains the fields.
``compiled/binding.pxd`` points the struct at the attributes of the same names.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from ..._model.layer import Layer
from ..._model.rbm import Model
from ..._model.tractable import BINARY
from ..._utils.typing import Array, Matrix
from ...units import Gaussian, Ordinal, Unit
from ...units._builtin import is_builtin
from ...units._groups import Group
from ..interface import NOISE, PANEL, OptimizerState, UpdateRule, padded_size
from .panels import CACHE_LINE, pack, zeros
from .rounding import RoundedBatch, RoundedWeights
from .runtime import kernels
from .tables import tabulate

# The kernels learn the logarithms of these, which keeps them positive.
_POSITIVE = (NOISE, "hidden_curvature_above", "hidden_curvature_below")


class Block(NamedTuple):
    """Rows as the kernels read them: dense, or CSR without duplicates."""

    n_rows: int
    values: Array
    indices: Array | None = None
    indptr: Array | None = None


def as_block(rows: Matrix) -> Block:
    """Return the rows in contiguous, aligned arrays, and copy only if need be."""
    if not issparse(rows):
        return Block(rows.shape[0], np.require(rows, np.float32, ["C", "A"]))
    return Block(
        rows.shape[0],
        np.require(rows.data, np.float32, ["C", "A"]),
        np.require(rows.indices, np.int64, ["C", "A"]),
        np.require(rows.indptr, np.int64, ["C", "A"]),
    )


def _kind_of(unit: Unit) -> int:
    """Return the code of a unit's kernel. A unit that has none runs from a table."""
    compiled = kernels()
    # A user's subclass may inherit the name of a built-in unit, and act otherwise.
    if is_builtin(unit) and unit.name in compiled.UNIT_KINDS:
        return compiled.UNIT_KINDS[unit.name]
    return compiled.TABLE_KIND


def _tabulate_units(layer: Layer) -> tuple[Array | None, Array]:
    """Return all the pieces of a layer's tables, and the first one of each column."""
    tables: list[Array] = []
    first_pieces = np.zeros(padded_size(layer.size), np.int32)
    for unit, columns in layer.columns.items():
        if _kind_of(unit) == kernels().TABLE_KIND:
            first_pieces[columns] = sum(map(len, tables))
            tables.append(tabulate(unit))
    return np.concatenate(tables) if tables else None, first_pieces


def _list_groups(layer: Layer) -> tuple[Array, Array, Array]:
    """Return a row for each ``Group`` of the kernels, and the two tables of their bins.

    The tables hold the bins' positions and log shares. They begin with the two bins
    that any binary unit has, when it is drawn as a variable.
    """
    groups = []
    positions = [0.0, 1.0]
    log_shares = [0.0, 0.0]
    for unit, start, stop in layer.groups:
        first_bin = len(positions)
        if isinstance(unit, Ordinal):
            own_positions, own_log_shares = unit._bins()
            positions.extend(own_positions)
            log_shares.extend(own_log_shares)
        n_bins = len(positions) - first_bin
        groups.append((start, stop, unit.n_draws, first_bin, n_bins))
    return (
        np.array(groups, np.int32).reshape(-1, 5),
        np.array(positions, np.float32),
        np.array(log_shares, np.float32),
    )


class LayerArrays:
    """The memory of a ``Layer`` in ``units/layers.pxd``, with ``capacity`` rows."""

    # Clamped and tempered chains add these.
    given: Array | None = None
    sums: Array | None = None
    keys: Array | None = None
    betas: Array | None = None
    base: Array | None = None

    def __init__(self, layer: Layer, low: Array, high: Array, capacity: int) -> None:
        self.layer = layer
        self.size = layer.size
        self.width = padded_size(layer.size)

        kind_of = {unit: _kind_of(unit) for unit in layer.columns}
        kinds = layer.describe(kind_of.get)
        # A panel is worked out once for each kind in it, so the padding takes the last
        # unit's kind. But only the columns of a group may have that of a group.
        last = layer.segments[-1].unit
        padding = _kind_of(Gaussian() if isinstance(last, Group) else last)
        self.kinds = pack(kinds, np.int32, padding)
        kind_bits = (1 << self.kinds).astype(np.uint32).reshape(-1, PANEL)
        self.panel_kinds = np.bitwise_or.reduce(kind_bits, axis=1)
        self.only_kind = kinds[0] if (kinds == kinds[0]).all() else -1
        self.pieces, self.first_pieces = _tabulate_units(layer)
        self.groups, self.bin_positions, self.bin_log_shares = _list_groups(layer)

        # The padding is clipped from 0 to 0, so it adds nothing to any product.
        self.low = pack(low)
        self.high = pack(high)
        self.bias = pack(layer.bias)
        self.noise_variance = pack(layer.dispersion, padding=1)
        self.precision = 1 / self.noise_variance
        self.shapes = {name: pack(x, padding=1) for name, x in layer.shapes.items()}
        self.allocate(capacity)

    def tempered(self, betas: Array, base: Array) -> Self:
        """Return a layer with these very parameters, and its own row for each beta."""
        twin = copy(self)
        twin.allocate(len(betas))
        twin.betas = betas
        twin.base = pack(base)
        return twin

    def list_variables(self) -> Array:
        """Return a ``Group`` for each variable of a finite layer, binary ones too."""
        binary = np.flatnonzero(self.layer.mask(*BINARY))
        # A binary unit has one column, one draw, and the first two bins of the tables.
        variables = self.groups.tolist() + [[i, i + 1, 1, 0, 2] for i in binary]
        return np.array(sorted(variables), np.int32)

    def clamp(self, given: Array) -> None:
        """Clamp the first rows at those values that are not NaN."""
        self.given = np.full_like(self.states, np.nan)
        self.given[: len(given), : self.size] = given * self.precision[: self.size]

    def read(self, rows: slice | Array) -> Array:
        """Return the values of some rows. Their states are those over the variance."""
        return self.states[rows, : self.size] * self.noise_variance[: self.size]

    def allocate(self, capacity: int) -> None:
        """Make new arrays for the states of this many rows."""
        # An odd number of cache lines in a row spreads a column over the whole cache.
        self.states = zeros(capacity, self.width + CACHE_LINE // 4)
        self.nonzero = zeros(self.width // PANEL, capacity, dtype=np.uint64)
        # Until a row is loaded, each of its groups has the most draws.
        self.totals = np.tile(self.groups[:, 2].astype(np.float32), (capacity, 1))


class RBMArrays:
    """The memory of an ``RBM`` in ``sampling/gibbs.pxd``, and of its ``Worker``s."""

    hidden_inputs: Array | None = None

    def __init__(
        self, model: Model, n_rows: int, n_threads: int, precision: str = "float32"
    ) -> None:
        self.weights = pack(model.weights)
        self.rounded = None
        if precision != "float32":
            self.rounded = RoundedWeights(model.weights.shape, n_rows, precision)
        # The visible layer holds the data's rows, and then the model's.
        self.visible = LayerArrays(model.visible, model.low, model.high, 2 * n_rows)
        unbounded = np.full(model.hidden.size, np.inf)
        self.hidden = LayerArrays(model.hidden, -unbounded, unbounded, n_rows)
        self.scratch = zeros(
            n_threads, self.hidden.width * PANEL + 2 * self.visible.width
        )
        self.claims = zeros(n_threads, CACHE_LINE // 4, dtype=np.uint32)

    @property
    def parameters(self) -> dict[str, Array]:
        """The packed arrays, under the names of `Model.parameters`."""
        return {
            "weights": self.weights,
            "visible_bias": self.visible.bias,
            "hidden_bias": self.hidden.bias,
            NOISE: self.visible.noise_variance,
        } | {f"hidden_{name}": x for name, x in self.hidden.shapes.items()}


class _Parameter:
    """The memory of a ``Parameter`` in ``training/optimizers.pxd``."""

    def __init__(
        self, name: str, values: Array, state: OptimizerState, rule: UpdateRule
    ) -> None:
        def restore(role: str) -> Array:
            saved = state.slots.get(role, {}).get(name)
            return zeros(*values.shape) if saved is None else pack(saved)

        self.values = values
        self.moments = {moment: restore(moment) for moment in rule.moments}
        self.with_fast = self.gradient = self.floor = self.ceiling = None
        if name not in ("weights", "visible_bias", "hidden_bias"):
            # The units' own parameters stay where they are, unless the rule has bounds.
            floor, ceiling = rule.bounds.get(name, (values, values))
            as_learned = np.log if name in _POSITIVE else np.asarray
            self.values = as_learned(values)
            self.floor = as_learned(pack(floor, padding=1))
            self.ceiling = as_learned(pack(ceiling, padding=1))
            self.gradient = zeros(len(values))
        elif rule.fast_rate:
            self.with_fast = restore("fast")
            self.with_fast += values


class _LayerGradient:
    """The memory of a ``LayerGradient`` in ``training/gradients.pxd``."""

    def __init__(self, bias: _Parameter, offset: Array, opposite: LayerArrays) -> None:
        self.bias = bias
        self.offset = pack(offset)
        self.difference = zeros(len(self.offset))
        self.correction = zeros(opposite.width // PANEL, len(self.offset))


class TrainingArrays:
    """The memory of a ``Training`` in ``training/gradients.pxd``."""

    def __init__(
        self,
        rbm: RBMArrays,
        state: OptimizerState,
        rule: UpdateRule,
        accumulates: bool,
    ) -> None:
        n_visible = rbm.visible.width
        n_hidden = rbm.hidden.width
        capacity = len(rbm.visible.states)
        self.parameters = {
            name: _Parameter(name, values, state, rule)
            for name, values in rbm.parameters.items()
        }
        self.visible = _LayerGradient(
            self.parameters["visible_bias"], rule.visible_offset, rbm.hidden
        )
        self.hidden = _LayerGradient(
            self.parameters["hidden_bias"], state.hidden_offset, rbm.visible
        )

        # These hold one micro-batch, and the sums over a batch.
        self.row_weights = zeros(capacity)
        self.hidden_means = zeros(n_hidden // PANEL, capacity, PANEL)
        self.column_nonzero = zeros(-(-capacity // 64), n_visible, dtype=np.uint64)
        self.activity = zeros(n_hidden)
        self.pending = zeros(*rbm.weights.shape) if accumulates else None

        # These serve the gradients of the Gaussian noise and of the dReLU shapes.
        self.learns_noise = NOISE in rule.learned
        self.squares = zeros(n_visible)
        self.coupling = zeros(n_hidden // PANEL, n_visible)
        learns_shapes = rule.learned - {NOISE}
        self.hidden_inputs = zeros(*self.hidden_means.shape) if learns_shapes else None
        self.hidden_squares = zeros(n_hidden)

        # These keep rectified units from dying.
        least = rule.least_firing_rates
        self.least_firing_rates = None if least is None else pack(least)
        self.firing_rates = pack(state.firing_rates)
        self.firing_weight = zeros(n_hidden)

        self.rounded = self.rounded_with_fast = None
        if rbm.rounded:
            self.rounded = RoundedBatch(
                rbm.rounded.isa, capacity, rbm.visible.layer, rbm.hidden.layer
            )
        if rbm.rounded and rule.fast_rate:
            self.rounded_with_fast = RoundedWeights(
                rbm.rounded.shape, capacity // 2, rbm.rounded.precision
            )
