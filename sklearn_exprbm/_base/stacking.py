"""The fit of a DBN: its layers one after another, and then all together."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._engine.cpu.memory import check_stack_size
from .._model.layer import Layer
from .._model.tractable import BINARY, transpose
from .._training.settings import Settings
from .._training.sources import LocalSource, Source
from .._training.up_down import Stage, UpDown
from .._utils.progress import Task
from .._utils.randomness import Purpose, derive_seed
from . import layers
from . import validation as valid
from .estimator import Attributes, Fit, assign, column_attributes, curve_attributes
from .fitting import PartialFit, RBMFit, Start
from .stack import Stack
from .state import FittedRBM, Parameters

_NEARLY_LINEAR = 0.8  # a firing rate


class GreedyFit(Fit):
    """Trains each RBM on the one below, by ``layer_fit``. The RBMs are its own."""

    def __init__(
        self, dbn: Any, rbms: list[Any], source: Source, layer_fit: type[RBMFit]
    ) -> None:
        self.estimator, self._rbms, self._layer_fit = dbn, rbms, layer_fit
        self.n_subtasks, self._is_started = len(rbms), False
        self._is_warm = rbms[0].__sklearn_is_fitted__()
        self.lowest = layer_fit(rbms[0], source)
        check_stack_size(
            [self.lowest.schema.width, *(int(x.n_components) for x in rbms)]
        )
        _choose_upper_units(dbn, rbms, self.lowest.schema.width)
        if dbn.tied_init and not self._is_warm:
            _check_ties(self.lowest.job.model.visible, rbms)

    def train(self, task: Task) -> None:
        self._train_layers(task)

    def _train_layers(self, task: Task) -> bool:
        """Train the layers in order, and tell whether a callback asked to stop."""
        self._is_started = True
        fit_lowest = partial(self.lowest.run, *self.data)
        return task.delegate("layer", self._rbms[0], fit_lowest) or any(
            task.delegate("layer", self._rbms[i], partial(self._fit_upper, i, source))
            for i, source in self._upper_sources(self._rbms)
        )

    def attributes(self) -> Attributes:
        """Give the layers. One that training has not reached gets its first weights."""
        rbms = list(map(copy, [self.lowest.fitted(), *self._rbms[1:]]))
        if not rbms[-1].__sklearn_is_fitted__():
            for i, source in self._upper_sources(rbms):
                if not rbms[i].__sklearn_is_fitted__():
                    # After Ctrl-C there is time for a few rows only.
                    rows = source.subsample() if self._is_started else source
                    rbms[i] = self._upper_fit(rbms, i, rows).fitted()
        attributes = {"rbms_": rbms, "recognition_": [], "generative_": []}
        first = {} if self._is_warm else column_attributes(rbms[0]) | {"_n_draws": 0}
        return first | attributes | curve_attributes(None)

    def _fit_upper(self, i: int, source: Source) -> None:
        place = f"In layers[{i}], whose columns are the hidden units of the layer below"
        with valid.explained(place):
            # scikit-learn calls a function for X only if a callback wants the rows.
            self._upper_fit(self._rbms, i, source).run(source.load, *self.data[1:])

    def _upper_fit(self, rbms: list[Any], i: int, source: Source) -> RBMFit:
        is_tied = self.estimator.tied_init and not self._is_warm
        start = _transposed(FittedRBM.of(rbms[i - 1])) if is_tied else None
        # Features that outnumber the columns lose more than they gain by a new bend.
        is_wider = rbms[i - 1].n_components > self.lowest.schema.width
        rate = (
            _NEARLY_LINEAR if is_wider and not _is_generative(self.estimator) else None
        )
        return self._layer_fit(rbms[i], source, start, rate)

    def _upper_sources(self, rbms: list[Any]) -> Iterator[tuple[int, Source]]:
        """Give each upper layer's rows, once the layer below has been fitted."""
        source, samples = self.lowest.source, self.estimator.upper_input == "samples"
        for i in range(1, len(rbms)):
            below, seed = FittedRBM.of(rbms[i - 1]), None
            if samples and below.state.hidden.mask(*BINARY).all():
                # The engine then draws them, and the statistics are those of the means.
                rbms[i].sample_fractions = True
            elif samples:
                key = (Purpose.LAYERS, rbms[i - 1].n_iter_)
                seed = derive_seed(below.state.optimizer.seed, *key)
            source = source.above(below.inference, seed)
            yield i, source


