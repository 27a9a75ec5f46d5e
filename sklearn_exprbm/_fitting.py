"""The steps of ``fit`` and ``partial_fit`` that come before training."""

import warnings
from collections.abc import Sequence

from ._encoding import ColumnStatistics, choose_units, find_misfit, revise_units
from ._layer import Layer
from .units import Unit
from .units._lookup import get_unit

_ROWS_TO_SETTLE_UNITS = 20


def settle_visible_layer(
    visible_units: str | Unit,
    fitted: Layer | None,
    statistics: ColumnStatistics,
    names: Sequence[object],
    is_chunk: bool,
) -> Layer:
    """Give the visible layer for rows with these statistics, or refuse them."""
    if visible_units != "auto":
        layer = Layer.uniform(get_unit(visible_units), len(names))
        if fitted not in (None, layer):
            raise cannot_continue("visible_units")
        if misfit := find_misfit(layer, statistics, names):
            raise ValueError(misfit)
        return layer
    if fitted is None:
        if is_chunk and statistics.n_rows < _ROWS_TO_SETTLE_UNITS:
            warnings.warn(
                f"visible_units='auto' is being settled on a first chunk of only "
                f"{statistics.n_rows} rows. Name the units, as in "
                "visible_units='gaussian', or begin with a larger chunk.",
                stacklevel=5,
            )
        return choose_units(statistics)
    layer = revise_units(fitted, statistics)
    if misfit := find_misfit(layer, statistics, names):
        warnings.warn(
            f"{misfit} The units were chosen from earlier rows, so these values are "
            "clipped. Name the units and start again to avoid that.",
            stacklevel=5,
        )
    return layer


def cannot_continue(parameter: str) -> ValueError:
    return ValueError(
        f"{parameter} has changed since the model was fitted, so training cannot go on "
        "from it. Restore the value, or call fit with warm_start=False."
    )
