"""When two cells are the same level, however each is typed or spelt."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?")
_TRUTH = {"false": Decimal(0), "true": Decimal(1)}


def spelling(value: Any) -> str:
    """Give a value as text, in one Unicode form and without surrounding spaces."""
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip()


def meaning(value: Any) -> Decimal | str:
    """Give the exact number that a value stands for, or else its text in one case."""
    text = spelling(value).casefold()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return _TRUTH.get(text, text.removesuffix(" 00:00:00"))  # a date, in any type


class LevelIndex:
    """Finds the levels that a value may stand for, by ever looser comparisons.

    ``precision`` is that of the floats that are looked up.
    """

    def __init__(
        self, levels: Sequence[Any], precision: type[np.floating] = np.float64
    ) -> None:
        self._levels, self._precision = levels, precision
        self._exact = {level: [code] for code, level in enumerate(levels)}
        self._indexes: dict[Any, dict[Hashable, list[int]]] = {}
        # From here up, neighbouring integers round to one float.
        self._largest_exact = 2 ** (np.finfo(precision).nmant + 1)

    def find(self, value: Any) -> list[int]:
        """Give the positions of the closest levels: none, one, or several that tie."""
        is_float = isinstance(value, float)
        is_rounded = is_float and abs(value) >= self._largest_exact
        if not is_rounded and value in self._exact:
            return self._exact[value]
        keys: list[Callable[[Any], Hashable]]
        if is_float:
            keys = [_as_single if self._precision is np.float32 else _as_double]
        else:
            keys = [spelling, meaning] if isinstance(value, str) else [meaning]
        found = (self._index(key).get(key(value)) for key in [*keys, _as_fraction])
        return next(filter(None, found), [])

    def _index(self, key: Callable[[Any], Hashable]) -> dict[Hashable, list[int]]:
        if key not in self._indexes:
            index = self._indexes[key] = defaultdict(list)
            for code, level in enumerate(self._levels):
                index[key(level)].append(code)
        return self._indexes[key]


def _as_double(value: Any) -> float | str:
    number = meaning(value)
    return number if isinstance(number, str) else float(number)


def _as_single(value: Any) -> float | str:
    number = _as_double(value)
    with np.errstate(over="ignore"):
        return number if isinstance(number, str) else float(np.float32(number))


def _as_fraction(value: Any) -> Hashable:
    """Let 0.1 match itself after a trip through ``float32``. Integers stay exact."""
    number = meaning(value)
    is_fraction = isinstance(number, Decimal) and number != number.to_integral_value()
    return _as_single(value) if is_fraction else number
