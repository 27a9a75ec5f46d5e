"""Which unit suits which column."""

from collections.abc import Sequence

import numpy as np

from .._layer import Layer, Placement
from .._typing import Array
from ..units import Bernoulli, Gaussian
from .statistics import ColumnStatistics

_MAX_INPUT = 1e7  # beyond it, float32 cannot take a step of size 1
ROUNDING = 1e-6  # as a scaler may leave it


def choose_units(
    statistics: ColumnStatistics, asked: Sequence[Placement], is_table: bool
) -> Layer:
    """Give the units that were asked for, and settle "auto" for the other columns."""
    is_auto = _is_left(len(statistics.mean), asked)
    low, high = statistics.minimum, statistics.maximum
    top = high[is_auto].max(initial=0)
    is_within = low[is_auto].min(initial=0) >= -ROUNDING and 0.5 < top <= 1 + ROUNDING
    if is_within and not is_table:
        is_flag = is_auto
    else:  # a constant column may yet be anything, which a Gaussian unit allows
        is_flag = statistics.is_binary & (low < high)
    flags = Placement(Bernoulli(), np.flatnonzero(is_flag))
    return Layer.uniform(Gaussian(), len(low)).with_units([flags, *asked])


def revise_units(
    layer: Layer, statistics: ColumnStatistics, asked: Sequence[Placement]
) -> Layer:
    """Make Gaussian those flags among measurements that new rows show not to be."""
    is_auto = _is_left(layer.size, asked)
    if not (is_auto & layer.mask(Gaussian)).any():
        return layer
    is_wrong = is_auto & layer.mask(Bernoulli) & ~statistics.is_binary
    return layer.with_units([Placement(Gaussian(), np.flatnonzero(is_wrong))])


def _is_left(size: int, asked: Sequence[Placement]) -> Array:
    is_left = np.ones(size, bool)
    for _, columns in asked:
        is_left[columns] = False
    return is_left


def find_misfit(
    layer: Layer, statistics: ColumnStatistics, names: Sequence[object]
) -> tuple[int, str] | None:
    """Describe the first column with values that its unit cannot take, if any."""
    low, high = statistics.minimum, statistics.maximum
    lowest, highest = layer.bounds
    with np.errstate(over="ignore"):
        inputs = layer.inverse(layer.clip(np.stack([low, high])))
    is_scaled = layer.mask(Gaussian)
    is_outside = (low < lowest - ROUNDING) | (high > highest + ROUNDING)
    is_remote = (np.isinf(lowest) & (inputs[0] < -_MAX_INPUT)) | (
        np.isinf(highest) & ((inputs[1] > _MAX_INPUT) | (high > _MAX_INPUT**1.5))
    )
    misfits = np.flatnonzero(~is_scaled & (is_outside | is_remote))
    if not len(misfits):
        return None
    i = int(misfits[0])
    unit = layer.unit_at(i)
    problem = (
        f"take values from {lowest[i]:g} to {highest[i]:g}"
        if is_outside[i]
        else "cannot reach values of that size"
    )
    return i, (
        f"Column {names[i]!r} runs from {low[i]:g} to {high[i]:g}, but {unit.name!r} "
        f"visible units {problem}. visible_units='gaussian' suits any numbers."
    )


def check_measurable(statistics: ColumnStatistics, names: Sequence[object]) -> None:
    for i in np.flatnonzero(~np.isfinite(statistics.variance)).tolist():
        raise ValueError(
            f"The variance of column {names[i]!r} overflows float64. Divide the column "
            "by a constant."
        )
