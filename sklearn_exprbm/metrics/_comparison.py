"""Several tables as numbers on shared scales, so that they can be compared."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._base.validation import check_table
from .._encoding.clock import Clock, find_clocks
from .._encoding.levels import meaning
from .._encoding.table import as_dense
from .._utils.rules import explained
from .._utils.typing import Array, MatrixLike


class Comparison(NamedTuple):
    """Each table as a matrix, with NaN for missing cells."""

    tables: list[Array]
    is_label: Array  # whether a column's numbers only stand for its levels
    scales: dict[Any, list[Any] | Clock | None]  # each column's levels or its clock


def as_numbers(**named: MatrixLike) -> Comparison:
    """Validate tables, which must have the columns of the first."""
    holder, tables = BaseEstimator(), list[Any]()
    for name, X in named.items():
        with explained(f"In {name}"):
            tables.append(check_table(holder, X, reset=not tables))
            tables[-1].start_report().raise_errors()
    X = np.vstack([as_dense(table.numbers) for table in tables], dtype=np.float64)
    scales: list[Any] = [None] * X.shape[1]
    for j in {j for table in tables for j in table.labels}:
        X[:, j], scales[j] = _read([x for table in tables for x in table.values(j)])
    stops = np.cumsum([table.shape[0] for table in tables])
    is_label = np.array([isinstance(scale, list) for scale in scales])
    names = dict(zip(tables[0].names, scales, strict=True))
    return Comparison(np.split(X, stops[:-1]), is_label, names)


def _read(cells: list[Any]) -> tuple[Array, list[Any] | Clock]:
    known = dict.fromkeys(x for x in cells if x is not None)
    for clock in find_clocks(next(iter(known), None)):
        with suppress(ValueError):
            return clock.read(cells), clock
    levels = {meaning(x): x for x in reversed(known)}
    numbers = {key: i for i, key in enumerate(levels)}
    codes = {x: numbers[meaning(x)] for x in known}
    return np.array([codes.get(x, np.nan) for x in cells]), list(levels.values())
