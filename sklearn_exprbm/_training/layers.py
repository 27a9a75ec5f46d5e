"""The layers that ``hidden_units`` and ``visible_units`` ask for."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._model.layer import Layer, Placement
from .._utils.typing import Array
from .._utils.warnings import warn
from ..units import Gaussian, Multinomial, Ordinal, Unit
from ..units._names import Units, get_unit, to_name

ROUNDING = 1e-6  # A scaler may leave a value this far outside its range.
_MAX_INPUT = 1e7  # Beyond this input, float32 cannot take a step of size 1.
_MAX_VALUE = 10**10.5  # The squares of such values still add up safely in float32.
_MAX_NAMED = 20  # An image has thousands of columns, so a message names only a few.


def hidden_layer(hidden_units: Units, n_components: int, n_random: int = 0) -> Layer:
    """Return the layer of the trained units, which are all but the random ones."""
    if n_random >= n_components:
        raise ValueError(
            f"n_random_components is {n_random}, which leaves no unit to train. It "
            f"must be less than n_components, which is {n_components}."
        )
    pairs = _pairs(hidden_units, "hidden_units", n_components - n_random)
    for _, count in pairs:
        if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
            raise ValueError(
                f"Each count in hidden_units must be an integer >= 1; got {count!r}."
            )
    total = n_random + sum(int(count) for _, count in pairs)
    if total != n_components:
        counts = "hidden_units and n_random_components" if n_random else "hidden_units"
        raise ValueError(
            f"The counts in {counts} add up to {total}, but n_components is "
            f"{n_components}. Set n_components={total}."
        )
    runs = ((get_unit(unit, "hidden_units"), int(count)) for unit, count in pairs)
    return Layer.from_runs(runs)


def requested_units(visible_units: Units) -> list[tuple[Unit, Any]]:
    """Return each unit that the user named, with its columns as they were given."""
    return [
        (get_unit(unit), columns)
        for unit, columns in _pairs(visible_units, "visible_units", slice(None))
        if not (isinstance(unit, str) and unit == "auto")
    ]


def place_visible_units(
    visible_units: Units,
    names: Sequence[Any],
    X: Any = None,
    ordinal: Ordinal | None = None,
) -> list[Placement]:
    """Find the columns of each named unit.

    A selector that is a function is called on ``X``. The name "ordinal" stands for the
    ``ordinal`` unit, if there is one.
    """
    placements = []
    is_taken = np.zeros(len(names), bool)
    for unit, selection in requested_units(visible_units):
        columns = _select(selection(X) if callable(selection) else selection, names)
        if is_taken[columns].any():
            name = names[columns[is_taken[columns]][0]]
            raise ValueError(f"visible_units gives column {name!r} more than one unit.")
        is_taken[columns] = True
        if ordinal and unit is get_unit("ordinal"):
            unit = ordinal
        if len(columns):
            placements.append(Placement(unit, columns))
    return placements


def _pairs(units: Any, parameter: str, everything: Any) -> Sequence[tuple[Any, Any]]:
    """Return a list of units as it is, and pair a lone unit with ``everything``."""
    if not isinstance(units, list | tuple):
        return [(units, everything)]
    for pair in units:
        if not (isinstance(pair, list | tuple) and len(pair) == 2):
            second = "columns" if parameter == "visible_units" else "count"
            raise ValueError(
                f"Each entry of {parameter} must be a pair, (unit, {second}); "
                f"got {pair!r}."
            )
    return units


def _select(selection: Any, names: Sequence[Any]) -> Array:
    """Resolve names, positions, a slice or a mask, as ColumnTransformer does."""
    positions = np.arange(len(names))
    if isinstance(selection, slice):
        start = selection.start
        stop = selection.stop
        # A slice of names includes its end, as in pandas.
        start = _position(start, names) if isinstance(start, str) else start
        stop = _position(stop, names) + 1 if isinstance(stop, str) else stop
        return np.sort(positions[start : stop : selection.step])
    keys = list(selection) if np.ndim(selection) else [selection]
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(names):
            raise ValueError(
                f"A mask in visible_units has {len(keys)} entries, but X has "
                f"{len(names)} columns."
            )
        return positions[keys]
    return np.unique(np.array([_position(key, names) for key in keys], np.intp))


def _position(key: Any, names: Sequence[Any]) -> int:
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return int(key) % len(names)
    known = "are at the positions from 0"
    if isinstance(key, str):
        has_names = isinstance(names, list)
        known = f"are named {names[:20]}" if has_names else "have no names"
    raise ValueError(
        f"visible_units refers to column {key!r}, but X's {len(names)} columns {known}."
    )


def describe_units(layer: Layer, schema: Schema) -> Units:
    """Put a visible layer as ``visible_units`` would, with the columns' positions."""
    groups = {span.start for codec, span in schema.spans if codec.is_group}
    columns: dict[tuple[Unit, int | None], list[int]] = {}
    for unit, start, stop in layer.segments:
        if start >= len(schema.sources):  # Only the flags of missing cells follow.
            break
        codec = schema.codec_at(schema.sources[start])
        # A fitted unit holds its bins or its total, so name the unit that was asked
        # for.
        plain = getattr(codec, "requested", unit)
        if isinstance(unit, Multinomial):
            plain = Multinomial()
        # Columns that share a softmax must not be listed together with others.
        key = (plain, start if start in groups else None)
        for j in np.unique(schema.sources[start:stop]).tolist():
            # Labels that were all too rare have a blank column, but only this unit
            # could read them again.
            is_label = schema.is_empty[j] and schema.types[j].is_label
            own = (get_unit("categorical"), None) if is_label else key
            columns.setdefault(own, []).append(j)
    default = schema.default_unit
    pairs = [
        (_name(unit, default), sorted(set(some))) for (unit, _), some in columns.items()
    ]
    return simplest(pairs)


