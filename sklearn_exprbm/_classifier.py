"""A deep belief net fine-tuned as a classifier."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from ._base.estimator import parameters
from ._base.validation import check_some_weight
from ._deep.supervised import cross_entropy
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
        The hidden layers, which are cloned and pre-trained on ``X``. None is ``DBN()``,
        whose parameters a grid search can still set, as in ``dbn__layers``. To start
        from a net that is already fitted, wrap it in a ``FrozenEstimator``. Fine-tuning
        then works on a copy.
    pretrain : bool, default=True
        If False, skip pre-training and start the same net from random weights.
    n_iter : "auto" or int, default="auto"
        Number of epochs of fine-tuning. "auto" gives a small data set more of them.
    learning_rate : "auto" or float, default="auto"
        Adam's step size, which falls to zero over the second half of the epochs.
        "auto" is higher for few columns than for many, such as pixels.
    batch_size : int or None, default=100
        The maximum number of rows in an update. None uses all the rows.
    noise : "auto" or float, default="auto"
        The strength of the noise that regularises the hidden units in training. Its
        variance is ``noise**2`` times the slope of the unit's activation. "auto" is
        lower for few columns than for many.
    dropout : float, default=0.0
        The share of the input values that are dropped in training.
    alpha : "auto" or float, default="auto"
        The strength of the penalty. "auto" weakens it as the number of rows grows.
    early_stopping : bool, default=False
        Stop when the validation loss no longer improves, and keep the weights of the
        best epoch.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out if ``fit`` has no ``X_val``.
    n_iter_no_change : int, default=10
        Number of epochs that early stopping waits for an improvement.
    tol : float, default=1e-4
        The smallest relative decrease of the loss that counts as an improvement.
    n_threads : int or None, default=None
        Number of OpenMP threads for fine-tuning. None chooses it automatically.
    verbose : int, default=0
        If positive, show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        Seeds fine-tuning and pre-training. With None, ``dbn`` keeps its own seed.
    class_weight : dict, "balanced" or None, default=None
        A factor for each class, which multiplies its rows' weights in fine-tuning.
        "balanced" gives every class the same total weight.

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
        The loss after each epoch on ``X_val`` or on the held-out rows, without the
        noise. It is empty if there are no such rows.
    resolved_params_ : dict
        The value used for each parameter that was "auto", including those of ``dbn``.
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
        """Return the likeliest class of each row.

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
        """Return the probability of each class.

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
        """Return the log-probability of each class.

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
            unseen = set(np.unique(labels).tolist()) - set(classes.tolist())
            if unseen:
                raise ValueError(
                    f"y_val has the label {unseen.pop()!r}, but y does not."
                )
            codes = classes.searchsorted(labels)
            return codes, weights * factors[codes]

        weights = weights * factors[codes]
        check_some_weight(weights)
        # The outputs start at the log-priors, which must be finite for every class.
        priors = np.bincount(codes, weights / weights.sum()) + 1e-6
        return Objective(cross_entropy, np.log(priors), encode, {"classes_": classes})

    def _class_factors(self, classes: list[Any], totals: Array) -> Array:
        """Return the factor of each class, given the total weight of its rows."""
        if self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, 1)
        factors = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        # A fold may lack a class, and a dict may omit one. Both at once is a mistake.
        if factors.keys() - set(classes) and set(classes) - factors.keys():
            raise ValueError(
                f"class_weight has {list(factors)}, but the classes are {classes}."
            )
        for factor in factors.values():
            rules.check("Each class_weight", factor, rules.NOT_NEGATIVE)
        return np.array([factors.get(label, 1.0) for label in classes])
