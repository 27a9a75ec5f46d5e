"""Checks of parameters. An error names the parameter and the valid values."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeVar, cast, get_type_hints

import numpy as np

_Params = TypeVar("_Params")
_MAX_COUNT = 2**31 - 1  # The largest number that a C int holds.


@dataclass(frozen=True)
class Rule:
    """The values that a parameter may take. Rules combine with ``|``."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def one_of(*options: str) -> Rule:
    return Rule(
        " or ".join(map(repr, options)),
        lambda value: isinstance(value, str) and value in options,
    )


def list_of(rule: Rule, description: str) -> Rule:
    """Accept a list or tuple of one or more values that each follow ``rule``."""

    def accepts(value: Any) -> bool:
        is_list = isinstance(value, list | tuple) and len(value) > 0
        return is_list and all(map(rule.accepts, value))

    return Rule(description, accepts)


def _number(description: str, holds: Callable[[Any], bool], kind: type = Real) -> Rule:
    """Accept a finite number for which a condition holds. A bool is not a number."""

    def accepts(value: Any) -> bool:
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        return is_number and bool(-math.inf < value < math.inf and holds(value))

    return Rule(description, accepts)


NONE = Rule("None", lambda value: value is None)
AUTO = one_of("auto")
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
COUNT = _number("an integer >= 1", lambda n: n >= 1, Integral)
SMALL_COUNT = _number(
    f"an integer from 1 to {_MAX_COUNT:,}", lambda n: 1 <= n <= _MAX_COUNT, Integral
)
THREADS = _number("an integer from 1 to 1,024", lambda n: 1 <= n <= 1024, Integral)
TEMPERATURES = _number(
    "an integer from 2 to 10,000", lambda n: 2 <= n <= 10**4, Integral
)
SEVERAL = _number("an integer >= 2", lambda n: n >= 2, Integral)
COUNT_OR_ZERO = _number("an integer >= 0", lambda n: n >= 0, Integral)
FINITE = _number("a finite number", lambda x: True)
POSITIVE = _number("a finite number > 0", lambda x: x > 0)
NOT_NEGATIVE = _number("a finite number >= 0", lambda x: x >= 0)
BELOW_ONE = _number("a number in [0, 1)", lambda x: 0 <= x < 1)
PROPORTION = _number("a number in [0, 1]", lambda x: 0 <= x <= 1)
MODERATE = _number("a number from 1e-6 to 1e6", lambda x: 1e-6 <= x <= 1e6)
FRACTION = _number("a number in (0, 1)", lambda x: 0 < x < 1)
MARKER = Rule(
    "NaN, a finite number, 'absent' or another text",
    lambda x: (
        isinstance(x, str) or (isinstance(x, Real) and (x != x or FINITE.accepts(x)))
    ),
)
PRECISION = one_of("auto", "float32", "int16", "bfloat16")
VERBOSE = COUNT_OR_ZERO | BOOLEAN
DEVICE = Rule(
    "'cpu' or 'cuda', or a numbered card such as 'cuda:1'",
    lambda x: isinstance(x, str) and bool(re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", x)),
)


def check(name: str, value: object, rule: Rule) -> None:
    if not rule.accepts(value):
        raise ValueError(f"{name} must be {rule.description}; got {value!r}.")


def check_parameters(holder: object, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        check(name, getattr(holder, name), rule)


def read_params(kind: type[_Params], values: Mapping[str, Any]) -> _Params:
    """Fill a dataclass whose fields are each ``Annotated`` with their rule."""
    fields = _rules_of(cast(Any, kind))
    for name, rule in fields.items():
        check(name, values[name], rule)
    return kind(**{name: plain(values[name]) for name in fields})


@cache
def _rules_of(kind: Any) -> dict[str, Rule]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def plain(value: Any) -> Any:
    """Turn NumPy's integers, whose arithmetic overflows, into Python's."""
    return int(value) if isinstance(value, np.integer) else value


@contextmanager
def explained(place: str) -> Iterator[None]:
    """Say where a ``ValueError`` comes from."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error
