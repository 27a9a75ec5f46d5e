"""Greedy stacking: each RBM is trained on the hidden units of the one below."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from .._base.estimator import column_attributes, curve_attributes, nested
from .._engine.cpu.memory import check_stack_size
from .._inference.fitted import FittedRBM
from .._model.layer import Layer
from .._model.tractable import BINARY, transpose
from .._training import auto, layers
from .._training.dataset import Source
from .._training.loop import History
from .._training.params import RBMParams
from .._utils import rules
from .._utils.callbacks import Attributes, Task, assign
from .._utils.randomness import Purpose, derive_seed


class StackedRBM(Protocol):
    """What stacking needs of an ``ExpRBM``."""

    resolved_params_: dict[str, Any]

    def _params(self) -> RBMParams: ...
    def _fit(self, params: RBMParams, data: Source, trains: bool) -> Any: ...
    def _fitted(self) -> FittedRBM: ...
    def __sklearn_is_fitted__(self) -> bool: ...


class FineTuningPlan(NamedTuple):
    """What follows the greedy training."""

    method: str
    n_iter: Literal["auto"] | int

    @property
    def is_autoencoder(self) -> bool:
        return self.method == "autoencoder"


@dataclass
class GreedyStacking:
    """Trains its own RBMs in turn. They are fitted already if training goes on."""

    rbms: Sequence[StackedRBM]
    data: Source
    trains: bool  # Otherwise the layers keep their initial weights.
    tied_init: bool
    samples_below: bool  # The upper layers train on samples, and not on means.
    plan: FineTuningPlan
    # These are the values that the stack has chosen for each layer's "auto" parameters.
    _chosen: dict[int, Attributes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._is_warm = self.rbms[0].__sklearn_is_fitted__()
        if self.tied_init:  # The layer above cannot have ordinal hidden units.
            self.data = replace(self.data, is_one_kind=True)
        sizes = [rbm._params().n_components for rbm in self.rbms]
        check_stack_size([self.data.header.shape[1], *sizes])
        if self.tied_init and not self._is_warm:
            lowest = copy(self.rbms[0])  # Its visible layer depends on the data.
            lowest._fit(lowest._params(), self.data, trains=False)
            params = [rbm._params() for rbm in self.rbms]
            _check_ties(lowest._fitted().state.encoder.layer, params)

    def train(self, task: Task) -> bool:
        """Train the layers in order. Return False if a callback stops that."""
        for i, data in self._inputs(self.rbms, self.data):
            fit = partial(self._fit_layer, self.rbms, i, data, self.trains)
            if task.delegate("layer", self.rbms[i], fit):
                return False
        return True

    def attributes(self) -> Attributes | None:
        """Return the layers. One that training has not reached gets initial weights."""
        rbms = list(map(copy, self.rbms))
        if not rbms[0].__sklearn_is_fitted__():
            return None
        if not rbms[-1].__sklearn_is_fitted__():
            # After Ctrl-C there is time for a few rows only.
            for i, data in self._inputs(rbms, self.data.subsample()):
                if not rbms[i].__sklearn_is_fitted__():
                    self._fit_layer(rbms, i, data, trains=False)
        resolved: Attributes = {}
        for i, rbm in enumerate(rbms):
            own = self._chosen.get(i, {}) | rbm.resolved_params_
            resolved |= nested(f"layers__{i}", own)
        first = {} if self._is_warm else column_attributes(rbms[0]) | {"_n_draws": 0}
        return {
            **first,
            "_is_autoencoder": self.plan.is_autoencoder,
            **curve_attributes(History()),
            "rbms_": rbms,
            "recognition_": [],
            "generative_": [],
            "resolved_params_": resolved,
        }

    def _inputs(
        self, rbms: Sequence[StackedRBM], data: Source
    ) -> Iterator[tuple[int, Source]]:
        """Yield each layer's rows, once the layer below has been fitted."""
        yield 0, data
        for i in range(1, len(rbms)):
            below = rbms[i - 1]._fitted()
            seed = None
            if self.samples_below and not self._engine_samples(below, rbms[i]):
                # The number of epochs gives each chunk of a stream its own samples.
                seed = derive_seed(
                    below.state.optimizer.seed, Purpose.LAYERS, below.n_epochs
                )
            data = data.above(below.state.schema, below.inference, seed)
            yield i, data

    def _engine_samples(self, below: FittedRBM, rbm: StackedRBM) -> bool:
        """Tell whether the engine can draw the samples from the means by itself."""
        is_binary = below.state.features.mask(*BINARY).all()
        return bool(self.samples_below and is_binary and rbm._params().sample_fractions)

    def _fit_layer(
        self, rbms: Sequence[StackedRBM], i: int, data: Source, trains: bool
    ) -> None:
        rbm = rbms[i]
        is_top = i == len(rbms) - 1
        # Fine-tuning passes rows down through every unit, as a generative stack does.
        is_unrolled = self.plan.is_autoencoder or self.plan.n_iter != 0
        runs_downward = self.tied_init or self.samples_below or is_unrolled
        chosen = auto.stacked_layer_params(rbm._params(), is_top, runs_downward)
        if self.plan.is_autoencoder and is_top:
            chosen |= auto.code_layer_params(rbm._params())
        if i:
            below = rbms[i - 1]._fitted()
            schema = rbms[0]._fitted().state.schema
            # A number is one column, however many ramps its ordinal unit has.
            n_columns = schema.width - sum(bins.width - 1 for bins, _ in schema.bins)
            chosen |= auto.upper_layer_params(
                rbm._params(), below.state.features, n_columns, runs_downward
            )
            if self._engine_samples(below, rbm):
                chosen["sample_fractions"] = True
        self._chosen[i] = self._chosen.get(i, {}) | chosen
        params = assign(rbm, chosen)._params()
        if i == 0:
            params = replace(params, keeps_tails=self.plan.is_autoencoder)
            rbm._fit(params, data, trains)
            return
        place = f"In layers[{i}], whose columns are the hidden units of the layer below"
        with rules.explained(place):
            # A tied layer is initialised, and then gets its weights as a warm start.
            if self.tied_init and not self._is_warm:
                rbm._fit(params, data, trains=False)
                assign(rbm, _transposed(below, rbm._fitted()))
                params = replace(params, warm_start=True)
            rbm._fit(params, data, trains)


