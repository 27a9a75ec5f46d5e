"""The choice of layers: what the parameters ask for, and what suits the columns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._model.layer import Layer, Placement
from .._model.tractable import BINARY
from .._utils.typing import Array
from .._utils.warnings import warn
from ..units import Bernoulli, Categorical, DReLU, Gaussian, Multinomial, Ordinal, Unit
from ..units._builtin import BUILTIN_UNITS
from ..units._groups import Group

Units: TypeAlias = str | Unit | Sequence[tuple[str | Unit, Any]]

ROUNDING = 1e-6  # as a scaler may leave it
_MAX_INPUT = 1e7  # beyond it, float32 cannot take a step of size 1
# Shares of a Bernoulli unit's variance. MNIST has 0.78, scikit-learn's digits 0.51,
# photographs 0.25, and tables after MinMaxScaler from 0.06 to 0.40.
_NEARLY_BINARY, _GREY = 2 / 3, 0.4
_MANY_COLUMNS, _RARE = 32, 0.02
_MAX_NAMED = 20  # columns in a message, since an image may have thousands
_VISIBLE = BUILTIN_UNITS | {
    unit.name: unit for unit in (Categorical(), Multinomial(), Ordinal())
}
_HIDDEN = BUILTIN_UNITS | {"drelu": DReLU()}
_NAMED = _VISIBLE | _HIDDEN
_OTHER_NAMES = {"sigmoid": "bernoulli", "binary": "bernoulli", "linear": "gaussian"}


def get_unit(value: object, parameter: str = "visible_units") -> Unit:
    """Resolve a name or a unit, or say what ``parameter`` may be."""
    is_visible = parameter == "visible_units"
    unit = _NAMED.get(value) if isinstance(value, str) else value
    if isinstance(unit, Group) and not is_visible:
        raise ValueError(
            f"{unit.name!r} units are visible only, so not for {parameter}."
        )
    if isinstance(unit, DReLU) and is_visible:
        raise ValueError(f"'drelu' units are hidden only, so not for {parameter}.")
    if isinstance(unit, Unit):
        unit._check()
        return unit
    names = ["auto", *_VISIBLE] if is_visible else list(_HIDDEN)
    message = (
        f"{parameter} must be one of {', '.join(map(repr, names))}, a Unit, or a list "
        f"of (unit, {'columns' if is_visible else 'count'}) pairs; got {value!r}."
    )
    if isinstance(value, str) and value.lower() in _OTHER_NAMES:
        message += f" That unit is called {_OTHER_NAMES[value.lower()]!r} here."
    elif callable(value) and not isinstance(value, type):
        message += " units.from_function makes a Unit of a function."
    raise ValueError(message)


def to_name(unit: Unit) -> str | Unit:
    """Give the name that stands for the unit, or the unit if none does."""
    return unit.name if _NAMED.get(unit.name) == unit else unit


def to_runs(layer: Layer) -> list[tuple[str | Unit, int]]:
    return [(to_name(unit), stop - start) for unit, start, stop in layer.segments]


def hidden_layer(rbm: Any) -> Layer:
    n_components = int(rbm.n_components)
    pairs = _pairs(rbm.hidden_units, "hidden_units", n_components)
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
    runs = ((get_unit(unit, "hidden_units"), int(count)) for unit, count in pairs)
    return Layer.from_runs(runs)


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


def with_default_unit(
    asked: list[Placement], n_columns: int, unit: Unit | None
) -> list[Placement]:
    """Give an estimator's own ordinal unit, if it has one, for "auto" and "ordinal"."""
    if unit is None:
        return asked
    left = np.flatnonzero(_is_left(n_columns, asked))
    named = [x._replace(unit=unit) if x.unit is _NAMED["ordinal"] else x for x in asked]
    return [*named, Placement(unit, left)] if len(left) else named


