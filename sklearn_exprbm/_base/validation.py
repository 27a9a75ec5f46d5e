"""Checks of parameters and of data. An error names the cause and what would do."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

from .._encoding.frames import adapter
from .._encoding.incomplete import Incomplete, Marker, with_marked_missing
from .._encoding.letters import as_letters, holds_text
from .._encoding.table import (
    Table,
    as_dense,
    block_slices,
    has_missing,
    library_of,
    read_rows,
)
from .._engine.interface import Hardware
from .._training.sources import LocalSource, Source
from .._utils.typing import Array, Matrix, MatrixLike
from .._utils.warnings import warn

_Settings = TypeVar("_Settings")
_MAX_COUNT = 2**31 - 1
_ALLOW_NAN = {"ensure_all_finite": "allow-nan"}
_MAX_WEIGHT = 1e200  # leaves room to add them up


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
    def accepts(value: Any) -> bool:
        is_list = isinstance(value, list | tuple) and len(value) > 0
        return is_list and all(map(rule.accepts, value))

    return Rule(description, accepts)


def _number(description: str, holds: Callable[[Any], bool], kind: type = Real) -> Rule:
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
WHOLE = _number("an integer >= 0", lambda n: n >= 0, Integral)
FINITE = _number("a finite number", lambda x: True)
POSITIVE = _number("a finite number > 0", lambda x: x > 0)
NOT_NEGATIVE = _number("a finite number >= 0", lambda x: x >= 0)
BELOW_ONE = _number("a number in [0, 1)", lambda x: 0 <= x < 1)
PROPORTION = _number("a number in [0, 1]", lambda x: 0 <= x <= 1)
SHARE = _number("a number from 1e-6 to 1e6", lambda x: 1e-6 <= x <= 1e6)
FRACTION = _number("a number in (0, 1)", lambda x: 0 < x < 1)
MARKER = (
    one_of("absent") | FINITE | Rule("NaN", lambda x: isinstance(x, Real) and x != x)
)
PRECISION = one_of("auto", "float32")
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


def gather(kind: type[_Settings], holder: object) -> _Settings:
    """Fill a dataclass from the parameters that have its fields' names."""
    return kind(*(plain(getattr(holder, name)) for name in kind.__annotations__))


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


def hardware_of(rbm: Any) -> Hardware:
    check("n_threads", rbm.n_threads, NONE | THREADS)
    check("device", rbm.device, DEVICE)
    check("precision", rbm.precision, PRECISION)
    return Hardware(plain(rbm.n_threads), rbm.device, rbm.precision)


def open_source(
    estimator: BaseEstimator,
    X: MatrixLike,
    sample_weight: Any,
    X_val: MatrixLike = None,
    sample_weight_val: Any = None,
    *,
    reset: bool,
    missing_values: Marker,
) -> Source:
    """Validate training rows. Unless ``reset``, they must have the fitted columns."""
    draft = copy(estimator)  # scikit-learn notes the columns on it
    if isinstance(X, Source):
        validate_data(draft, X.header, reset=reset, skip_check_array=True)
        return X
    table = check_table(draft, X, reset=reset, missing_values=missing_values)
    source = _local_source(X, table, check_weights(sample_weight, table.shape[0]))
    if X_val is not None:
        with explained("In X_val or sample_weight_val"):
            table = check_table(
                draft, X_val, reset=False, missing_values=missing_values
            )
            weights = check_weights(sample_weight_val, table.shape[0])
            check_some_weight(weights)
        source.validation = _local_source(X_val, table, weights)
    elif sample_weight_val is not None:
        raise ValueError("sample_weight_val is given, but X_val is not.")
    return source


def _local_source(X: MatrixLike, table: Table, weights: Array) -> LocalSource:
    """Leave out a frame's empty rows, which a spreadsheet often saves."""
    is_frame = table.library and not isinstance(table.numbers, Incomplete)
    if is_frame and has_missing(table.numbers) | bool(table.labels):
        is_blank = np.concatenate(
            [
                table.find_missing(rows).all(axis=1)
                for rows in block_slices(*table.shape)
            ]
        )
        if weights[~is_blank].any():
            return LocalSource(X, table, weights, is_blank=is_blank)
    return LocalSource(X, table, weights)


def describe_columns(X: MatrixLike) -> dict[str, Any]:
    """Give ``n_features_in_``, and ``feature_names_in_`` if ``X`` has names."""
    validate_data(blank := BaseEstimator(), X, skip_check_array=True)
    return vars(blank)


def check_table(
    estimator: BaseEstimator,
    X: MatrixLike,
    *,
    reset: bool,
    missing_values: Marker = np.nan,
) -> Table:
    """Validate ``X`` and its columns. An array keeps its type, and is not copied."""
    if missing_values is not np.nan:
        check("missing_values", missing_values, MARKER)
    return with_marked_missing(_as_table(estimator, X, reset), missing_values)


