"""Multiple imputation: completed copies of a table that reflect its uncertainty."""

from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from ._base.validation import check_table
from ._engine.cpu.memory import check_memory
from ._imputer import RBMImputer
from ._inference.imputation import Fills, impute
from ._rbm import RBM, ExpRBM
from ._utils import rules
from ._utils.randomness import derive_seed, generator, to_seed
from ._utils.typing import MatrixLike, RandomState


def multiple_impute(
    X: MatrixLike,
    estimator: ExpRBM | RBMImputer | None = None,
    *,
    n_imputations: int = 20,
    n_jobs: int | None = None,
    random_state: RandomState = None,
) -> list[Any]:
    """Complete a table several times, for standard errors that allow for missing cells.

    Each copy has its own model, which is fitted with random weights on the rows (a
    Bayesian bootstrap), and its own draw of each missing cell. Analyse each copy, and
    pool the results by Rubin's rules.

    Parameters
    ----------
    X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        The rows, with missing cells. Include the outcome of your analysis.
    estimator : ExpRBM, RBMImputer or None, default=None
        The model, which is cloned for each copy. None uses the default model of
        :class:`RBMImputer`.
    n_imputations : int, default=20
        The number of copies.
    n_jobs : int or None, default=None
        The number of copies that are made at once. -1 uses every core.
    random_state : int, RandomState, Generator or None, default=None
        Fixes the copies, for any ``n_jobs``.

    Returns
    -------
    copies : list of {ndarray, sparse matrix, DataFrame}
        Each is of the same kind as ``X``, with its known cells as they were.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import multiple_impute
    >>> X = load_iris(as_frame=True).data
    >>> X.iloc[::5, 0] = None
    >>> copies = multiple_impute(X, n_imputations=3, random_state=0)
    >>> [copy.isna().sum().sum().item() for copy in copies]
    [0, 0, 0]
    """
    rbm = estimator.rbm if isinstance(estimator, RBMImputer) else estimator
    rules.check("estimator", rbm, rules.NONE | RBM)
    rules.check("n_imputations", n_imputations, rules.COUNT)
    numbers: Any = check_table(ExpRBM(), X, reset=True).numbers
    n_rows = numbers.shape[0]
    # A sparse matrix counts only its stored cells in its size.
    n_bytes = numbers.size * numbers.dtype.itemsize * int(n_imputations)
    check_memory(
        n_bytes, f"A list of {n_imputations:,} copies of X", "Lower n_imputations."
    )
    seed = to_seed(random_state)
    seeds = [derive_seed(seed, i) % 2**32 for i in range(n_imputations)]
    return Parallel(n_jobs)(delayed(_complete)(X, n_rows, rbm, x) for x in seeds)


def _complete(X: MatrixLike, n_rows: int, rbm: ExpRBM | None, seed: int) -> Any:
    # Exponential weights, once normalised, are the Bayesian bootstrap (Rubin 1981).
    weights = generator(seed).exponential(size=n_rows)
    fitted = RBMImputer(rbm, random_state=seed).fit(X, sample_weight=weights).rbm_
    stack, table = fitted._read(X)
    return impute(stack.lowest, table, Fills(seed=seed))