class DBNFit(GreedyFit):
    """``DBN.fit``: the greedy training, and then any epochs of up-down."""

    _fine_tuning: "UpDownFit | None" = None

    def __init__(self, dbn: Any, *arguments: Any) -> None:
        super().__init__(dbn, *arguments)
        self.n_subtasks += bool(dbn.n_fine_tune_iter)

    def train(self, task: Task) -> None:
        dbn, top = self.estimator, self._rbms[-1]
        if self._train_layers(task) or not dbn.n_fine_tune_iter:
            return
        settings = replace(
            RBMFit.settings_of(top),
            n_iter=int(dbn.n_fine_tune_iter),
            learning_rate_schedule="decay",
        )
        greedy, source = self.fitted(), self.lowest.source
        self._fine_tuning = UpDownFit(greedy, greedy.rbms_, source, settings)
        subtask = task.begin("up-down", self._fine_tuning.n_subtasks)
        self._fine_tuning.train(subtask)
        subtask.end()

    def attributes(self) -> Attributes:
        tuned = self._fine_tuning.attributes() if self._fine_tuning else {}
        return super().attributes() | tuned


class UpDownFit(Fit):
    """Fine-tunes a fitted DBN, as its ``rbms`` say. The ``settings`` are the top's."""

    def __init__(
        self, dbn: Any, rbms: list[Any], source: Source, settings: Settings
    ) -> None:
        assert isinstance(source, LocalSource)
        self.estimator, self._rbms, self._stack = dbn, rbms, Stack(dbn)
        stages = []
        for i, rbm in enumerate(rbms):
            own = settings if rbm is rbms[-1] else RBMFit.settings_of(rbm)
            is_auto = own.learning_rate == "auto"
            rate = rbm.learning_rate_ if is_auto else own.learning_rate
            means = self._stack.rbms[i].state.statistics.hidden
            layer = self._stack.layers[i]
            stages.append(Stage(layer, own, means, dbn.fine_tune_rate_factor * rate))
        lowest, seen = self._stack.lowest.state, source.statistics()
        layers.check_range(lowest.encoder.layer, seen, lowest.schema.visible_names())
        all_rows = lowest.encoder.updated(lowest.encoder.layer, seen)
        # An earlier chunk may have varied where these rows do not.
        up, down = self._stack.layers[0].model, self._stack.layers[0].downward
        has_weights = up.weights.any(axis=1) | down.weights.any(axis=1)
        self._training = UpDown(
            stages,
            self._stack.rbms[-1].state.optimizer,
            source.rows,
            source.validation_rows,
            is_constant=all_rows.stays_at_bound() & ~has_weights,
        )
        self.n_subtasks = self._training.schedule.n_epochs

    def train(self, task: Task) -> None:
        self._training.run(task)

    def attributes(self) -> Attributes:
        up, down, (model, optimizer, statistics) = self._training.results()
        *below, (top_rbm, top) = zip(self._rbms, self._stack.rbms, strict=True)
        recognition, generative = (
            [
                assign(copy(rbm), fitted.with_model(untied)._asdict())
                for (rbm, fitted), untied in zip(below, models, strict=True)
            ]
            for models in (up, down)
        )
        state = replace(
            top.state, optimizer=optimizer, statistics=statistics, detached={}
        )
        top_rbm = assign(copy(top_rbm), state.attributes(top.with_model(model)))
        return curve_attributes(self._training, self.estimator) | {
            "rbms_": [*self._rbms[:-1], top_rbm],
            "recognition_": recognition,
            "generative_": generative,
        }


