"""Persistent contrastive divergence (Tieleman 2008)."""

from dataclasses import replace

from ..._engine.interface import UpdateRule
from .cd import ContrastiveDivergence


class PersistentCD(ContrastiveDivergence):
    """The chains go on from update to update, and never return to the data."""

    rate_factor = 0.3  # the chains must keep up with the model
    allows_rare_units = True  # to forbid them would cost likelihood
    cures = ("algorithm='cd'",)

    def adapt(self, rule: UpdateRule, learning_rate: float) -> UpdateRule:
        return replace(rule, persistent=True)
