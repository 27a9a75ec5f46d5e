"""Which unit suits which column."""

from collections.abc import Sequence

import numpy as np

from .._layer import Layer
from .._typing import Array
from ..units import Bernoulli, Gaussian, Unit
from .statistics import ColumnStatistics

_MAX_INPUT = 1e7  # beyond it, float32 cannot take a step of size 1
_ROUNDING = 1e-6  # as a scaler may leave it


def choose_units(statistics: ColumnStatistics) -> Layer:
    """Settle ``visible_units="auto"``."""
    low, high = statistics.minimum, statistics.maximum
    if low.min() >= -_ROUNDING and 0.5 < high.max() <= 1 + _ROUNDING:
        return Layer.uniform(Bernoulli(), len(low))
    # A constant column may yet turn out to be anything, which a Gaussian unit allows.
    return _flags_and_measurements(statistics.is_binary & (low < high))


def revise_units(layer: Layer, statistics: ColumnStatistics) -> Layer:
    """Make Gaussian those flags among measurements that new rows show not to be."""
    if len(layer.segments) == 1:
        return layer
    is_flag = layer.mask(Bernoulli)
    return _flags_and_measurements(is_flag & statistics.is_binary)


def _flags_and_measurements(is_flag: Array) -> Layer:
    units: list[Unit] = [Gaussian(), Bernoulli()]
    return Layer.from_columns([units[flag] for flag in is_flag.tolist()])


def find_misfit(
    layer: Layer, statistics: ColumnStatistics, names: Sequence[object]
) -> str | None:
    """Describe the first column with values that its unit cannot take, if any."""
    low, high = statistics.minimum, statistics.maximum
    lowest, highest = layer.bounds
    with np.errstate(over="ignore"):
        inputs = layer.inverse(layer.clip(np.stack([low, high])))
    is_scaled = layer.mask(Gaussian)
    is_outside = (low < lowest - _ROUNDING) | (high > highest + _ROUNDING)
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
    return (
        f"Column {names[i]!r} runs from {low[i]:g} to {high[i]:g}, but {unit.name!r} "
        f"visible units {problem}. visible_units='gaussian' suits any numbers."
    )


def check_measurable(statistics: ColumnStatistics, names: Sequence[object]) -> None:
    for i in np.flatnonzero(~np.isfinite(statistics.variance)).tolist():
        raise ValueError(
            f"The variance of column {names[i]!r} overflows float64. Divide the column "
            "by a constant."
        )
