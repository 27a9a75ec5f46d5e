"""An RBM as a step that fills missing cells."""

from functools import partial
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base import validation as valid
from ._base.estimator import Estimator, InnerFit, assign, set_nested_params
from ._base.stack import Stack
from ._dbn import RBM
from ._rbm import ExpRBM
from ._utils.typing import MatrixLike, RandomState


class RBMImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill missing cells with an RBM's conditional means, in a pipeline.

    Parameters
    ----------
    rbm : ExpRBM or None, default=None
        The model, which is cloned; None is ``ExpRBM()``. A grid can reach it even when
        it is None, as in ``rbm__n_components``.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the model. With None it keeps its own ``random_state``.

    Attributes
    ----------
    rbm_ : ExpRBM
        The fitted model.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    ExpRBM.impute : What ``transform`` does.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import ExpRBM, RBMImputer
    >>> X, _ = load_iris(return_X_y=True)
    >>> imputer = RBMImputer(ExpRBM(32), random_state=0).fit(X)
    >>> imputer.transform([[6.5, 3.0, 5.5, np.nan]]).round()
    array([[6., 3., 6., 2.]])
    """

    def __init__(
        self, rbm: ExpRBM | None = None, *, random_state: RandomState = None
    ) -> None:
        self.rbm = rbm
        self.random_state = random_state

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
        valid.check("rbm", self.rbm, valid.NONE | RBM)
        rbm = ExpRBM() if self.rbm is None else clone(self.rbm)
        if self.random_state is not None:
            rbm.random_state = self.random_state
        valid.hardware_of(rbm).require_cpu("Imputation")
        validation = {"X_val": X_val, "sample_weight_val": sample_weight_val}
        given = {name: x for name, x in validation.items() if x is not None}
        fit = partial(rbm.fit, X, y, sample_weight=sample_weight, **given)
        InnerFit(self, rbm, fit).run(X, y, sample_weight)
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
            Of the same kind as ``X``, with its other cells as they were.
        """
        check_is_fitted(self)
        stack = Stack(self.rbm_)
        return stack.impute(stack.table(X, self))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of ``rbm`` too.

        Parameters
        ----------
        **params : dict
            Such as ``rbm`` or ``rbm__n_iter``.

        Returns
        -------
        self : RBMImputer
            The estimator.
        """
        return assign(self, vars(set_nested_params(self, params, "rbm", ExpRBM)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
