"""How sampled rows compare with real ones."""

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import OrdinalEncoder

from .._encoding.matrix import block_slices
from .._utils import rules
from .._utils.randomness import generator, to_seed
from .._utils.typing import Array, MatrixLike, RandomState
from ._comparison import as_numbers

_FOLDS = 3
_MAX_LEVELS = 255  # Histogram boosting takes no more categories in a column.
# Fewer samples could break an order by chance. The number is round, and not critical.
_LEAST_BROKEN = 10


def detection_score(
    real: MatrixLike,
    samples: MatrixLike,
    *,
    differences: bool = True,
    random_state: RandomState = 0,
) -> float:
    """Compute how well boosted trees tell sampled rows from real ones.

    It is the area under the ROC curve of histogram boosting, in three folds. The
    larger table is cut down to the size of the smaller. More rows show more flaws, so
    compare scores only at one size.

    Parameters
    ----------
    real : {array-like, DataFrame} of shape (n_real, n_features)
        Real rows, preferably ones that the model was not trained on.
    samples : {array-like, DataFrame} of shape (n_samples, n_features)
        Sampled rows, with the same columns.
    differences : bool, default=True
        If one number or date is never above another in the real rows, but is in the
        samples, show the trees the difference of the two. They would hardly notice
        otherwise. This favours a synthesiser that enforces such orders.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the rows, the folds and the trees.

    Returns
    -------
    score : float
        0.5 if they cannot be told apart, and 1 if they always can.

    See Also
    --------
    copying_score : A model that copies its rows is hard to detect, too.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_exprbm.metrics import detection_score
    >>> real = np.random.default_rng(0).normal(size=(300, 2))
    >>> round(detection_score(real, real + 10), 2)
    1.0
    """
    rules.check("differences", differences, rules.BOOLEAN)
    rng = generator(to_seed(random_state))
    tables, is_label, _ = as_numbers(real=real, samples=samples)
    X = np.vstack(_equal_parts(tables, rng, least=2 * _FOLDS))
    if is_label.any():
        # The rarest levels are joined into one.
        X[:, is_label] = OrdinalEncoder(max_categories=_MAX_LEVELS).fit_transform(
            X[:, is_label]
        )
    X[:, np.isnan(X).all(axis=0)] = 0  # A column with no values cannot be binned.
    if differences:
        X = np.hstack([X, _differences(X, is_label)])
    is_sampled = np.arange(len(X)) >= len(X) / 2
    seed = int(rng.integers(2**31))
    trees = HistGradientBoostingClassifier(
        categorical_features=np.flatnonzero(is_label) if is_label.any() else None,
        # The default of 20 would leave a tiny table without a split.
        min_samples_leaf=min(20, len(X) // 10),
        random_state=seed,
    )
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
    odds = cross_val_predict(trees, X, is_sampled, cv=folds, method="decision_function")
    return float(roc_auc_score(is_sampled, odds))


def copying_score(
    train: MatrixLike,
    held_out: MatrixLike,
    samples: MatrixLike,
    *,
    random_state: RandomState = 0,
) -> float:
    """Compute the share of samples that are nearer to a training row than to a new one.

    The larger of the two real tables is cut down to the size of the smaller. Distance
    adds up over columns: the difference in rank, from 0 to 1, for a number or a time,
    and 1 for another label or for a missing cell against a known one. Ties count half.

    It shows wholesale copying. A score of 0.5 is no guarantee of privacy: a few rare
    rows may still be copied, or be inferred.

    Parameters
    ----------
    train : {array-like, DataFrame} of shape (n_train, n_features)
        The rows that the model was trained on.
    held_out : {array-like, DataFrame} of shape (n_held_out, n_features)
        Real rows that it has not seen.
    samples : {array-like, DataFrame} of shape (n_samples, n_features)
        Sampled rows.
    random_state : int, RandomState, Generator or None, default=0
        Fixes which rows are kept.

    Returns
    -------
    score : float
        0.5 without copying. Copies score 1 if there are as many held-out rows as
        training ones, and 0.75 if there are half as many.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_exprbm.metrics import copying_score
    >>> train, held_out = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> copying_score(train, held_out, samples=train)
    1.0
    """
    tables, is_label, _ = as_numbers(train=train, held_out=held_out, samples=samples)
    seen, new = _equal_parts(tables[:2], generator(to_seed(random_state)), least=1)
    X = np.vstack([seen, new, tables[2]])
    n_known = (~np.isnan(X)).sum(axis=0)
    ranks = rankdata(X, axis=0, nan_policy="omit") / np.maximum(n_known, 1)
    # A cell's distance stops at 1. Levels are whole numbers, and a missing cell is put
    # at -1, so each of those is that far from any other value.
    X = np.nan_to_num(np.where(is_label, X, ranks), nan=-1).astype(np.float32)
    seen, new, sampled = np.split(X, [len(seen), 2 * len(seen)])
    margins = _nearest(sampled, new) - _nearest(sampled, seen)
    return float(np.mean(0.5 + np.sign(margins) / 2))


def _differences(X: Array, is_label: Array) -> Array:
    """Return the differences of column pairs that only the real rows keep in order.

    Trees split on one column at a time, so they would hardly notice a broken order.
    The first half of ``X`` holds the real rows.
    """
    numbers = X[:, ~is_label]
    gaps = [X[:, :0]]
    for lower in numbers.T:
        in_real, in_samples = np.split(lower[:, None] > numbers, 2)
        is_lost = ~in_real.any(axis=0) & (in_samples.sum(axis=0) >= _LEAST_BROKEN)
        gaps.append(numbers[:, is_lost] - lower[:, None])
    return np.hstack(gaps)


def _equal_parts(
    tables: list[Array], rng: np.random.Generator, least: int
) -> list[Array]:
    """Shuffle the tables, and cut each to the length of the shortest."""
    n_rows = min(map(len, tables))
    if n_rows < least:
        raise ValueError(f"Each table needs at least {least} rows; one has {n_rows}.")
    return [table[rng.permutation(len(table))[:n_rows]] for table in tables]


def _nearest(rows: Array, others: Array) -> Array:
    """Return each row's distance to the nearest of the others."""
    out = np.empty(len(rows), np.float32)
    # Contiguous columns and small blocks keep the work in the processor's cache.
    columns = others.T.copy()
    for some in block_slices(len(rows), len(others), 2**16):
        pairs = zip(rows[some].T, columns, strict=True)
        distances = sum(np.minimum(abs(x[:, None] - y), 1) for x, y in pairs)
        out[some] = np.min(distances, axis=1)
    return out
