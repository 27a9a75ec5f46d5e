"""Checks of the data that a user passes. An error names the cause and the cure."""

from copy import copy
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

from .._encoding.frames import library_of
from .._encoding.incomplete import Marker, with_marked_missing
from .._encoding.matrix import as_dense, block_slices, read_rows
from .._encoding.table import Table
from .._training.dataset import Dataset
from .._utils.rules import MARKER, check, explained
from .._utils.typing import Array, Matrix, MatrixLike
from .._utils.warnings import warn

_MAX_WEIGHT = 1e200  # This round number leaves room to add the weights up.


def check_dataset(
    estimator: BaseEstimator,
    missing_values: Marker,
    *,
    reset: bool,
    is_chunk: bool = False,
    **arguments: Any,
) -> Dataset:
    """Validate the arguments of a fit. Unless ``reset``, the columns must match."""
    # scikit-learn notes the columns on the estimator, which a refused call must not do.
    draft = copy(estimator)
    table = check_table(
        draft, arguments["X"], reset=reset, missing_values=missing_values
    )
    weights = check_weights(arguments.get("sample_weight"), table.shape[0])
    if reset or not is_chunk:  # A later chunk of a stream may have nothing to teach.
        check_some_weight(weights)

    X_val = arguments.get("X_val")
    weights_val = arguments.get("sample_weight_val")
    validation = None
    if X_val is not None:
        with explained("In X_val or sample_weight_val"):
            held = check_table(draft, X_val, reset=False, missing_values=missing_values)
            weights_val = check_weights(weights_val, held.shape[0])
            check_some_weight(weights_val)
        validation = Dataset(held, weights_val, _find_blank(held, weights_val))
    elif weights_val is not None:
        raise ValueError("sample_weight_val is given, but X_val is not.")
    is_blank = _find_blank(table, weights)
    return Dataset(
        table,
        weights,
        is_blank,
        validation=validation,
        is_chunk=is_chunk,
        arguments=arguments,
    )


def _find_blank(table: Table, weights: Array) -> Array | bool:
    """Mark a frame's empty rows, which a spreadsheet often saves, unless all are."""
    if not table.library:
        return False
    blocks = map(table.find_missing, block_slices(*table.shape))
    is_blank = np.concatenate([block.all(axis=1) for block in blocks])
    return is_blank if weights[~is_blank].any() else False


def describe_columns(X: MatrixLike) -> dict[str, Any]:
    """Return ``n_features_in_``, and ``feature_names_in_`` if ``X`` has names."""
    blank = BaseEstimator()
    validate_data(blank, X, skip_check_array=True)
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
    if type(X).__module__.partition(".")[0] == "dask":
        warn(
            "X is a Dask collection, which this method loads into memory as numbers. "
            "To leave it on the workers, use sklearn_exprbm.dask.fit or transform."
        )
    X, library = _as_array_or_frame(X)
    if library and not _is_plain(X, missing_values):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        table = Table.of_columns(X, library, missing_values)
        # This refuses a table without rows or columns, in scikit-learn's words.
        check_array(table.numbers, estimator=estimator, ensure_all_finite=False)
        # An array of objects that are all numbers is fitted as a matrix.
        is_numeric = library == "numpy" and not (table.labels or table.errors)
        return Table(table.numbers) if is_numeric and reset else table

    if issparse(X) and missing_values == "absent":
        _check_stored_cells(X)
    numbers = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False
    )
    if reset and isinstance(missing_values, str) and missing_values != "absent":
        raise ValueError(
            "missing_values must be NaN, a number or 'absent', since X holds no text; "
            f"got {missing_values!r}."
        )
    numbers = _as_matrix(numbers)
    try:
        _refuse_infinity(numbers)
    except ValueError:
        if library:  # The columns are then named, with all else that is wrong.
            return Table.of_columns(X, library, missing_values)
        raise
    table = Table(numbers, X if library else None, library)
    return with_marked_missing(table, missing_values)


def _check_stored_cells(X: Any) -> None:
    """Make sure that the stored cells of a sparse matrix are the known ones."""
    if X.format in ("bsr", "dia"):
        raise ValueError(
            f"The {X.format.upper()} format pads its cells with zeros, so it cannot "
            "say which are absent. Build X as a CSR or COO matrix."
        )
    n_repeats = X.nnz - X.tocsr().nnz if X.format == "coo" else 0
    if n_repeats:
        warn(
            f"X stores {n_repeats} cells more than once, and SciPy adds such values "
            "up. Keep one value for each cell, such as the latest rating."
        )