def as_visible_units(hidden_units: Units, exactly: bool) -> Units:
    """Give the ``visible_units`` of the layer above.

    The same units have noise of a fixed size, which swamps a small feature. A Gaussian
    column is scaled and learns its noise, so it stands in for all but binary units.
    """

    def above(unit: Any) -> Any:
        kind = type(get_unit(unit, "hidden_units"))
        return unit if (exactly and kind is not DReLU) or kind in BINARY else "gaussian"

    if not isinstance(hidden_units, list | tuple):
        return above(hidden_units)
    stops = np.cumsum([count for _, count in hidden_units]).tolist()
    return [
        (above(unit), slice(stop - count, stop))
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
    known = "are at the positions from 0"
    if isinstance(key, str):
        known = (
            f"are named {names[:20]}" if isinstance(names, list) else "have no names"
        )
    raise ValueError(
        f"visible_units refers to column {key!r}, but X's {len(names)} columns {known}."
    )


def describe_units(layer: Layer, schema: Schema, default: Unit | None) -> Units:
    """Put a visible layer as ``visible_units`` would, with the columns' positions."""
    groups = {span.start for codec, span in schema.spans if codec.is_group}
    columns: dict[tuple[Unit, int | None], list[int]] = {}
    for unit, start, stop in layer.segments:
        if start >= len(schema.sources):  # the flags of missing cells
            break
        codec = schema.codec_at(schema.sources[start])
        plain = (
            Multinomial()
            if isinstance(unit, Multinomial)
            else getattr(codec, "asked", unit)
        )
        key = (plain, start if start in groups else None)  # each group keeps its entry
        sources = np.unique(schema.sources[start:stop])
        columns.setdefault(key, []).extend(sources.tolist())
    pairs = [
        (_name(unit, default), sorted(set(some))) for (unit, _), some in columns.items()
    ]
    return pairs[0][0] if len(pairs) == 1 else pairs


def _name(unit: Unit, default: Unit | None) -> str | Unit:
    if default and isinstance(unit, Ordinal):
        return unit.name if unit == default else unit
    return to_name(unit)


def choose_units(
    statistics: ColumnStatistics, asked: Sequence[Placement], is_table: bool
) -> Layer:
    """Give the units that were asked for, and resolve "auto" for the other columns."""
    is_auto = _is_left(len(statistics.mean), asked)
    low, high = statistics.minimum, statistics.maximum
    top = high[is_auto].max(initial=0)
    is_within = low[is_auto].min(initial=0) >= -ROUNDING and 0.5 < top <= 1 + ROUNDING
    if is_within and not is_table and _are_probabilities(statistics, is_auto):
        is_flag = is_auto
    else:  # a constant column may yet be anything, which a Gaussian unit allows
        is_flag = statistics.is_binary & (low < high)
    flags = Placement(Bernoulli(), np.flatnonzero(is_flag))
    return Layer.uniform(Gaussian(), len(low)).with_units([flags, *asked])


def _are_probabilities(statistics: ColumnStatistics, is_auto: Array) -> bool:
    """Tell probabilities and grey pixels from measurements that lie in [0, 1].

    A Bernoulli unit with mean p has the variance p (1 - p). If the columns vary much
    less than that, its noise drowns them.
    """
    own = is_auto & ~statistics.is_binary & (statistics.minimum < statistics.maximum)
    if not own.any():
        return True
    p, low, high = (
        statistics.mean[own],
        statistics.minimum[own],
        statistics.maximum[own],
    )
    variance, noise = statistics.variance[own].sum(), (p * (1 - p)).sum()
    starts_at_zero = bool((low <= ROUNDING).all())
    is_min_max_scaled = starts_at_zero and bool((high >= 1 - ROUNDING).all())
    if own.sum() < _MANY_COLUMNS:
        return variance >= _NEARLY_BINARY * noise and not is_min_max_scaled
    if variance >= _NEARLY_BINARY * noise:
        return True
    # Pixels on a black ground, or rare words.
    is_ink = variance >= _GREY * noise or p.mean() < _RARE
    return is_ink and starts_at_zero and not is_min_max_scaled


def revise_units(
    layer: Layer, statistics: ColumnStatistics, asked: Sequence[Placement]
) -> Layer:
    """Make a table's column of 0 and 1 Gaussian if new rows have other values."""
    if layer.with_units(asked) != layer:
        raise cannot_continue("visible_units")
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


def check_range(
    layer: Layer,
    statistics: ColumnStatistics,
    names: Sequence[object],
    asked: Sequence[Placement] = (),
) -> None:
    """Refuse values that a unit cannot take, or warn if it was not ``asked`` for."""
    low, high = statistics.minimum, statistics.maximum
    lowest, highest = layer.bounds
    with np.errstate(over="ignore"):
        inputs = layer.inverse(layer.clip(np.stack([low, high])))
    is_scaled = layer.mask(Gaussian)
    is_outside = (low < lowest - ROUNDING) | (high > highest + ROUNDING)
    is_far = (inputs[1] > _MAX_INPUT) | (high > _MAX_INPUT**1.5)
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

    if len(refused := wrong[~_is_left(layer.size, asked)[wrong]]):
        raise ValueError(describe(refused))
    if len(wrong):
        warn(
            f"{describe(wrong)} The model was fitted on other rows, so these values "
            "are clipped. To avoid that, name the units and fit it again."
        )


def check_measurable(statistics: ColumnStatistics, names: Sequence[object]) -> None:
    for i in np.flatnonzero(~np.isfinite(statistics.variance)).tolist():
        raise ValueError(
            f"The variance of column {names[i]!r} overflows float64. Divide the column "
            "by a constant."
        )


def cannot_continue(parameter: str) -> ValueError:
    return ValueError(
        f"{parameter} has changed since the model was fitted, so training cannot go on "
        "from it. Restore the value, or call fit with warm_start=False."
    )
