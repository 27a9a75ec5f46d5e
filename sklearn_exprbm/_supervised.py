"""What the classifier and regressor share: a DBN, an output layer, and their fit."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._base import validation as valid
from ._base.estimator import (
    Attributes,
    Estimator,
    Fit,
    assign,
    column_attributes,
    curve_attributes,
    set_nested_params,
)
from ._base.fitting import RBMFit
from ._base.layers import check_range
from ._base.stack import Stack
from ._base.stacking import DBNFit
from ._dbn import DBN, plan_layers
from ._encoding.table import Rows, block_slices, float_dtype, read_rows
from ._engine.interface import Hardware
from ._inference.passes import Inference
from ._training.backpropagation import (
    Backpropagation,
    Labelled,
    Loss,
    TuningSettings,
    feed_forward,
    feed_forward_net,
)
from ._training.sources import LocalSource
from ._utils.progress import Task
from ._utils.randomness import Purpose, derive_seed, to_seed
from ._utils.typing import Array, MatrixLike, RandomState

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


class Objective(NamedTuple):
    """What an estimator learns from the training targets, before fine-tuning."""

    loss: Loss
    output_bias: Array
    # From targets and weights to those that the loss takes.
    encode: Callable[[Array, Array], tuple[Array, Array]]
    attributes: Attributes


class FineTuned(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A pre-trained DBN with a linear layer on top, fine-tuned by back-propagation."""

    _target_options: ClassVar[dict[str, bool]] = {}  # for scikit-learn's check of y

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

    def fit(
        self,
        X: MatrixLike,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: MatrixLike = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Pre-train the net, and fine-tune it on the targets.

        After Ctrl-C it keeps its last whole update, of pre-training or of fine-tuning.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            A classifier's labels, of any type; or a regressor's targets, on any scale.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Rows of zero weight are ignored.
        X_val : {array-like, sparse matrix, DataFrame} or None, default=None
            Rows to score after each epoch, for ``validation_curve_``. Early stopping
            watches them, and then holds out no training rows.
        y_val : array-like or None, default=None
            Their targets.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            The weight of each of those rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        valid.check_parameters(self, _RULES)
        if isinstance(self.dbn, FrozenEstimator) and not self.pretrain:
            raise ValueError(
                "A frozen dbn is pre-trained already, so pretrain must be True."
            )
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        targets = [valid.check_targets(self, X, y, **self._target_options)]
        weights = valid.check_weights(sample_weight, len(targets[0]))
        valid.check_some_weight(weights)
        objective = self._objective(targets[0], weights)
        if y_val is not None:
            with valid.explained("In X_val or y_val"):
                options = self._target_options
                targets.append(valid.check_targets(self, X_val, y_val, **options))
        data = (X, weights, X_val, sample_weight_val)
        _SupervisedFit(self, data, targets, objective).run(X, y, sample_weight)
        return self

    def transform(self, X: MatrixLike) -> Array:
        """Compute the fine-tuned features: the top hidden layer, without its noise.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        H : ndarray of shape (n_samples, n_components)
            What the linear output layer sees.
        """
        return self._outputs(X, n_layers=-1)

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
        return assign(self, vars(set_nested_params(self, params, "dbn", DBN)))

    def _objective(self, y: Array, weights: Array) -> Objective:
        raise NotImplementedError

    def _outputs(self, X: MatrixLike, n_layers: int | None = None) -> Array:
        check_is_fitted(self)
        stack = Stack(self.dbn_)
        X = stack.lowest.state.schema.read(stack.table(X, self))
        layers, dtype = _on_the_cpu(stack, self.n_threads), float_dtype(X)
        models = feed_forward_net(layers, self._parameters)[:n_layers]
        width = max(max(model.weights.shape) for model in models)
        blocks = (read_rows(X, rows) for rows in block_slices(X.shape[0], width))
        outputs = [feed_forward(models, layers[0].complete(b, dtype)) for b in blocks]
        return np.vstack(outputs, dtype=dtype)

    @property
    def _n_features_out(self) -> int:
        return len(self._parameters[-1][0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _PretrainingFit(RBMFit):
    """The fit of a layer that fine-tuning follows."""

    warns_if_inactive = False  # fine-tuning gives dead units new weights


class _SupervisedFit(Fit):
    """Pre-trains a DBN unless it is frozen, and fine-tunes copies of its layers."""

    def __init__(
        self,
        net: FineTuned,
        data: tuple[Any, ...],
        y: list[Array],
        objective: Objective,
    ) -> None:
        self.estimator, self._objective = net, objective
        self._seed, self._pretraining = to_seed(net.random_state), None
        self._tuning: Backpropagation | None = None
        if isinstance(net.dbn, FrozenEstimator):
            self._dbn = deepcopy(net.dbn.estimator)  # its owner may train it further
            lowest = Stack(self._dbn).lowest
            state, marker = lowest.state, lowest.missing_values
            source: Any = valid.open_source(
                self._dbn, *data, reset=False, missing_values=marker
            )
            source = source.read(state.schema)
            names = state.schema.visible_names()
            check_range(state.encoder.layer, source.statistics(), names)
        else:
            dbn = self._dbn = DBN() if net.dbn is None else clone(net.dbn)
            dbn.verbose = net.verbose or dbn.verbose
            if net.random_state is not None:
                dbn.random_state = derive_seed(self._seed, Purpose.WEIGHTS)
            rbms = plan_layers(dbn)
            marker = rbms[0].missing_values
            source = valid.open_source(net, *data, reset=True, missing_values=marker)
            self._pretraining = DBNFit(dbn, rbms, source, _PretrainingFit)
            source = self._pretraining.lowest.source
        self._data = self._labelled(source, y[0])
        self._validation = source.validation and self._labelled(source.validation, y[1])
        self.n_subtasks = 1 + bool(self._pretraining and net.pretrain)

    def train(self, task: Task) -> None:
        fit = self._pretraining if self.estimator.pretrain else None
        if fit and task.delegate(
            "pre-training", self._dbn, partial(fit.run, *self.data)
        ):
            return
        self._dbn, self._pretraining = self._pretrained(), None
        self._tuning = self._start_tuning(self._dbn)
        subtask = task.begin("fine-tuning", self._tuning.schedule.n_epochs)
        self._tuning.run(subtask)
        subtask.end()

    def attributes(self) -> Attributes:
        dbn = self._pretrained()
        tuning = self._tuning or self._start_tuning(dbn)
        curves = curve_attributes(tuning)
        return {
            **column_attributes(dbn),
            **self._objective.attributes,
            "dbn_": dbn,
            "_parameters": tuning.results(),
            "n_iter_": len(tuning.losses),
            "validation_loss_curve_": list(curves["validation_curve_"]),
            **curves,
        }

    def _pretrained(self) -> DBN:
        return self._pretraining.fitted() if self._pretraining else self._dbn

    def _labelled(self, source: LocalSource, y: Array) -> Labelled:
        targets, weights = self._objective.encode(y, source.weights)
        valid.check_some_weight(weights)
        return Labelled(Rows.weighted(source.table.numbers, weights), targets)

    def _start_tuning(self, dbn: DBN) -> Backpropagation:
        settings = valid.gather(TuningSettings, self.estimator)
        loss, bias = self._objective[:2]
        layers = _on_the_cpu(Stack(dbn), settings.n_threads)
        data = (self._data, self._validation)
        return Backpropagation(layers, bias, *data, loss, settings, self._seed)


def _on_the_cpu(stack: Stack, n_threads: int | None) -> list[Inference]:
    """Give the pre-trained layers, whose own device served pre-training alone."""
    hardware = Hardware(valid.plain(n_threads))
    return [replace(layer, hardware=hardware) for layer in stack.layers]