def _as_array_or_frame(X: MatrixLike) -> tuple[Any, str | None]:
    """Return ``X``, and its library if it is a frame or holds text or objects."""
    if library := library_of(X):
        return X, library
    if nw.dependencies.is_polars_lazyframe(X):
        raise ValueError("X is a polars LazyFrame. Pass X.collect().")
    if isinstance(X, list | tuple) or nw.dependencies.is_into_series(X):
        X = _from_list(X)
    if not isinstance(X, np.ndarray):
        return X, None
    holds_objects = X.dtype.kind in "OUST"
    if np.ma.is_masked(X):
        # Each kind of array has its own way to leave a cell missing.
        blank: Any = None if X.dtype == object else "" if holds_objects else np.nan
        X = np.where(np.ma.getmaskarray(X), blank, np.ma.getdata(X))
    if X.ndim > 2:
        raise ValueError(
            f"X must have rows and columns, but has the shape {X.shape}. Flatten each "
            "image to a row, or use a PatchRBM."
        )
    if X.ndim < 2 and holds_objects:
        raise ValueError(
            f"X must have rows and columns, but has the shape {X.shape}. Reshape your "
            "data: for one row of a frame pass X.iloc[[i]], and for aligned sequences "
            "pass np.array([list(s) for s in sequences])."
        )
    if X.dtype.kind in "mM":
        raise ValueError("X is an array of dates or times. Put it in a DataFrame.")
    if X.dtype.kind == "S":
        X = X.astype(str)
    return X, "numpy" if holds_objects else None


def _from_list(rows: Any) -> Array:
    try:
        X = np.asarray(rows)
    except ValueError as error:
        raise ValueError(
            "The rows of X have different lengths. Align sequences first, with a "
            "letter such as '-' for gaps."
        ) from error
    if X.dtype.kind == "U":  # NumPy turns the numbers of a mixed list into text.
        objects = np.array(rows, object)
        if not all(isinstance(x, str) for x in objects.flat):
            return objects
    return X


def _is_plain(X: Any, marker: Marker) -> bool:
    """Tell whether scikit-learn can read a pandas frame whole, which is faster.

    It can if each column holds NumPy's numbers, or is sparse and leaves out zeros. A
    dense frame with a marker is read by column, to compare each in its own precision.
    """
    has_marker = marker == marker and marker != "absent"
    if library_of(X) != "pandas" or (has_marker and not hasattr(X, "sparse")):
        return False
    return all(
        dtype.kind in "biufc"
        and (isinstance(dtype, np.dtype) or getattr(dtype, "fill_value", 1) == 0)
        for dtype in set(X.dtypes)
    )


def check_hidden(H: MatrixLike, n_components: int) -> Matrix:
    """Validate the states of a hidden layer."""
    H = _as_matrix(check_array(H, accept_sparse="csr", input_name="H"))
    if H.shape[1] != n_components:
        raise ValueError(
            f"H has {H.shape[1]} features, but there are {n_components} hidden units."
        )
    return H


def check_targets(
    estimator: BaseEstimator, X: MatrixLike, y: Any, **options: bool
) -> Array:
    """Validate ``y``, with ``options`` for scikit-learn's ``validate_data``."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )
    y = np.asarray(as_dense(y))
    if y.dtype == object:
        # scikit-learn misses None and pd.NA, and refuses numbers held as objects.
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
    others = values[(values != 0) & (values != 1)]
    if len(others):
        raise ValueError(
            f"{name} must hold only zeros and ones, but holds {others[0]:g}. "
            "Threshold it."
        )
    return X


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return a weight for each row. All may be zero: see `check_some_weight`."""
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


def _refuse_infinity(X: Matrix) -> None:
    """Look a block at a time, since scikit-learn may make a mask of all of ``X``."""
    if X.dtype.kind == "f":
        cells: Any = X if isinstance(X, np.ndarray) else X.data[:, None]
        for rows in block_slices(*cells.shape):
            if np.isinf(cells[rows]).any():
                assert_all_finite(cells[rows], allow_nan=True, input_name="X")


def _as_matrix(X: Any) -> Matrix:
    """Return an array as it is, and a sparse matrix as a CSR array."""
    if isinstance(X, np.ndarray):
        return X
    X = csr_array(X)
    # The engine would write out of bounds; SciPy checks this only when asked.
    indices = X.indices[: X.nnz]
    if X.nnz and not 0 <= indices.min() <= indices.max() < X.shape[1]:
        raise ValueError("The sparse matrix has column indices outside its shape.")
    return X


def weighted_mean(scores: Array, sample_weight: Any) -> float:
    """Average the scores of rows. One without weight is ignored, even if it is NaN."""
    weights = check_weights(sample_weight, len(scores))
    check_some_weight(weights)
    return float(np.average(scores[weights > 0], weights=weights[weights > 0]))
