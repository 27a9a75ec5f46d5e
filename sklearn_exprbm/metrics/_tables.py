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

_FOLDS, _MAX_LEVELS = 3, 255
_LEAST_BROKEN = 10  # Fewer samples could break an order by chance.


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
    if is_label.any():  # boosting takes only so many levels, so the rarest are joined
        X[:, is_label] = OrdinalEncoder(max_categories=_MAX_LEVELS).fit_transform(
            X[:, is_label]
        )
    X[:, np.isnan(X).all(axis=0)] = 0
    if differences:
        X = np.hstack([X, _differences(X, is_label)])
    y, seed = np.arange(len(X)) >= len(X) / 2, int(rng.integers(2**31))
    trees = HistGradientBoostingClassifier(
        categorical_features=np.flatnonzero(is_label) if is_label.any() else None,
        min_samples_leaf=min(20, len(X) // 10),
        random_state=seed,
    )
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
    odds = cross_val_predict(trees, X, y, cv=folds, method="decision_function")
    return float(roc_auc_score(y, odds))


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
    parts = [*_equal_parts(tables[:2], generator(to_seed(random_state)), 1), tables[2]]
    X, n = np.vstack(parts), len(parts[0])
    ranks = rankdata(X, axis=0, nan_policy="omit") / np.maximum((X == X).sum(axis=0), 1)
    # Levels are further apart than any two ranks, and then all distances stop at 1.
    X = np.nan_to_num(np.where(is_label, X, ranks), nan=-1).astype(np.float32)
    to_train, to_new = (_nearest(X[2 * n :], real) for real in (X[:n], X[n : 2 * n]))
    return float(np.mean(0.5 + np.sign(to_new - to_train) / 2))


def _differences(X: Array, is_label: Array) -> Array:
    """Give the differences of column pairs that only the real rows keep in order.

    Trees split on one column at a time, so they would hardly notice a broken order.
    """
    numbers, n_real, gaps = X[:, ~is_label], len(X) // 2, [X[:, :0]]
    for lower in numbers.T:
        is_broken = lower[:, None] > numbers
        in_real, in_samples = is_broken[:n_real], is_broken[n_real:]
        is_lost = ~in_real.any(axis=0) & (in_samples.sum(axis=0) >= _LEAST_BROKEN)
        gaps.append(numbers[:, is_lost] - lower[:, None])
    return np.hstack(gaps)


def _equal_parts(
    tables: list[Array], rng: np.random.Generator, least: int
) -> list[Array]:
    if (n_rows := min(map(len, tables))) < least:
        raise ValueError(f"Each table needs at least {least} rows; one has {n_rows}.")
    return [table[rng.permutation(len(table))[:n_rows]] for table in tables]


def _nearest(rows: Array, others: Array) -> Array:
    """Give each row's distance to the nearest of the others."""
    out, columns = np.empty(len(rows), np.float32), others.T.copy()
    for some in block_slices(len(rows), len(others), 2**16):
        pairs = zip(rows[some].T, columns, strict=True)
        distances = sum(np.minimum(abs(x[:, None] - y), 1) for x, y in pairs)
        out[some] = np.min(distances, axis=1)
    return out
