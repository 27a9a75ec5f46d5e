"""A deep belief net fine-tuned as a regressor."""

from typing import ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from ._deep.supervised import squared_error
from ._supervised import FineTuned, Objective
from ._utils.typing import Array, MatrixLike


class DBNRegressor(MultiOutputMixin, RegressorMixin, FineTuned):
    """Regressor: a pre-trained deep belief net, fine-tuned by back-propagation.

    It takes every input that ``DBN`` takes. Neither ``X`` nor the targets need scaling:
    the loss is half the squared error of the standardised targets.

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
        The strength of the penalty. "auto" weakens it as the number of rows grows,
        and as a linear model explains more of the target.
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

    Attributes
    ----------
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
        counted = y[weights > 0].astype(np.float64)
        shares = weights[weights > 0]
        offset = np.average(counted, 0, shares)
        # Dividing by the largest deviation first keeps the squares finite.
        reach = np.abs(counted - offset).max(axis=0)
        spreads = (counted - offset) / np.where(reach > 0, reach, 1)
        scale = reach * np.sqrt(np.average(spreads**2, 0, shares))

        def encode(y: Array, weights: Array) -> tuple[Array, Array]:
            n = y[0].size
            if n != offset.size:
                raise ValueError(f"y_val has {n} targets, but y has {offset.size}.")
            targets = y.reshape(len(y), n).astype(np.float64) - offset
            return targets / np.where(scale > 0, scale, 1), weights

        attributes = {"_offset": offset, "_scale": scale}
        return Objective(squared_error, np.zeros(offset.size), encode, attributes)