def _transposed(below: FittedRBM, above: FittedRBM) -> Attributes:
    """Return the attributes with which a layer is the one below it, upside down."""
    original = below.inference.model
    model, _ = transpose(original)
    means = below.state.encoder.mean / np.sqrt(original.visible.dispersion)
    optimizer = replace(above.state.optimizer, hidden_offset=means)
    return {
        "components_": model.weights.T,
        "intercept_hidden_": model.hidden.bias,
        "intercept_visible_": model.visible.bias,
        "visible_noise_": np.ones(model.visible.size),
        "_state": replace(above.state, optimizer=optimizer, detached={}),
    }


def _check_ties(visible: Layer, params: Sequence[RBMParams]) -> None:
    """Refuse layers that cannot each start as the one below, transposed."""
    stack = [visible, *(layer.hidden for layer in params)]
    for i, layer in enumerate(params[1:], start=1):
        mirrored, shared, hidden = stack[i - 1 : i + 2]
        requested = layers.place_visible_units(layer.visible_units, range(shared.size))
        if mirrored.groups:
            reason = f"{mirrored.groups[0][0].name!r} units cannot be hidden ones"
        elif hidden.size != mirrored.size:
            reason = f"it needs {mirrored.size} hidden units, but has {hidden.size}"
        elif hidden != mirrored:
            needed = layers.simplest(mirrored.to_runs())
            own = layers.simplest(hidden.to_runs())
            reason = f"it needs hidden_units={needed!r}, but has {own!r}"
        elif shared.with_units(requested) != shared:
            needed = layers.simplest(shared.to_runs())
            reason = f"its visible units must be the hidden ones below, {needed!r}"
        else:
            continue
        raise ValueError(
            f"tied_init=True starts layers[{i}] as the layer below, transposed, "
            f"so {reason}."
        )
