"""The names by which parameters refer to units."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ._base import Unit
from ._builtin import BUILTIN_UNITS
from ._drelu import DReLU
from ._groups import Categorical, Group, Multinomial
from ._ordinal import Ordinal
from ._sharp import SharpSoftplus

Units: TypeAlias = str | Unit | Sequence[tuple[str | Unit, Any]]
"""What ``hidden_units`` and ``visible_units`` take."""

_VISIBLE = BUILTIN_UNITS | {
    unit.name: unit for unit in (Categorical(), Multinomial(), Ordinal())
}
_HIDDEN = BUILTIN_UNITS | {"drelu": DReLU(), "sharp_softplus": SharpSoftplus()}
_NAMED = _VISIBLE | _HIDDEN
# An error message translates these names, which other libraries use.
_OTHER_NAMES = {"sigmoid": "bernoulli", "binary": "bernoulli", "linear": "gaussian"}


def get_unit(value: object, parameter: str = "visible_units") -> Unit:
    """Resolve a name or a unit, or say what ``parameter`` may be."""
    is_visible = parameter == "visible_units"
    unit = _NAMED.get(value) if isinstance(value, str) else value
    if isinstance(unit, Group) and not is_visible:
        raise ValueError(
            f"{unit.name!r} units are visible only. Remove them from {parameter}."
        )
    if isinstance(unit, DReLU) and is_visible:
        raise ValueError(
            f"'drelu' units are hidden only. Remove them from {parameter}."
        )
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
    """Return the name that stands for the unit, or the unit if none does."""
    return unit.name if _NAMED.get(unit.name) == unit else unit
