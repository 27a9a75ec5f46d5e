"""A deep belief net fine-tuned as a classifier."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from ._base import validation as valid
from ._base.estimator import parameters
from ._deep.backpropagation import cross_entropy
from ._supervised import FineTuned, Objective
from ._utils import rules
from ._utils.typing import Array, MatrixLike

_CLASS_WEIGHT = (
    rules.NONE
    | rules.one_of("balanced")
    | rules.Rule("a dict", lambda x: isinstance(x, dict))
)


@parameters
class DBNClassifier(ClassifierMixin, FineTuned):
    """Classifier: a pre-trained deep belief net, fine-tuned by back-propagation.

    It takes every input that ``DBN`` takes, with no scaling.

    Parameters
    ----------
    dbn : DBN, FrozenEstimator or None, default=None
        The hidden layers; None is ``DBN()``. It is cloned and pre-trained on ``X``. A
        fitted one in a ``FrozenEstimator`` is the starting point as it is, and is not
        changed. A grid can reach it even when it is None, as in ``dbn__layers``.
    pretrain : bool, default=True
        False starts the same net from random weights.
    n_iter : "auto" or int, default="auto"
        Epochs of fine-tuning. "auto" is 30, or up to 100 for a small data set.
    learning_rate : float, default=0.001
        Adam's step size, which falls to zero over the second half of the epochs.
    batch_size : int or None, default=100
        The most rows in an update. None is the full batch.
    noise : float, default=1.0
        In training each hidden unit gets noise of variance ``noise**2 * f'``.
    dropout : float, default=0.0
        The share of input cells that are dropped in training.
    alpha : "auto" or float, default="auto"
        L2 penalty: ``alpha`` times a weight is taken from its gradient. "auto" is 3
        over the number of rows, and less in proportion for over 20 columns.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the rows' weights in fine-tuning. "balanced" gives every class the
        same total.
    early_stopping : bool, default=False
        Hold rows out of fine-tuning, stop when their loss has stalled, and keep the
        weights of its best epoch.
    validation_fraction : float, default=0.1
        The share of rows to hold out, unless ``fit`` has ``X_val``.
    n_iter_no_change : int, default=10
        Epochs to wait for an improvement.
    tol : float, default=1e-4
        The least fall in the loss, as a share of it, that counts as one.
    n_threads : int or None, default=None
        OpenMP threads for fine-tuning, as in ``ExpRBM``.
    verbose : int, default=0
        If positive, show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        Seeds fine-tuning and, unless it is None, pre-training.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    dbn_ : DBN
        The pre-trained net, as it was before fine-tuning. It encodes ``X`` and infers
        its missing cells.
    loss_curve_ : list of float
        The mean training loss of each epoch, with the noise.
    validation_curve_ : list of float
        That of ``X_val``, or of the rows that ``early_stopping`` holds out, without the
        noise. Empty if there are none.
    resolved_params_ : dict
        Each parameter that was "auto", those of pre-training too, with its value.
    n_iter_ : int
        Epochs of fine-tuning that were run.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    DBNRegressor : The same for numeric targets.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_exprbm import DBN, DBNClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> classifier = DBNClassifier(DBN([32]), random_state=0).fit(X[::2], y[::2])
    >>> classifier.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None

    def predict(self, X: MatrixLike) -> Array:
        """Give the likeliest class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: MatrixLike) -> Array:
        """Give the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Give the log-probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return log_softmax(self._outputs(X), axis=1)

    def _objective(self, y: Array, weights: Array) -> Objective:
        rules.check("class_weight", self.class_weight, _CLASS_WEIGHT)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes[weights > 0])) < 2:
            raise ValueError("y must hold two or more classes, but has only one class.")
        factors = self._class_factors(classes.tolist(), np.bincount(codes, weights))

        def encode(labels: Array, weights: Array) -> tuple[Array, Array]:
            for label in set(np.unique(labels).tolist()) - set(classes.tolist()):
                raise ValueError(f"y_val has the label {label!r}, but y does not.")
            codes = classes.searchsorted(labels)
            return codes, weights * factors[codes]

        valid.check_some_weight(tuned := weights * factors[codes])
        priors = np.bincount(codes, tuned / tuned.sum()) + 1e-6
        return Objective(cross_entropy, np.log(priors), encode, {"classes_": classes})

    def _class_factors(self, classes: list[Any], totals: Array) -> Array:
        if self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, 1)
        factors = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        if factors.keys() - set(classes) and set(classes) - factors.keys():
            raise ValueError(
                f"class_weight has {list(factors)}, but the classes are {classes}."
            )
        for factor in factors.values():
            rules.check("Each class_weight", factor, rules.NOT_NEGATIVE)
        return np.array([factors.get(label, 1.0) for label in classes])
