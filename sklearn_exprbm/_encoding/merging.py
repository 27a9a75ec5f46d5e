"""New cells among a frame's own, in a dtype that leaves those as they were."""

import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .._utils.typing import Array
from .codecs.base import Codec
from .frames import ColumnType, adapter
from .levels import LevelIndex, spell_like
from .table import Table


def fill_column(
    table: Table, j: int, rows: Array, fills: Array, codec: Codec, fitted: ColumnType
) -> Any:
    """Give column ``j`` with ``fills`` in some rows, spelt as its other cells are."""
    library, dtype = adapter(table.library), table.types[j]
    cells = np.fromiter(table.values(j, is_exact=True), object)
    known = np.delete(cells, rows).tolist()
    if not known and not dtype.categories:  # its dtype then says nothing
        is_number = fills.dtype != object and fitted.kind != "boolean"
        if not (is_number and dtype.kind in ("real", "integer")):
            dtype = library.real if is_number else fitted
    new = cast(fills, fitted if fitted.kind == "boolean" else dtype).tolist()
    example = next(iter(known or dtype.categories), None)
    spellings = codec.spellings(table)
    if (
        example is not None
        and dtype.kind != "time"
        and (fills.dtype == object or type(example) is not float)
    ):
        spellings = {x: spell_like(x, example) for x in set(new)} | spellings
    cells[rows] = np.fromiter((spellings.get(x, x) for x in new), object)

    if dtype.categories:
        categories = _extend(dtype.categories, cells.tolist(), fitted.categories)
        dtype = dtype._replace(categories=categories)
    elif dtype.kind in ("real", "integer", "boolean"):
        is_numeric = all(isinstance(x, Real | Decimal | np.bool_) for x in cells)
        is_held = is_numeric and dtype.kind != "real" and fits(cells, dtype)
        if not is_held and not (is_numeric and all(map(_is_float, cells))):
            if fills.dtype != object and dtype.kind == "real":  # decimals, or objects
                return library.column_like(cells, table.columns[j])
            # The column takes the levels as they were in fit, which share one type.
            levels = {cell: level for level, cell in spellings.items()}
            return library.mixed_column(
                np.fromiter((levels.get(x, x) for x in cells), object)
            )
        return number_column(cells, dtype, table.library)
    return library.make_column(cells, dtype)


def number_column(cells: Array, dtype: ColumnType, name: str | None) -> Any:
    """Make a column of numbers of several types: of floats if ``dtype`` will not do."""
    library = adapter(name)
    if dtype.kind not in ("boolean", "integer"):
        return library.make_column(cells, dtype)
    if not fits(cells, dtype):
        return library.make_column(cells.astype(float), library.real)
    convert = bool if dtype.kind == "boolean" else int
    return library.make_column(np.fromiter(map(convert, cells), object), dtype)


def fits(cells: Array, dtype: ColumnType) -> bool:
    """Tell whether a boolean or integer dtype can take these numbers."""
    numbers, low, high = cells.astype(float), 0, 1
    if bits := re.match(r"(u?)int(\d+)", dtype.name.lower()):
        high = 2 ** (int(bits[2]) - (not bits[1])) - 1
        low = 0 if bits[1] else -high - 1
    return bool((numbers == np.clip(np.rint(numbers), float(low), float(high))).all())


def cast(cells: Array, dtype: ColumnType) -> Array:
    """Round numbers that a column of this type could not take."""
    if cells.dtype == object or dtype.kind not in ("boolean", "integer"):
        return cells
    if dtype.kind == "boolean":
        return cells > 0.5
    if abs(cells).max(initial=0) < 2**63:
        return np.rint(cells).astype(np.int64)
    return np.fromiter(map(round, cells.tolist()), object)


def _is_float(number: Any) -> bool:
    """Tell whether a float would be the very same value."""
    return not isinstance(number, Decimal) and number == float(number)


def _extend(
    categories: Sequence[Any], cells: list[Any], order: Sequence[Any]
) -> tuple[Any, ...]:
    """Add the new cells to the categories, in the ``order`` of fit if they share it."""
    index = LevelIndex(order)
    ranks = {
        x: index.find(x) or [len(order)] for x in dict.fromkeys([*categories, *cells])
    }
    own = [ranks[x] for x in categories]
    return tuple(sorted(ranks, key=ranks.__getitem__) if own == sorted(own) else ranks)
