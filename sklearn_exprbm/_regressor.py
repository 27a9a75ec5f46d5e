"""A deep belief net fine-tuned as a regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from . import _validation as valid
from ._fine_tuned import FineTuned
from ._training import squared_error
from ._typing import Array, MatrixLike


class DBNRegressor(MultiOutputMixin, RegressorMixin, FineTuned):
    """Regressor: a pre-trained deep belief net, fine-tuned by back-propagation.

    It takes every input that ``DBN`` takes. Neither ``X`` nor the targets need scaling:
    the loss is half the squared error, in each target's deviation.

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
    early_stopping : bool, default=False
        Hold rows out of fine-tuning, stop when their loss has stalled, and keep the
        weights of its best epoch.
    validation_fraction : float, default=0.1
        The share of rows to hold out.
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
    dbn_ : DBN
        The pre-trained net, as it was before fine-tuning. It encodes ``X`` and infers
        its missing cells.
    loss_curve_ : list of float
        The mean training loss of each epoch, with the noise.
    validation_loss_curve_ : list of float
        That of the held-out rows, without it. Empty unless ``early_stopping``.
    n_iter_ : int
        Epochs of fine-tuning that were run.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    DBNClassifier : The same for labels.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_exprbm import DBN, DBNRegressor
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> regressor = DBNRegressor(DBN([32]), random_state=0).fit(X[::2], y[::2])
    >>> regressor.score(X[1::2], y[1::2]) > 0.3
    True
    """

    def fit(self, X: MatrixLike, y: Any, sample_weight: Any = None) -> Self:
        """Pre-train the net, and fine-tune it on the targets.

        After an error or Ctrl-C the estimator is as it was before the call.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets, on any scale.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Rows of zero weight are ignored.

        Returns
        -------
        self : DBNRegressor
            The fitted estimator.
        """
        self._check_parameters()
        with self._unchanged_on_error():
            y = valid.check_targets(
                self, X, y, multi_output=True, y_numeric=True
            ).astype(np.float64)
            weights = valid.check_weights(sample_weight, len(y))
            valid.check_some_weight(weights)
            counted, shares = y[weights > 0], weights[weights > 0]
            self._offset = np.average(counted, 0, shares)
            reach = np.abs(counted - self._offset).max(
                axis=0
            )  # keeps the squares finite
            spreads = (counted - self._offset) / np.where(reach > 0, reach, 1)
            self._scale = reach * np.sqrt(np.average(spreads**2, 0, shares))
            targets = (y - self._offset) / np.where(self._scale > 0, self._scale, 1)
            targets = targets.reshape(len(y), -1)
            self._fit(
                X,
                targets,
                squared_error,
                np.zeros(targets.shape[1]),
                (weights, weights),
            )
        return self

    def predict(self, X: MatrixLike) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Shaped as in ``fit``.
        """
        outputs = self._outputs(X)
        outputs = (outputs * self._scale + self._offset).astype(outputs.dtype)
        return outputs.reshape(len(outputs), *np.shape(self._offset))
