"""From a parameter's value to a unit."""

from ._base import Unit
from ._builtin import BUILTIN_UNITS

_OTHER_NAMES = {"sigmoid": "bernoulli", "binary": "bernoulli", "linear": "gaussian"}


def get_unit(value: object, parameter: str = "unit") -> Unit:
    """Resolve a name or a unit, or say what ``parameter`` may be."""
    if isinstance(value, str) and value in BUILTIN_UNITS:
        return BUILTIN_UNITS[value]
    if isinstance(value, Unit) and value in BUILTIN_UNITS.values():
        return value
    names = ["auto"] * (parameter == "visible_units") + list(BUILTIN_UNITS)
    message = (
        f"{parameter} must be one of {', '.join(map(repr, names))}, or an instance of "
        f"such a unit's class in sklearn_exprbm.units; got {value!r}."
    )
    if isinstance(value, str) and value.lower() in _OTHER_NAMES:
        message += f" That unit is called {_OTHER_NAMES[value.lower()]!r} here."
    raise ValueError(message)
