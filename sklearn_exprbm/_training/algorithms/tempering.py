"""Parallel tempering (Desjardins et al. 2010)."""

from typing import TYPE_CHECKING

from ..._engine.cpu.tempered import Ladder, TemperedLearner
from ..._engine.interface import BatchSize, Hardware, Learner, UpdateRule
from ..._model.tractable import classify, needs_flips
from .cd import ContrastiveDivergence
from .pcd import PersistentCD

if TYPE_CHECKING:
    from ..settings import Job

_NAME = "algorithm='pt'"


class ParallelTempering(ContrastiveDivergence):
    """Each chain has replicas from the model to independent columns, which swap places.

    A swap is only valid between exact moves, so the model must have a likelihood.
    """

    rate_factor, cures = PersistentCD.rate_factor, PersistentCD.cures
    allows_rare_units = PersistentCD.allows_rare_units

    def check(self, hardware: Hardware) -> None:
        hardware.require_cpu(_NAME)

    def learner(self, job: "Job", rule: UpdateRule, size: BatchSize) -> Learner:
        model, state, settings = job.model, job.state, job.settings
        classify(model.visible, model.hidden, _NAME)
        base = job.encoder.independent_model(model.hidden, state.hidden_offset)
        ladder = Ladder(base, needs_flips(model.hidden), settings.n_temperatures)
        return TemperedLearner(model, state, rule, size, settings.n_threads, ladder)