def _is_generative(dbn: Any) -> bool:
    """Tell whether upper layers must model the very units below, for the bound."""
    return bool(dbn.tied_init or dbn.n_fine_tune_iter or dbn.upper_input == "samples")


def _choose_upper_units(dbn: Any, rbms: Sequence[Any], n_columns: int) -> None:
    """Settle ``visible_units="auto"`` above the lowest layer."""
    for below, rbm in pairwise(rbms):
        if valid.AUTO.accepts(rbm.visible_units):
            # A bottleneck should keep the large features, so it must not rescale them.
            narrows = rbm.n_components < below.n_components <= n_columns
            exactly = narrows or _is_generative(dbn)
            rbm.visible_units = layers.as_visible_units(below.hidden_units, exactly)


def partial_fit_of(dbn: Any, rbms: list[Any], source: Source) -> Fit:
    """Plan ``DBN.partial_fit``, given unfitted layers with the parameters as of now."""
    if not dbn.__sklearn_is_fitted__():
        return GreedyFit(dbn, rbms, source, PartialFit)
    asked, fitted = (list(map(layers.hidden_layer, x)) for x in (rbms, dbn.rbms_))
    if asked != fitted:
        raise ValueError(
            "The layers' sizes or units have changed since the model was fitted, so "
            "training cannot go on from it. Restore them, or call fit."
        )
    for old, new in zip(dbn.rbms_[1:], rbms[1:], strict=True):
        if valid.AUTO.accepts(new.visible_units):
            new.visible_units = old.visible_units  # the first call's choice stands
    rbms = [
        copy(old).set_params(**new.get_params())
        for old, new in zip(dbn.rbms_, rbms, strict=True)
    ]
    if not dbn.generative_:
        return GreedyFit(dbn, rbms, source, PartialFit)
    source = source.read(FittedRBM.of(rbms[0]).state.schema)
    return UpDownFit(dbn, rbms, source, PartialFit.settings_of(rbms[-1]))


def _transposed(below: FittedRBM) -> Start:
    original, encoder = below.inference.model, below.state.encoder
    model = transpose(original)[0]
    biases, noise = (model.hidden.bias, model.visible.bias), np.ones(model.visible.size)
    means = encoder.mean / np.sqrt(original.visible.dispersion)
    no_shapes = np.empty((model.hidden.size, 0))
    return Start(Parameters(model.weights.T, *biases, noise, no_shapes), means)


def _check_ties(visible: Layer, rbms: Sequence[Any]) -> None:
    """Refuse layers that cannot each start as the one below, transposed."""
    stack = [visible, *map(layers.hidden_layer, rbms)]
    for i, rbm in enumerate(rbms[1:], start=1):
        mirrored, shared, hidden = stack[i - 1 : i + 2]
        asked = layers.place_visible_units(rbm.visible_units, range(shared.size))
        if mirrored.groups:
            reason = f"{mirrored.groups[0][0].name!r} units cannot be hidden ones"
        elif hidden.size != mirrored.size:
            reason = f"it needs {mirrored.size} hidden units, but has {hidden.size}"
        elif hidden != mirrored:
            needed = _spell(mirrored)
            reason = f"it needs hidden_units={needed}, but has {_spell(hidden)}"
        elif shared.with_units(asked) != shared:
            reason = (
                f"its visible units must be the hidden ones below, {_spell(shared)}"
            )
        else:
            continue
        raise ValueError(
            f"tied_init=True starts layers[{i}] as the layer below, transposed, "
            f"so {reason}."
        )


def _spell(layer: Layer) -> str:
    runs = layers.to_runs(layer)
    return repr(runs[0][0] if len(runs) == 1 else runs)
