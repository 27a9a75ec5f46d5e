"""Several tables as numbers on shared scales, so that they can be compared."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._base.validation import check_table
from .._encoding.clock import Clock, find_clocks
from .._encoding.columns import Column
from .._encoding.levels import meaning
from .._encoding.matrix import as_dense
from .._encoding.schema import raise_errors
from .._utils.rules import explained
from .._utils.typing import Array, MatrixLike


class Comparison(NamedTuple):
    """Each table as a matrix, with NaN for missing cells."""

    tables: list[Array]
    is_label: Array  # whether a column's numbers only stand for its levels
    scales: dict[Any, list[Any] | Clock | None]  # each column's levels or its clock


def as_numbers(**named: MatrixLike) -> Comparison:
    """Validate tables, which must have the columns of the first."""
    # The first table records its columns on this estimator, for the others to match.
    holder = BaseEstimator()
    tables = list[Any]()
    for name, X in named.items():
        with explained(f"In {name}"):
            tables.append(check_table(holder, X, reset=not tables))
            raise_errors(tables[-1].errors)
    X = np.vstack([as_dense(table.numbers) for table in tables], dtype=np.float64)
    scales: list[Any] = [None] * X.shape[1]
    for j in {j for table in tables for j in table.labels}:
        X[:, j], scales[j] = _read([table.column(j) for table in tables])
    stops = np.cumsum([table.shape[0] for table in tables])
    is_label = np.array([isinstance(scale, list) for scale in scales])
    by_name = dict(zip(tables[0].names, scales, strict=True))
    return Comparison(np.split(X, stops[:-1]), is_label, by_name)


def _read(columns: list[Column]) -> tuple[Array, list[Any] | Clock]:
    """Read one column of several tables as times, or else as numbered levels."""
    known = [x for column in columns for x in column.values]
    for clock in find_clocks(known):
        with suppress(ValueError):
            return np.concatenate(
                [x.spread(clock.read(x.values)) for x in columns]
            ), clock
    # Of several spellings of one level, the first names it.
    levels = {meaning(x): x for x in reversed(known)}
    numbers = {key: i for i, key in enumerate(levels)}
    parts = [c.spread([numbers[meaning(x)] for x in c.values]) for c in columns]
    return np.concatenate(parts), list(levels.values())
