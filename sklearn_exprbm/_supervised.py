"""What the classifier and regressor share: a DBN, an output layer, and their fit."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ._base import validation as valid
from ._base.estimator import (
    MetaEstimator,
    column_attributes,
    curve_attributes,
    nested,
    parameters,
    resolved_params,
)
from ._base.generative import check_rows
from ._dbn import DBN, plan_layers
from ._deep.backpropagation import feed_forward
from ._deep.supervised import (
    FineTuningParams,
    Labelled,
    Loss,
    SupervisedFineTuning,
    feed_forward_net,
)
from ._encoding.matrix import (
    Rows,
    block_slices,
    float_dtype,
    read_rows,
)
from ._engine.interface import Hardware
from ._inference.lazy import with_flags
from ._inference.passes import Inference
from ._inference.stack import Stack
from ._training.dataset import Dataset
from ._training.loop import run_epochs
from ._utils import rules
from ._utils.callbacks import Attributes, Publisher, with_callbacks
from ._utils.randomness import Purpose, derive_seed, to_seed
from ._utils.typing import Array, MatrixLike, RandomState

_DBN = rules.Rule(
    "a DBN, or a FrozenEstimator of a fitted one",
    lambda x: isinstance(x.estimator if isinstance(x, FrozenEstimator) else x, DBN),
)


class Objective(NamedTuple):
    """What an estimator learns from the training targets, before fine-tuning."""

    loss: Loss
    output_bias: Array
    # This turns the targets and the rows' weights into those that the loss takes.
    encode: Callable[[Array, Array], tuple[Array, Array]]
    attributes: Attributes


@parameters
class FineTuned(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetaEstimator):
    """A pre-trained DBN with a linear layer on top, fine-tuned by back-propagation."""

    _target_options: ClassVar[dict[str, bool]] = {}  # These go to the check of y.

    dbn: DBN | FrozenEstimator | None = None
    _: KW_ONLY
    pretrain: bool = True
    n_iter: Literal["auto"] | int = "auto"
    learning_rate: Literal["auto"] | float = "auto"
    batch_size: int | None = 100
    noise: Literal["auto"] | float = "auto"
    dropout: float = 0.0
    alpha: Literal["auto"] | float = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-4
    n_threads: int | None = None
    verbose: int = 0
    random_state: RandomState = None

    _inner = ("dbn", DBN)

    @with_callbacks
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

        Ctrl-C keeps the last complete update, provided that one epoch of fine-tuning
        has ended. An earlier Ctrl-C leaves the estimator as it was.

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
            The targets of ``X_val``.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            The weight of each of those rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        params = rules.read_params(FineTuningParams, vars(self))
        rules.check("dbn", self.dbn, rules.NONE | _DBN)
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
            with rules.explained("In X_val or y_val"):
                options = self._target_options
                targets.append(valid.check_targets(self, X_val, y_val, **options))
        arguments = {"X": X, "y": y, "sample_weight": sample_weight, "X_val": X_val}
        arguments |= {"y_val": y_val, "sample_weight_val": sample_weight_val}
        seed = to_seed(self.random_state)
        dbn, data, pretrain = self._plan_pretraining(arguments, seed)
        labels = [
            objective.encode(y, some.weights)
            for y, some in zip(targets, (data, data.validation), strict=False)
            if some
        ]
        for _, weights in labels:  # Class weights may have left no row any weight.
            valid.check_some_weight(weights)

        trainer = None

        def attributes() -> Attributes | None:
            if trainer is None or not trainer.history.losses:
                return None
            return objective.attributes | self._attributes(dbn, trainer)

        publisher = Publisher[Attributes](self, arguments, dict)
        with publisher.publishing(attributes, 2) as task:
            task.delegate("pre-training", dbn, pretrain)
            layers = _on_the_cpu(dbn._stack(), params.n_threads)
            training, validation = _labelled(dbn._stack(), data, labels)
            trainer = SupervisedFineTuning(
                layers,
                objective.output_bias,
                training,
                validation,
                objective.loss,
                params,
                seed,
            )
            subtask = task.begin("fine-tuning", trainer.schedule.n_epochs)
            run_epochs(trainer, subtask)
            subtask.end()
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
            The inputs of the linear output layer.
        """
        return self._outputs(X, n_layers=-1)

    def _plan_pretraining(
        self, arguments: Attributes, seed: int
    ) -> tuple[DBN, Dataset, Callable[[], object]]:
        """Return the net, the validated rows, and the call that pre-trains the net."""
        if isinstance(self.dbn, FrozenEstimator):
            dbn = deepcopy(self.dbn.estimator)  # Its owner may train it further.
            lowest = dbn._stack().lowest
            data = valid.check_dataset(
                dbn, lowest.missing_values, reset=False, **arguments
            )
            data.read(lowest.state.schema).check_range(lowest.state)
            return dbn, data, lambda: None
        dbn = DBN() if self.dbn is None else clone(self.dbn)
        dbn.verbose = self.verbose or dbn.verbose
        if self.random_state is not None:
            dbn.random_state = derive_seed(seed, Purpose.WEIGHTS)
        if not self.pretrain:
            dbn.n_fine_tune_iter = 0
        rbms = plan_layers(dbn)
        data = valid.check_dataset(
            self, rbms[0].missing_values, reset=True, **arguments
        )
        unlabelled = {k: x for k, x in arguments.items() if k != "y_val"}
        data = replace(data, arguments=unlabelled)
        # The top layer feeds the output layer, so a narrow one is not meant as a code.
        return (
            dbn,
            data,
            partial(dbn._fit, rbms, data, is_code=False, trains=self.pretrain),
        )

    def _attributes(self, dbn: DBN, trainer: SupervisedFineTuning) -> Attributes:
        resolved = resolved_params(self, trainer.resolved)
        if self.pretrain and not isinstance(self.dbn, FrozenEstimator):
            resolved |= nested("dbn", dbn.resolved_params_)
        return {
            **column_attributes(dbn),
            **curve_attributes(trainer.history),
            "dbn_": dbn,
            "_parameters": trainer.result(),
            "_flagged": trainer.flagged,
            "n_iter_": len(trainer.history.losses),
            "resolved_params_": resolved,
        }

    def _objective(self, y: Array, weights: Array) -> Objective:
        raise NotImplementedError

    def _outputs(self, X: MatrixLike, n_layers: int | None = None) -> Array:
        check_is_fitted(self)
        stack = self.dbn_._stack()
        X = stack.read(check_rows(self, stack, X))
        layers = _on_the_cpu(stack, self.n_threads)
        models = feed_forward_net(layers, self._parameters)[:n_layers]
        out = np.empty((X.shape[0], models[-1].hidden.size), float_dtype(X))
        width = max(max(model.weights.shape) for model in models)
        for rows in block_slices(len(out), width):
            v = layers[0].encoder.encode(read_rows(X, rows), out.dtype)
            # The net sees the inferred cells, and also which cells were missing.
            inputs = with_flags(layers[0].conditional.complete(v), v, self._flagged)
            out[rows] = feed_forward(models, inputs)
        return out

    @property
    def _n_features_out(self) -> int:
        return len(self._parameters[-1][0])


def _labelled(
    stack: Stack, data: Dataset, labels: list[tuple[Array, Array]]
) -> tuple[Labelled, Labelled | None]:
    """Pair the training rows, and any validation rows, with their targets."""
    schema = stack.lowest.state.schema

    def labelled(some: Dataset, targets: Array, weights: Array) -> Labelled:
        X = schema.read(some.table, warns=False)
        return Labelled(Rows.weighted(X, weights), targets)

    training = labelled(data, *labels[0])
    return training, labelled(data.validation, *labels[1]) if data.validation else None


def _on_the_cpu(stack: Stack, n_threads: int | None) -> list[Inference]:
    """Return the pre-trained layers, whose own device served pre-training alone."""
    hardware = Hardware(rules.plain(n_threads))
    return [replace(layer, hardware=hardware) for layer in stack.layers]
