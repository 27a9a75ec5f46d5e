"""An RBM as a step that fills missing cells."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from ._base.estimator import (
    MetaEstimator,
    fit_inner_rbm,
    output_library,
    parameters,
)
from ._base.generative import check_rows
from ._encoding.frames import library_of, to_pandas
from ._encoding.table import Table
from ._inference.imputation import Fills, impute
from ._rbm import RBM, ExpRBM
from ._tabular import TabularRBM
from ._utils import rules
from ._utils.callbacks import with_callbacks
from ._utils.typing import MatrixLike, RandomState

# An imputer shares no rows, so it keeps rare labels and needs no flags.
_default_rbm = partial(TabularRBM, add_indicator=False, min_frequency=1)


@parameters
class RBMImputer(OneToOneFeatureMixin, TransformerMixin, MetaEstimator):
    """Impute missing values from the rest of their row, by an RBM.

    It takes numbers, labels and dates, and returns the known values unchanged. A column
    that was empty in ``fit`` is filled with 0 if it is numeric, and otherwise stays
    missing.

    Parameters
    ----------
    rbm : ExpRBM or None, default=None
        The model, which is cloned. None is
        ``TabularRBM(add_indicator=False, min_frequency=1)``, which keeps rare labels.
        For pixels or ratings, ``ExpRBM()`` is much faster.
    sample_posterior : bool, default=False
        If True, draw each missing value from its conditional distribution, with new
        draws in each call. If False, use the best estimate.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the model. With None, ``rbm`` keeps its own ``random_state``.

    Attributes
    ----------
    rbm_ : ExpRBM
        The fitted model.
    resolved_params_ : dict
        The value used for each parameter of the model that was "auto".
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    ExpRBM.impute : Explains the estimates, and also gives quantiles.
    multiple_impute : Imputes several times, for valid standard errors.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import RBMImputer
    >>> X, _ = load_iris(return_X_y=True)
    >>> imputer = RBMImputer(random_state=0).fit(X)
    >>> imputer.transform([[6.5, 3.0, 5.5, np.nan]]).round()
    array([[6., 3., 6., 2.]])
    """

    rbm: ExpRBM | None = None
    _: KW_ONLY
    sample_posterior: bool = False
    random_state: RandomState = None

    _inner = ("rbm", _default_rbm)

    @with_callbacks
    def fit(
        self,
        X: MatrixLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: MatrixLike = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The training rows, which may have missing cells.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        X_val : {array-like, sparse matrix, DataFrame} or None, default=None
            Rows to score after each epoch, for ``rbm_.validation_curve_``.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            The weight of each of those rows.

        Returns
        -------
        self : RBMImputer
            The fitted estimator.
        """
        rules.check("rbm", self.rbm, rules.NONE | RBM)
        rules.check("sample_posterior", self.sample_posterior, rules.BOOLEAN)
        rbm = _default_rbm() if self.rbm is None else clone(self.rbm)
        if self.random_state is not None:
            rbm.random_state = self.random_state
        validation = {"X_val": X_val, "sample_weight_val": sample_weight_val}
        arguments = {"X": X, "y": y, "sample_weight": sample_weight} | validation
        # A subclass of ExpRBM may have a `fit` that takes no validation rows.
        given = {name: x for name, x in validation.items() if x is not None}
        fit = partial(rbm.fit, X, y, sample_weight=sample_weight, **given)
        fit_inner_rbm(self, rbm, fit, arguments)
        return self

    def transform(self, X: MatrixLike) -> Any:
        """Fill the missing cells.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        X_filled : {ndarray, sparse matrix, DataFrame} of shape (n_samples, n_features)
            A copy of ``X`` with the missing values imputed. If the imputer was fitted
            on an array, a DataFrame of numbers is returned as an array.
        """
        check_is_fitted(self)
        stack = self.rbm_._stack()
        table = check_rows(self, stack, X)
        fills = Fills(zero_if_empty=True)
        if not (stack.lowest.state.schema.library or table.labels or table.errors):
            # The model was fitted on an array, so it answers with one.
            table = Table(table.numbers)
        if self.sample_posterior:
            with self.rbm_._seed_for_call(stack, None) as seed:
                filled = impute(stack.lowest, table, fills._replace(seed=seed))
        else:
            filled = impute(stack.lowest, table, fills)
        # scikit-learn would lose the dtypes in making a pandas frame of another one.
        is_foreign = library_of(filled) in ("polars", "pyarrow")
        if is_foreign and output_library(self) == "pandas":
            return to_pandas(filled)
        return filled
