"""Python values in the form that a column's dtype holds, if it can hold them."""

import re
from collections.abc import Iterable, Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import Any

import numpy as np

from .._utils.typing import Array
from .columns import is_missing
from .dtypes import ColumnType
from .levels import LevelIndex, meaning


def cast_cells(
    cells: Array, target: ColumnType, present: Sequence[Any] = ()
) -> Array | None:
    """Return cells in the form of a type, or None if it cannot hold one of them.

    An array of floats holds the model's own numbers, which may be rounded. An array of
    objects holds exact values. Each of those is spelt like the category that it stands
    for, or like a value that is already ``present`` in the column.
    """
    if cells.dtype != object:
        if target.kind == "real":
            return cells
        if target.kind == "boolean":
            cells = np.rint(cells.clip(0, 1))
        elif target.kind == "integer":
            cells = np.rint(cells)
    levels = [*target.categories, *present]
    index = LevelIndex(levels)
    # Missing cells are left out of this, and so become None.
    cast = {}
    for cell in dict.fromkeys(cells.tolist()):
        if is_missing(cell):
            continue
        if levels and len(found := index.find(cell)) == 1:
            cast[cell] = levels[found[0]]
        elif target.is_label:
            is_text = isinstance(levels[0], str) if levels else target.name != "object"
            cast[cell] = str(cell) if is_text else cell
        elif target.is_numeric:
            try:
                cast[cell] = _cast_number(cell, target)
            except (ValueError, ArithmeticError):
                return None
        else:
            cast[cell] = cell
    return np.fromiter(map(cast.get, cells.tolist()), object)


def _cast_number(cell: Any, target: ColumnType) -> Decimal | float:
    """Return a cell in a numeric type, or raise an error if that cannot hold it."""
    number = meaning(cell)
    if isinstance(number, str):
        raise ValueError

    if target.kind == "decimal":
        if isinstance(cell, Decimal) and target.name == "object":
            return cell
        # This raises an error if the result has too many digits. The default context
        # would allow only 28.
        context = Context(target.precision or MAX_PREC)
        return number.quantize(Decimal(1).scaleb(-target.scale), context=context)

    if target.kind == "real":
        # A fraction may be rounded, but a long integer may be a label.
        if isinstance(cell, float) or float(number) == number or number % 1:
            return float(number)
        raise ValueError

    low, high = _integer_range(target)
    if isinstance(cell, float):  # A float rounds the highest integer upwards.
        number = Decimal(high if float(high) == cell else cell)
    if number != int(number) or not low <= int(number) <= high:
        raise ValueError
    return bool(number) if target.kind == "boolean" else int(number)


def _integer_range(target: ColumnType) -> tuple[float, float]:
    """Return the least and the greatest value of an integer or boolean type."""
    # NumPy's `iinfo` lacks the 128 bits of polars, but all libraries use these names.
    if bits := re.match(r"(u?)int(\d+)", target.name):
        size = 2 ** int(bits[2])
        low = 0 if bits[1] else -size // 2
        return low, low + size - 1
    return (0, 1) if target.kind == "boolean" else (-np.inf, np.inf)


def extended_categories(
    categories: Sequence[Any], cells: Iterable[Any], order: Sequence[Any]
) -> tuple[Any, ...]:
    """Add new cells to some categories.

    If the categories follow ``order``, each cell goes to its place in that order.
    Otherwise it goes to the end.
    """
    index = LevelIndex(order)
    levels = [x for x in [*categories, *cells] if x is not None]
    ranks = {level: index.find(level) or [len(order)] for level in levels}
    own = [ranks[level] for level in categories]
    return tuple(sorted(ranks, key=ranks.__getitem__) if own == sorted(own) else ranks)
