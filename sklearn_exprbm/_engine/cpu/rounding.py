"""Where products read 16 bits, and the arrays that hold the rounded factors."""

import numpy as np

from ..._model.layer import Layer
from ..._model.rbm import Model
from ..._utils.typing import Array
from ...units import Gaussian
from ..interface import PANEL, padded_size
from .panels import zeros
from .runtime import chosen, kernels

# Below these sizes, rounding the factors was measured to cost more than it saves.
MIN_WEIGHTS = {"avx2": 2**16, "avx512": 2**16, "vnni": 2**14, "amx": 2**14}
_MIN_ROWS = 8
# A count this large varies by under 1%, so its noise no longer hides the rounding.
_MAX_STATE = 2**14
_MAX_WEIGHT = 100
_AMX_ROWS = 16
# With more Gaussian columns than this, rectified units have more zeros to skip.
_DENSE_SHARE = 0.75


def fastest_precision(
    visible: Layer, largest: Array, least_variance: Array, n_hidden: int, n_rows: int
) -> str:
    """Choose 16 bits if that is faster and safe. Threads play no part in the choice.

    ``largest`` is the greatest size of each visible value.
    """
    n_weights, isa = visible.size * n_hidden, chosen()
    is_large = n_weights >= MIN_WEIGHTS.get(isa, np.inf) and n_rows >= _MIN_ROWS
    if not (is_large and _hides_rounding(visible, largest, least_variance)):
        return "float32"
    return "int16"


def sampling_precision(model: Model, n_rows: int) -> str:
    """Choose for the chains of a fitted model."""
    if has_large_weights(model):
        return "float32"
    visible, largest = model.visible, np.maximum(-model.low, model.high)
    return fastest_precision(
        visible, largest, visible.dispersion, model.hidden.size, n_rows
    )


def has_large_weights(model: Model) -> bool:
    """Tell whether a weight that a user has set would round the others away."""
    return bool(max(-model.weights.min(), model.weights.max()) > _MAX_WEIGHT)


def isa_for(precision: str) -> str:
    """Name the instructions that multiply these 16-bit numbers, or refuse them."""
    if precision == "int16" and chosen() in MIN_WEIGHTS:
        return "vnni" if chosen() == "amx" else chosen()
    if chosen() == "amx" and kernels().request_amx():
        return "amx"
    raise ValueError(
        f"precision={precision!r} cannot run on this processor, whose instruction set "
        f"is {chosen()!r}. Use 'auto' or 'float32'."
    )


def _hides_rounding(layer: Layer, largest: Array, least_variance: Array) -> bool:
    """Tell whether no large state would round the small ones away.

    The states of a slab of columns share one scale.
    """
    slab, largest = kernels().VALUES_IN_SLAB, largest / least_variance
    usual = np.where(layer.mask(Gaussian), 1 / least_variance, largest)
    for unit, start, stop in layer.groups:
        largest[start:stop] = unit.n_draws
        usual[start:stop] = unit.n_draws / min(stop - start, slab)
    sums = np.add.reduceat(usual, np.arange(0, layer.size, slab))
    return bool(max(largest.max(), sums.max()) <= _MAX_STATE)


def _count_pairs(depth: int) -> int:
    """Give the pairs that hold so many values, in whole cache lines."""
    return -(-depth // 32) * 16


class RoundedRows:
    """The memory of a ``RoundedRows`` in ``compiled/sixteen.h``."""

    def __init__(self, n_rows: int, depth: int) -> None:
        slab = kernels().VALUES_IN_SLAB
        shape = -(-depth // slab), n_rows + -n_rows % _AMX_ROWS
        self.pairs = zeros(*shape, _count_pairs(min(depth, slab)), dtype=np.uint32)
        self.nonzero = zeros(shape[0] * shape[1], 2, dtype=np.uint64)
        self.steps = zeros(*shape)


class RoundedWeights:
    """The memory of a ``RoundedWeights`` in ``linalg/rounding.pxd``."""

    def __init__(self, shape: tuple[int, ...], n_rows: int, precision: str) -> None:
        self.shape, self.isa = shape, kernels().ISA_CODES[isa_for(precision)]
        self.precision = precision
        n_weights = padded_size(shape[0]) * padded_size(shape[1])
        self.pairs = zeros(n_weights // 2, dtype=np.uint32)
        self.largest = zeros(n_weights // (2 * PANEL), dtype=np.uint32)
        self.steps = np.ones(n_weights // PANEL**2, np.float32)
        self.states = RoundedRows(n_rows, max(shape))


class RoundedBatch:
    """The memory of a ``RoundedBatch`` in ``linalg/outer.pxd``."""

    def __init__(
        self, weights: RoundedWeights, n_rows: int, visible: Array, hidden: Array
    ) -> None:
        """Lay it out for layers that have these kinds of units."""
        kinds = kernels().UNIT_KINDS
        has_bits = np.isin(visible, [kinds["bernoulli"], kernels().GROUP_KIND]).any()
        has_zeros = np.isin(hidden, [kinds[x] for x in ("relu", "nrelu", "requ")]).all()
        is_dense = np.mean(visible == kinds["gaussian"]) > _DENSE_SHARE
        self.hidden_is_left = has_zeros and is_dense
        takes_sums = has_bits and not self.hidden_is_left

        n_visible, n_hidden = map(padded_size, weights.shape)
        n_left = n_hidden if self.hidden_is_left else n_visible
        n_right = n_visible if self.hidden_is_left else n_hidden
        self.isa = weights.isa
        self.columns = RoundedRows(n_left, n_rows)
        shape = n_right // PANEL, _count_pairs(n_rows), PANEL
        self.pairs = zeros(*shape, dtype=np.uint32)
        self.summands = zeros(*shape, 2, dtype=np.uint16) if takes_sums else None
        self.pair_steps, self.summand_steps = zeros(2, n_right)
        self.is_sum = zeros(n_visible // PANEL, dtype=np.int32)
