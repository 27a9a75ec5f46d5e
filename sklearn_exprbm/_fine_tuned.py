"""What the supervised estimators share: a DBN, an output layer, and their training."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from . import _validation as valid
from ._dbn import DBN
from ._encoding import Rows, block_slices, read_rows
from ._engine import Hardware
from ._estimator import Estimator, with_template
from ._fitting import Call
from ._inference import Inference, float_dtype
from ._layer import Layer
from ._model import Model
from ._randomness import Purpose, derive_seed, to_seed
from ._training import Backpropagation, Loss, TuningSettings, feed_forward
from ._typing import Array, MatrixLike, RandomState
from .units import Gaussian

_DBN = valid.Rule(
    "a DBN, or a FrozenEstimator of a fitted one",
    lambda x: isinstance(x.estimator if isinstance(x, FrozenEstimator) else x, DBN),
)
_RULES = {
    "dbn": valid.NONE | _DBN,
    "pretrain": valid.BOOLEAN,
    "n_iter": valid.AUTO | valid.COUNT,
    "learning_rate": valid.POSITIVE,
    "batch_size": valid.NONE | valid.COUNT,
    "noise": valid.NOT_NEGATIVE,
    "dropout": valid.BELOW_ONE,
    "alpha": valid.AUTO | valid.NOT_NEGATIVE,
    "early_stopping": valid.BOOLEAN,
    "validation_fraction": valid.FRACTION,
    "n_iter_no_change": valid.COUNT,
    "tol": valid.NOT_NEGATIVE,
    "n_threads": valid.NONE | valid.THREADS,
    "verbose": valid.WHOLE | valid.BOOLEAN,
}


class FineTuned(Estimator):
    def __init__(
        self,
        dbn: DBN | FrozenEstimator | None = None,
        *,
        pretrain: bool = True,
        n_iter: Literal["auto"] | int = "auto",
        learning_rate: float = 1e-3,
        batch_size: int | None = 100,
        noise: float = 1.0,
        dropout: float = 0.0,
        alpha: Literal["auto"] | float = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        n_threads: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.dbn = dbn
        self.pretrain = pretrain
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.noise = noise
        self.dropout = dropout
        self.alpha = alpha
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of ``dbn`` too.

        Parameters
        ----------
        **params : dict
            Such as ``noise``, ``dbn__layers`` or ``dbn__rbm__hidden_units``.

        Returns
        -------
        self : object
            The estimator.
        """
        with self._unchanged_on_error():
            return super().set_params(**with_template(params, "dbn", self.dbn, DBN))

    def _check_parameters(self) -> None:
        valid.check_parameters(self, _RULES)
        if isinstance(self.dbn, FrozenEstimator) and not self.pretrain:
            raise ValueError(
                "A frozen dbn is pre-trained already, so pretrain must be True."
            )

    def _fit(
        self,
        X: MatrixLike,
        targets: Array,
        loss: Loss,
        output_bias: Array,
        weights: tuple[Array, Array],
    ) -> None:
        """Pre-train with the first ``weights``, and fine-tune with the second."""
        seed = to_seed(self.random_state)
        self.dbn_ = self._pretrain(X, weights[0], seed)
        self._take_columns_from(self.dbn_)
        stack, rows = self._stack(), Rows.weighted(self.dbn_._read(X), weights[1])
        if isinstance(self.dbn, FrozenEstimator):
            self.dbn_._lowest()._warn_of_misfits(rows)
        tuning = Backpropagation(
            stack[0],
            _feed_forward_net(stack, output_bias),
            rows,
            targets,
            loss,
            valid.gather(TuningSettings, self),
            seed,
        )
        tuning.run()
        self._parameters = [
            (model.weights, model.hidden_bias) for model in tuning.results()
        ]
        self.loss_curve_, self.n_iter_ = tuning.losses, len(tuning.losses)
        self.validation_loss_curve_ = tuning.validation_losses

    def _pretrain(self, X: MatrixLike, weights: Array, seed: int) -> DBN:
        if isinstance(self.dbn, FrozenEstimator):
            check_is_fitted(self.dbn.estimator)
            return deepcopy(self.dbn.estimator)  # its owner may train it further
        dbn = DBN() if self.dbn is None else clone(self.dbn)
        dbn.verbose = self.verbose or dbn.verbose
        if self.random_state is not None:
            dbn.random_state = derive_seed(seed, Purpose.WEIGHTS)
        # Fine-tuning revives units that are stuck.
        call = Call(trains=bool(self.pretrain), warns_if_stuck=False)
        return dbn._fit(X, weights, call)

    def _stack(self) -> list[Inference]:
        """Give the pre-trained layers, whose own device served pre-training alone."""
        hardware = Hardware(valid.plain(self.n_threads))
        return [replace(layer, hardware=hardware) for layer in self.dbn_._stack()]

    def _outputs(self, X: MatrixLike) -> Array:
        check_is_fitted(self)
        stack, schema = self._stack(), self.dbn_._lowest()._schema()
        X = schema.expand(valid.check_table(self, X, reset=False))
        models = _feed_forward_net(stack, self._parameters[-1][1])
        models = [
            replace(model, weights=weights, hidden_bias=bias)
            for model, (weights, bias) in zip(models, self._parameters, strict=True)
        ]
        width = max(max(model.weights.shape) for model in models)
        blocks = (
            stack[0].complete(read_rows(X, rows), float_dtype(X))
            for rows in block_slices(X.shape[0], width)
        )
        return np.vstack(
            [feed_forward(models, v) for v in blocks], dtype=float_dtype(X)
        )


def _feed_forward_net(stack: list[Inference], output_bias: Array) -> list[Model]:
    models = [_upward(layer, is_lowest=i == 0) for i, layer in enumerate(stack)]
    return [*models, _output_layer(models[-1].hidden, output_bias)]


def _upward(layer: Inference, is_lowest: bool) -> Model:
    """Keep a layer's recognition weights, on encoded columns or the values below."""
    model, encoder = layer.model, layer.encoder
    weights, bias = model.weights / model.noise_variance[:, None], model.hidden_bias
    if not is_lowest:
        weights = weights * encoder.gain[:, None]
        bias = bias - np.einsum("ij,i->j", weights, encoder.offset)
        model = model.unguarded()
    ones = np.ones(len(weights))
    return replace(model, weights=weights, hidden_bias=bias, noise_variance=ones)


def _output_layer(below: Layer, bias: Array) -> Model:
    zeros = np.zeros(below.size)
    outputs, weights = Layer.uniform(Gaussian(), len(bias)), np.outer(zeros, bias)
    return Model(
        below, outputs, weights, zeros, bias, zeros + 1, zeros, zeros
    ).unguarded()