def _as_table(estimator: BaseEstimator, X: MatrixLike, reset: bool) -> Table:
    if type(X).__module__.partition(".")[0] == "dask":
        warn(
            "X is a Dask collection, which this method loads whole, as numbers. "
            "sklearn_exprbm.dask.fit and transform leave it on the workers."
        )
    library = library_of(X)
    if holds_text(X):
        X, library = as_letters(X), "numpy"
    if library and not adapter(library).is_plain(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        table = Table.of_mixed_frame(X, library)
        check_array(table.numbers, estimator=estimator, input_name="X", **_ALLOW_NAN)
        return table
    _refuse_other_tables(X)
    if isinstance(X, np.ndarray) and X.ndim > 2:
        raise ValueError(
            f"X must have rows and columns, but has the shape {X.shape}. Flatten each "
            "image to a row, or use a PatchRBM."
        )
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError("X holds dates or times. Turn them into numbers first.")
    if np.ma.is_masked(X):
        X = np.ma.filled(np.ma.asarray(X, np.float64), np.nan)
    numbers = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False
    )
    numbers = _as_matrix(numbers, **_ALLOW_NAN)
    try:
        _refuse_infinity(numbers)
    except ValueError:
        if library:  # the columns are then named, with all else that is wrong
            return Table.of_mixed_frame(X, library)
        raise
    return Table(numbers, frame=X if library else None, library=library)


def check_hidden(H: MatrixLike, n_components: int) -> Matrix:
    H = _as_matrix(check_array(H, accept_sparse="csr", input_name="H"))
    if H.shape[1] != n_components:
        raise ValueError(
            f"H has {H.shape[1]} features, but there are {n_components} hidden units."
        )
    return H


def check_targets(
    estimator: BaseEstimator, X: MatrixLike, y: Any, **options: bool
) -> Array:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )
    y = np.asarray(as_dense(y))
    if y.dtype == object:
        others = {str(cell) for cell in y.flat if not isinstance(cell, str)}
        if others & {"None", "nan", "<NA>"}:
            raise ValueError("y has missing values. Drop their rows.")
        y = np.array(y.tolist())
    y = validate_data(copy(estimator), y=y, **options)
    check_consistent_length(X, y)
    return y


def check_bits(X: MatrixLike, name: str) -> Matrix:
    X = _as_matrix(check_array(X, accept_sparse="csr", input_name=name))
    values: Any = X if isinstance(X, np.ndarray) else read_rows(X, slice(None)).data
    for value in values[(values != 0) & (values != 1)][:1]:
        raise ValueError(
            f"{name} must hold only zeros and ones, but holds {value:g}. Threshold it."
        )
    return X


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows."
        )
    if (weights < 0).any():
        raise ValueError("Negative values in sample_weight: weights must be >= 0.")
    if (weights > _MAX_WEIGHT).any():
        raise ValueError(f"sample_weight must be at most {_MAX_WEIGHT:g}. Rescale it.")
    return weights


def check_some_weight(weights: Array) -> None:
    if not weights.any():
        raise no_weight()


def no_weight() -> ValueError:
    return ValueError("sample_weight is zero for every row: some must be positive.")


def _refuse_other_tables(X: Any) -> None:
    """Name the tables that scikit-learn would fail on, as if they were arrays."""
    library, name = type(X).__module__.partition(".")[0], type(X).__name__
    if (library, name) == ("polars", "LazyFrame"):
        raise ValueError("X is a polars LazyFrame. Pass X.collect().")
    if library == "pyarrow" and hasattr(X, "schema"):
        numeric = ("int", "uint", "float", "double", "halffloat", "bool", "decimal")
        if others := [x.name for x in X.schema if not str(x.type).startswith(numeric)]:
            raise ValueError(
                f"X is a pyarrow {name}, which may hold only numbers, unlike its "
                f"columns {others}. Pass X.to_pandas() or polars.from_arrow(X)."
            )


def _refuse_infinity(X: Matrix) -> None:
    """Look a block at a time, since scikit-learn may make a mask of all of ``X``."""
    if X.dtype.kind == "f":
        cells: Any = X if isinstance(X, np.ndarray) else X.data[:, None]
        for rows in block_slices(*cells.shape):
            if np.isinf(cells[rows]).any():
                assert_all_finite(cells[rows], allow_nan=True, input_name="X")


def _as_matrix(X: Any, **options: Any) -> Matrix:
    if isinstance(X, np.ndarray):
        # A list of mixed things can pass scikit-learn's check as objects.
        return check_array(X, dtype=np.float64, **options) if X.dtype == object else X
    X = csr_array(X)
    # The engine would write out of bounds; SciPy checks this only when asked.
    indices = X.indices[: X.nnz]
    if X.nnz and not 0 <= indices.min() <= indices.max() < X.shape[1]:
        raise ValueError("The sparse matrix has column indices outside its shape.")
    return X