def simplest(pairs: list[tuple[str | Unit, Any]]) -> Units:
    """Write a list of units as its one unit, if it has only one."""
    return pairs[0][0] if len(pairs) == 1 else pairs


def _name(unit: Unit, default: Unit | None) -> str | Unit:
    if default and isinstance(unit, Ordinal):
        return unit.name if unit == default else unit
    return to_name(unit)


def is_left_to_auto(size: int, requested: Sequence[Placement]) -> Array:
    """Mark the columns for which no unit was requested."""
    is_left = np.ones(size, bool)
    for _, columns in requested:
        is_left[columns] = False
    return is_left


def check_range(
    layer: Layer,
    column_stats: ColumnStatistics,
    names: Sequence[object],
    requested: Sequence[Placement] = (),
) -> None:
    """Refuse values that a requested unit cannot take, and warn for other units."""
    low = column_stats.minimum
    high = column_stats.maximum
    lowest, highest = layer.bounds
    with np.errstate(over="ignore"):
        inputs = layer.inverse(layer.clip(np.stack([low, high])))
    is_scaled = layer.mask(Gaussian)
    is_outside = (low < lowest - ROUNDING) | (high > highest + ROUNDING)
    # An unbounded unit cannot reach a value whose input float32 cannot learn. An
    # exponential one has small inputs, so the values themselves are limited too.
    is_far = (inputs[1] > _MAX_INPUT) | (high > _MAX_VALUE)
    is_remote = np.isinf(highest) & is_far
    is_remote |= np.isinf(lowest) & (inputs[0] < -_MAX_INPUT)
    wrong = np.flatnonzero(~is_scaled & (is_outside | is_remote))

    def describe(columns: Array) -> str:
        lines = []
        for i in columns[:_MAX_NAMED].tolist():
            problem = "cannot reach values of that size"
            if is_outside[i]:
                problem = f"take values from {lowest[i]:g} to {highest[i]:g}"
            lines.append(
                f"Column {names[i]!r} runs from {low[i]:g} to {high[i]:g}, but "
                f"{layer.unit_at(i).name!r} visible units {problem}."
            )
        if len(columns) > _MAX_NAMED:
            lines.append(f"{len(columns) - _MAX_NAMED} more columns are like these.")
        return " ".join(lines) + " visible_units='gaussian' suits any numbers."

    refused = wrong[~is_left_to_auto(layer.size, requested)[wrong]]
    if len(refused):
        raise ValueError(describe(refused))
    if len(wrong):
        warn(
            f"{describe(wrong)} The model was fitted on other rows, so these values "
            "are clipped. To avoid that, set visible_units and fit the model again."
        )


def check_measurable(column_stats: ColumnStatistics, names: Sequence[object]) -> None:
    is_finite = np.isfinite(column_stats.variance)
    if not is_finite.all():
        name = names[int(is_finite.argmin())]
        raise ValueError(
            f"The variance of column {name!r} overflows float64. Divide the column "
            "by a constant."
        )


def cannot_continue(parameter: str) -> ValueError:
    return ValueError(
        f"{parameter} has changed since the model was fitted, so training cannot go on "
        "from it. Restore the value, or call fit with warm_start=False."
    )
