"""A deep belief net fine-tuned as a regressor."""

from typing import ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from ._deep.backpropagation import squared_error
from ._supervised import FineTuned, Objective
from ._utils.typing import Array, MatrixLike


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

    _target_options: ClassVar = {"multi_output": True, "y_numeric": True}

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

    def _objective(self, y: Array, weights: Array) -> Objective:
        counted, shares = y[weights > 0].astype(np.float64), weights[weights > 0]
        offset = np.average(counted, 0, shares)
        reach = np.abs(counted - offset).max(axis=0)  # keeps the squares finite
        spreads = (counted - offset) / np.where(reach > 0, reach, 1)
        scale = reach * np.sqrt(np.average(spreads**2, 0, shares))

        def encode(y: Array, weights: Array) -> tuple[Array, Array]:
            if (n := y[0].size) != offset.size:
                raise ValueError(f"y_val has {n} targets, but y has {offset.size}.")
            targets = y.reshape(len(y), n).astype(np.float64) - offset
            return targets / np.where(scale > 0, scale, 1), weights

        attributes = {"_offset": offset, "_scale": scale}
        return Objective(squared_error, np.zeros(offset.size), encode, attributes)
