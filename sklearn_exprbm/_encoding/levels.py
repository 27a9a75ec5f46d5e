"""When two cells are the same level, however each is typed or spelt."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

# An exponent has at most three digits, as in a float.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?")
_TRUTH = {"false": Decimal(0), "true": Decimal(1)}

Key = Callable[[Any], Hashable]  # Two values match if they have the same key.


def spelling(value: Any) -> str:
    """Return a value as text, in one Unicode form and without surrounding spaces."""
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip()


def meaning(value: Any) -> Decimal | str:
    """Return the exact number that a value stands for, or else its text in one case."""
    text = spelling(value).casefold()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    # Without its midnight, a date is spelt alike in every type.
    return _TRUTH.get(text, text.removesuffix(" 00:00:00"))


class LevelIndex:
    """Finds the levels that a value may stand for, by ever looser comparisons.

    ``is_single`` says that the floats that are looked up have been ``float32``.
    """

    def __init__(self, levels: Sequence[Any], is_single: bool = False) -> None:
        self._levels = levels
        self._exact = {level: [code] for code, level in enumerate(levels)}
        self._indexes: dict[Key, dict[Hashable, list[int]]] = {}
        self._as_float = _as_single if is_single else _as_double
        # From here up, neighbouring integers round to one float.
        self._largest_exact = 2**24 if is_single else 2**53

    def find(self, value: Any) -> list[int]:
        """Return the codes of the closest levels: none, one, or several that tie."""
        is_float = isinstance(value, float)
        # So large a float may stand for any of several whole numbers.
        is_rounded = is_float and abs(value) >= self._largest_exact
        if not is_rounded and value in self._exact:
            return self._exact[value]
        # The stricter ways to compare come first, and the first match wins.
        keys: list[Key] = [self._as_float if is_float else meaning, _as_fraction]
        if isinstance(value, str):
            keys.insert(0, spelling)
        for key in keys:
            if found := self._index(key).get(key(value)):
                return found
        return []

    def _index(self, key: Key) -> dict[Hashable, list[int]]:
        """Group the levels by a key. This waits until needed, as most match exactly."""
        if key not in self._indexes:
            index = self._indexes[key] = defaultdict(list)
            for code, level in enumerate(self._levels):
                index[key(level)].append(code)
        return self._indexes[key]


def _as_double(value: Any) -> float | str:
    number = meaning(value)
    return number if isinstance(number, str) else float(number)


@np.errstate(over="ignore")  # A number beyond float32 matches only infinity.
def _as_single(value: Any) -> float | str:
    number = _as_double(value)
    return number if isinstance(number, str) else float(np.float32(number))


def _as_fraction(value: Any) -> Hashable:
    """Let 0.1 match itself after a trip through ``float32``. Integers stay exact."""
    number = meaning(value)
    is_fraction = isinstance(number, Decimal) and number != number.to_integral_value()
    return _as_single(value) if is_fraction else number
