"""The fit of one RBM: from the rows to a `Job`, and from its result to attributes."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._encoding.codecs.base import Summary
from .._encoding.codecs.numbers import count_values
from .._encoding.encoder import Encoder
from .._encoding.schema import Schema, summarize
from .._encoding.statistics import ColumnStatistics
from .._engine.cpu.memory import check_size
from .._engine.devices import check_hardware
from .._engine.interface import MAX_ROWS
from .._model.layer import Layer, Placement
from .._model.rbm import SufficientStatistics
from .._training import initialization
from .._training.algorithms import ALGORITHMS
from .._training.settings import Job, Settings
from .._training.sources import LocalSource, Source
from .._utils.progress import Task
from .._utils.randomness import to_seed
from .._utils.typing import Array
from .._utils.warnings import warn
from ..units._groups import Group
from . import layers
from . import validation as valid
from .estimator import Attributes, Fit, curve_attributes
from .state import FittedRBM, Parameters, State

_ROWS_TO_CHOOSE_UNITS = 20
_NEARLY_ALL = 0.9
_FEW_KNOWN, _MANY_COLUMNS = 0.5, 20
_RULES = {
    "n_components": valid.COUNT,
    "visible_noise": valid.AUTO | valid.SHARE,
    "sample_fractions": valid.AUTO | valid.BOOLEAN,
    "missing_values": valid.MARKER,
    "algorithm": valid.one_of(*ALGORITHMS),
    "n_gibbs_steps": valid.SMALL_COUNT,
    "n_temperatures": valid.TEMPERATURES,
    "solver": valid.one_of("adam", "sgd"),
    "learning_rate": valid.AUTO | valid.POSITIVE,
    "learning_rate_schedule": valid.one_of("decay", "constant"),
    "momentum": valid.BELOW_ONE,
    "batch_size": valid.NONE | valid.COUNT,
    "n_iter": valid.AUTO | valid.COUNT,
    "n_iter_no_change": valid.NONE | valid.COUNT,
    "validation_fraction": valid.NONE | valid.FRACTION,
    "tol": valid.NOT_NEGATIVE,
    "center": valid.BOOLEAN,
    "alpha": valid.NOT_NEGATIVE,
    "l1_ratio": valid.PROPORTION,
    "gradient_clip": valid.NONE | valid.POSITIVE,
    "sparsity_target": valid.NONE | valid.FINITE,
    "sparsity_cost": valid.NOT_NEGATIVE,
    "init": valid.one_of("uniform", "sparse"),
    "init_scale": valid.AUTO | valid.POSITIVE,
    "shuffle": valid.BOOLEAN,
    "warm_start": valid.BOOLEAN,
    "verbose": valid.WHOLE | valid.BOOLEAN,
}


def check_rbm(rbm: Any) -> None:
    """Refuse bad parameters of an ``ExpRBM``, as far as that needs no data."""
    valid.check_parameters(rbm, _RULES)
    valid.check("add_indicator", getattr(rbm, "add_indicator", False), valid.BOOLEAN)
    check_hardware(hardware := valid.hardware_of(rbm))
    ALGORITHMS[rbm.algorithm].check(hardware)
    layers.asked_units(rbm.visible_units)
    for unit, _, _ in layers.hidden_layer(rbm).segments:
        target, (low, high) = rbm.sparsity_target, unit.bounds
        if target is not None and not low < target < high:
            raise ValueError(
                f"sparsity_target must be within {unit.bounds}, the range of "
                f"{unit.name!r} units; got {target!r}."
            )


class Start(NamedTuple):
    """Parameters to train from, and the mean of the hidden units under them."""

    parameters: Parameters
    hidden_means: Array


class RBMFit(Fit):
    """``ExpRBM.fit``: learn the schema, choose the layers, and start the training."""

    warns_if_inactive = True
    has_all_rows = True

    def __init__(
        self,
        rbm: Any,
        source: Source,
        start: Start | None = None,
        least_firing_rate: float | None = None,
    ) -> None:
        self.estimator, self._columns = rbm, valid.describe_columns(source.header)
        self._earlier = FittedRBM.of(rbm) if self.is_warm(rbm) else None
        if source.is_weightless:
            raise valid.no_weight()
        self._dtype = source.reduce(LocalSource.dtype, np.promote_types)
        self.schema, asked = self._learn_schema(source)
        self.source = source.read(self.schema)
        statistics = self.source.reduce(LocalSource.statistics, ColumnStatistics.merge)
        self._skips_missing = self._choose_to_skip(statistics, asked)
        job = self._plan(self._choose_layer(statistics, asked), statistics, start)
        self.job = replace(job, least_firing_rate=least_firing_rate)
        self._training = self.source.training(self.job)
        self.n_subtasks = self._training.schedule.n_epochs

    def train(self, task: Task) -> None:
        self._training.run(task)

    def run(self, *data: Any, **named: Any) -> None:
        super().run(*data, **named)
        share = self._training.inactive_share() if self.warns_if_inactive else 0
        if self.warns_if_inactive and self.job.settings.l1_ratio:
            share = max(share, np.mean(~self.estimator.components_.any(axis=1)))
        if share >= _NEARLY_ALL:
            warn(
                f"{share:.0%} of the hidden units are dead or saturated, so they give "
                "the same features for every row. Try a lower learning_rate, weaker "
                "penalties, or visible_units='gaussian' if X holds measurements.",
                ConvergenceWarning,
            )

    def attributes(self) -> Attributes:
        encoder, earlier, dtype = self.job.encoder, self._earlier, self._dtype
        model, optimizer, statistics = self._training.results()
        detached = initialization.detach_constant_columns(
            model, encoder.stays_at_bound(), encoder.edges[0], statistics.hidden
        )
        hidden, statistics = Layer(model.hidden.segments), self._blend(statistics)
        state = State(self.schema, encoder, hidden, optimizer, statistics, detached)
        dtype = np.result_type(dtype, earlier.dtype) if earlier else dtype
        curves = curve_attributes(self._training, earlier and self.estimator)
        return {
            **({} if earlier else first_attributes(self.schema, self._columns)),
            **state.attributes(Parameters.of(model, encoder, dtype)),
            "visible_units_": layers.describe_units(
                encoder.layer, self.schema, self.estimator._default_unit
            ),
            "learning_rate_": float(self._training.learning_rate),
            "precision_": self._training.precision,
            "n_iter_": len(curves["loss_curve_"]),
            **curves,
        }

    @staticmethod
    def is_warm(rbm: Any) -> bool:
        return rbm.__sklearn_is_fitted__() and rbm.warm_start

    @staticmethod
    def settings_of(rbm: Any) -> Settings:
        return valid.gather(Settings, rbm)

    def _blend(self, latest: SufficientStatistics) -> SufficientStatistics:
        return latest

    def _learn_schema(self, source: Source) -> tuple[Schema, list[Placement]]:
        """Give the codecs, and the units that are asked for in the model's columns."""
        rbm, earlier = self.estimator, self._earlier
        schema: Any = earlier.state.schema if earlier else None
        names = schema.names if schema else source.names
        asked = layers.place_visible_units(rbm.visible_units, names, source.header)
        asked = layers.with_default_unit(asked, len(names), rbm._default_unit)
        if schema is None:
            flags = getattr(rbm, "add_indicator", False)
            learn = partial(_learn_schema, self.has_all_rows)
            schema, doubts = source.reduce(
                partial(_summarize, asked, flags), Summary.merge, learn
            )
            if doubts:
                warn("\n".join(doubts))
            check_size(schema.width, int(rbm.n_components))
        elif schema.library:
            schema = schema.updated(source.reduce(_count_values, operator.add))
        return schema, schema.place(asked)

    def _choose_to_skip(
        self, seen: ColumnStatistics, asked: Sequence[Placement]
    ) -> bool:
        """Decide between training on the observed cells and drawing the others."""
        settings = self.settings_of(self.estimator)
        is_able = settings.algorithm == "cd" and not settings.hardware.is_gpu
        if self._earlier is None:
            has_groups = any(isinstance(unit, Group) for unit, _ in asked)
            is_thin = (
                0 < seen.known_share < _FEW_KNOWN and len(seen.mean) >= _MANY_COLUMNS
            )
            return is_able and is_thin and not has_groups
        if self._earlier.state.encoder.skips_missing and not is_able:
            raise ValueError(
                "This model was trained on the observed cells alone, so it can go on "
                "only with algorithm='cd' and device='cpu'. Restore those, or call fit "
                "with warm_start=False."
            )
        return self._earlier.state.encoder.skips_missing

    def _choose_layer(
        self, seen: ColumnStatistics, asked: Sequence[Placement]
    ) -> Layer:
        names, earlier = self.schema.visible_names(), self._earlier
        layers.check_measurable(seen, names)
        if earlier is None:
            is_auto = valid.AUTO.accepts(self.estimator.visible_units)
            alike = seen.pooled() if self._skips_missing else seen
            layer = layers.choose_units(
                alike, asked, is_auto and self.schema.has_labels
            )
        else:
            layer = layers.revise_units(earlier.state.encoder.layer, seen, asked)
        layers.check_range(layer, seen, names, asked)
        return layer

    def _plan(self, layer: Layer, seen: ColumnStatistics, start: Start | None) -> Job:
        rbm, earlier = self.estimator, self._earlier
        hidden, settings = layers.hidden_layer(rbm), self.settings_of(rbm)
        if self._skips_missing:  # its learner takes a batch in one piece
            n_rows = min(settings.batch_size or MAX_ROWS, MAX_ROWS)
            settings = replace(settings, batch_size=n_rows)
        if earlier is None:
            encoder = Encoder(layer, seen, self._skips_missing)
            seed = to_seed(rbm.random_state)
            model, optimizer = initialization.cold_start(
                encoder, hidden, settings, seed
            )
            if start:
                model = start.parameters.model(encoder, hidden)
                optimizer.hidden_offset = start.hidden_means
            return Job(model, optimizer, encoder, settings)
        state, old = earlier.state, earlier.state.encoder
        if hidden != state.hidden:
            raise layers.cannot_continue("n_components or hidden_units")
        encoder = old.updated(layer, seen)
        model = initialization.warm_start(
            earlier.inference.model, state.optimizer, old, encoder, settings
        )
        model = initialization.reattach(model, state.detached)
        return Job(model, state.optimizer, encoder, settings, rbm.n_iter_)


