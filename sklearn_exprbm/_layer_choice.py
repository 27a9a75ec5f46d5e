"""What ``hidden_units`` and ``visible_units`` ask for."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ._layer import Layer, Placement
from ._typing import Array
from .units import Unit
from .units._lookup import get_unit

Units: TypeAlias = str | Unit | Sequence[tuple[str | Unit, Any]]


def hidden_layer(hidden_units: Units, n_components: int) -> Layer:
    pairs = _pairs(hidden_units, "hidden_units", n_components)
    for _, count in pairs:
        if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
            raise ValueError(
                f"Each count in hidden_units must be an integer >= 1; got {count!r}."
            )
    if (total := sum(int(count) for _, count in pairs)) != n_components:
        raise ValueError(
            f"The counts in hidden_units add up to {total}, but n_components is "
            f"{n_components}. Set n_components={total}."
        )
    return Layer.from_runs(
        [(get_unit(unit, "hidden_units"), int(count)) for unit, count in pairs]
    )


def asked_units(visible_units: Units) -> list[tuple[Unit, Any]]:
    """Give each unit that is asked for by name, with its columns as they were given."""
    return [
        (get_unit(unit), columns)
        for unit, columns in _pairs(visible_units, "visible_units", slice(None))
        if not (isinstance(unit, str) and unit == "auto")
    ]


def place_visible_units(
    visible_units: Units, names: Sequence[Any], X: Any = None
) -> list[Placement]:
    placements, times = [], np.zeros(len(names), np.intp)
    for unit, selection in asked_units(visible_units):
        columns = _select(selection(X) if callable(selection) else selection, names)
        times[columns] += 1
        if len(columns):
            placements.append(Placement(unit, columns))
    for j in np.flatnonzero(times > 1).tolist():
        raise ValueError(f"visible_units gives column {names[j]!r} more than one unit.")
    return placements


def as_visible_units(hidden_units: Units) -> Units:
    """Give the ``visible_units`` of the layer above."""
    if not isinstance(hidden_units, list | tuple):
        return hidden_units
    stops = np.cumsum([count for _, count in hidden_units]).tolist()
    return [
        (unit, slice(stop - count, stop))
        for (unit, count), stop in zip(hidden_units, stops, strict=True)
    ]


def _pairs(units: Any, parameter: str, everything: Any) -> Sequence[tuple[Any, Any]]:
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
        start, stop = selection.start, selection.stop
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
    known = (
        f"are named {list(names)[:20]}" if isinstance(names, list) else "have no names"
    )
    if not isinstance(key, str):
        known = "are at the positions from 0"
    raise ValueError(
        f"visible_units refers to column {key!r}, but X's {len(names)} columns {known}."
    )
