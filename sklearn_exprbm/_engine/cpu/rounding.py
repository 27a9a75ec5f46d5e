"""Where products read 16 bits, and the arrays that hold the rounded factors."""

import numpy as np

from ..._model.layer import Layer
from ..._model.rbm import Model
from ..._utils.typing import Array
from ...units import Bernoulli, Gaussian
from ..interface import PANEL, padded_size
from .panels import zeros
from .runtime import chosen, kernels

# Below these sizes, rounding the factors was measured to cost more than it saves.
MIN_WEIGHTS = {"avx2": 2**16, "avx512": 2**16, "vnni": 2**14, "amx": 2**14}
_MIN_ROWS = 8
# A count this large varies by under 1%, so its noise no longer hides the rounding.
_MAX_STATE = 2**14
_MAX_WEIGHT = 100  # It is a round number, far above the weights of a usual fit.
_AMX_ROWS = 16  # AMX reads and writes this many rows at once.
# Above this share of Gaussian columns, which have no zeros, it is better to skip the
# zeros of rectified hidden units. It is a round number.
_DENSE_SHARE = 0.75


def fastest_precision(
    visible: Layer, largest: Array, least_variance: Array, n_hidden: int, n_rows: int
) -> str:
    """Choose 16 bits if that is faster and safe. Threads play no part in the choice.

    ``largest`` is the greatest size of each visible value.
    """
    min_weights = MIN_WEIGHTS.get(chosen(), np.inf)
    is_large = visible.size * n_hidden >= min_weights and n_rows >= _MIN_ROWS
    if is_large and _hides_rounding(visible, largest, least_variance):
        return "int16"
    return "float32"


def sampling_precision(model: Model, n_rows: int) -> str:
    """Choose the precision for the chains of a fitted model."""
    if has_large_weights(model):
        return "float32"
    largest = np.maximum(-model.low, model.high)
    return fastest_precision(
        model.visible, largest, model.visible.dispersion, model.hidden.size, n_rows
    )


def has_large_weights(model: Model) -> bool:
    """Tell whether a weight that a user has set would round the others away."""
    return bool(max(-model.weights.min(), model.weights.max()) > _MAX_WEIGHT)


def _isa_for(precision: str) -> str:
    """Name the instructions that multiply these 16-bit numbers, or refuse them."""
    if precision == "int16" and chosen() in MIN_WEIGHTS:
        # AMX takes no int16, but a processor that has it also has VNNI.
        return "vnni" if chosen() == "amx" else chosen()
    if chosen() == "amx" and kernels().request_amx():
        return "amx"
    raise ValueError(
        f"precision={precision!r} cannot run on this processor, whose instruction set "
        f"is {chosen()!r}. Use 'auto' or 'float32'."
    )


def _hides_rounding(layer: Layer, largest: Array, least_variance: Array) -> bool:
    """Tell whether no large state would round the small ones away.

    The states of a slab of columns share one scale, which follows the sum of their
    sizes. A state is a value over its variance.
    """
    slab = kernels().VALUES_IN_SLAB
    largest = largest / least_variance
    # Gaussian columns are standardised, so their usual value is 1 and not the largest.
    usual = np.where(layer.mask(Gaussian), 1 / least_variance, largest)
    for unit, start, stop in layer.groups:
        largest[start:stop] = unit.n_draws
        usual[start:stop] = unit.n_draws / min(stop - start, slab)
    sums = np.add.reduceat(usual, np.arange(0, layer.size, slab))
    return bool(max(largest.max(), sums.max()) <= _MAX_STATE)


def _count_pairs(depth: int) -> int:
    """Count the pairs that hold this many values, in whole cache lines of 16 pairs."""
    return -(-depth // 32) * 16


class RoundedRows:
    """The memory of a ``RoundedRows`` in ``compiled/sixteen.h``."""

    def __init__(self, n_rows: int, depth: int) -> None:
        slab = kernels().VALUES_IN_SLAB
        n_slabs = -(-depth // slab)
        n_rows += -n_rows % _AMX_ROWS
        n_pairs = _count_pairs(min(depth, slab))
        self.pairs = zeros(n_slabs, n_rows, n_pairs, dtype=np.uint32)
        self.nonzero = zeros(n_slabs, n_rows, 2, dtype=np.uint64)
        self.steps = zeros(n_slabs, n_rows)


class RoundedWeights:
    """The memory of a ``RoundedWeights`` in ``linalg/rounding.pxd``."""

    def __init__(self, shape: tuple[int, ...], n_rows: int, precision: str) -> None:
        self.shape = shape
        self.isa = kernels().ISA_CODES[_isa_for(precision)]
        self.precision = precision
        n_weights = padded_size(shape[0]) * padded_size(shape[1])
        self.pairs = zeros(n_weights // 2, dtype=np.uint32)
        self.largest = zeros(n_weights // (2 * PANEL), dtype=np.uint32)
        self.steps = np.ones(n_weights // PANEL**2, np.float32)
        self.states = RoundedRows(n_rows, max(shape))


class RoundedBatch:
    """The memory of a ``RoundedBatch`` in ``linalg/outer.pxd``."""

    def __init__(self, isa: int, n_rows: int, visible: Layer, hidden: Layer) -> None:
        self.isa = isa
        # A product can skip the zeros of its left factor alone.
        is_dense = visible.mask(Gaussian).mean() > _DENSE_SHARE
        self.hidden_is_left = is_dense and hidden.is_rectified.all()
        left = hidden if self.hidden_is_left else visible
        right = visible if self.hidden_is_left else hidden
        self.columns = RoundedRows(padded_size(left.size), n_rows)
        n_panels = padded_size(right.size) // PANEL
        self.pairs = zeros(n_panels, _count_pairs(n_rows), PANEL, dtype=np.uint32)
        self.pair_steps, self.summand_steps = zeros(2, n_panels * PANEL)

        # Where the left factor is bits, the product is a sum of the right one's rows.
        self.is_sum = zeros(padded_size(visible.size) // PANEL, dtype=np.int32)
        self.summands = None
        has_bits = visible.groups or visible.mask(Bernoulli).any()
        if has_bits and not self.hidden_is_left:
            self.summands = zeros(*self.pairs.shape, 2, dtype=np.uint16)