class PartialFit(RBMFit):
    """``ExpRBM.partial_fit``. All that differs from ``fit`` is here."""

    warns_if_inactive = False  # one chunk says little
    has_all_rows = False

    @staticmethod
    def is_warm(rbm: Any) -> bool:
        return rbm.__sklearn_is_fitted__()

    @staticmethod
    def settings_of(rbm: Any) -> Settings:
        one_pass = replace(RBMFit.settings_of(rbm), n_iter=1, n_iter_no_change=None)
        return replace(one_pass, learning_rate_schedule="constant")

    def _blend(self, latest: SufficientStatistics) -> SufficientStatistics:
        if self._earlier is None:
            return latest
        state = self._earlier.state
        return initialization.blend_statistics(
            state.statistics, latest, state.encoder, self.job.encoder
        )

    def _choose_layer(
        self, seen: ColumnStatistics, asked: Sequence[Placement]
    ) -> Layer:
        has_auto = sum(len(columns) for _, columns in asked) < self.schema.width
        if has_auto and not self._earlier and seen.n_rows < _ROWS_TO_CHOOSE_UNITS:
            warn(
                f"visible_units='auto' is being settled on a first chunk of only "
                f"{seen.n_rows} rows. Name the units, as in visible_units='gaussian', "
                "or begin with a larger chunk."
            )
        return super()._choose_layer(seen, asked)


def first_attributes(schema: Schema, columns: Attributes) -> Attributes:
    """Give the attributes that later calls on the same model leave alone."""
    generic = [f"x{i}" for i in range(len(schema.names))]
    names = schema.visible_names(columns.get("feature_names_in_", generic))
    return columns | {"visible_names_": np.array(names, object), "_n_draws": 0}


def _summarize(
    asked: Sequence[Placement], add_indicator: bool, source: LocalSource
) -> Summary:
    return summarize(source.table, asked, source.rows.indices, add_indicator)


def _learn_schema(is_complete: bool, summary: Summary) -> tuple[Schema, list[str]]:
    return Schema.learn(summary._replace(is_complete=is_complete))


def _count_values(source: LocalSource) -> Array:
    return count_values(source.table)
