"""The steps of ``fit`` and ``partial_fit`` around training."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from sklearn.exceptions import ConvergenceWarning

from ._encoding import ColumnStatistics, choose_units, find_misfit, revise_units
from ._layer import Layer, Placement

_ROWS_TO_SETTLE_UNITS = 20
_NEARLY_ALL = 0.9


class Call(NamedTuple):
    """What kind of fit is asked for."""

    is_chunk: bool = False
    trains: bool = True  # or else the model only gets its first weights
    warns_if_stuck: bool = True


def settle_visible_layer(
    asked: Sequence[Placement],
    fitted: Layer | None,
    statistics: ColumnStatistics,
    names: Sequence[object],
    is_chunk: bool,
    is_table: bool,
) -> Layer:
    """Give the visible layer for rows with these statistics, or refuse them."""
    n_asked = sum(len(columns) for _, columns in asked)
    if fitted is None:
        layer = choose_units(statistics, asked, is_table)
        if (
            is_chunk
            and n_asked < layer.size
            and statistics.n_rows < _ROWS_TO_SETTLE_UNITS
        ):
            warnings.warn(
                f"visible_units='auto' is being settled on a first chunk of only "
                f"{statistics.n_rows} rows. Name the units, as in "
                "visible_units='gaussian', or begin with a larger chunk.",
                stacklevel=5,
            )
    elif fitted.with_units(asked) != fitted:
        raise cannot_continue("visible_units")
    else:
        layer = revise_units(fitted, statistics, asked)
    if found := find_misfit(layer, statistics, names):
        column, misfit = found
        if any(column in columns for _, columns in asked):
            raise ValueError(misfit)
        warnings.warn(
            f"{misfit} The units were chosen from earlier rows, so these values are "
            "clipped. Name the units and start again to avoid that.",
            stacklevel=5,
        )
    return layer


def warn_if_stuck(share: float) -> None:
    if share >= _NEARLY_ALL:
        warnings.warn(
            f"{share:.0%} of the hidden units are dead or saturated, so they give the "
            "same features for every row. Try a lower learning_rate, or weaker "
            "penalties.",
            ConvergenceWarning,
            stacklevel=4,
        )


def cannot_continue(parameter: str) -> ValueError:
    return ValueError(
        f"{parameter} has changed since the model was fitted, so training cannot go on "
        "from it. Restore the value, or call fit with warm_start=False."
    )
