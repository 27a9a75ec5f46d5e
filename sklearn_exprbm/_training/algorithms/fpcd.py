"""Persistent contrastive divergence with fast weights (Tieleman and Hinton 2009)."""

from dataclasses import replace

from ..._engine.interface import UpdateRule
from .pcd import PersistentCD

_DECAY = 0.95  # the authors' value


class FastPersistentCD(PersistentCD):
    """The chains run on the model plus fast weights, which push them out of modes.

    The fast weights take each update at the full learning rate, even once the model's
    has decayed, and soon forget it.
    """

    def adapt(self, rule: UpdateRule, learning_rate: float) -> UpdateRule:
        rule = super().adapt(rule, learning_rate)
        return replace(rule, fast_rate=learning_rate, fast_decay=_DECAY)
