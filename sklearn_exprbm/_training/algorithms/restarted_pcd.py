"""Persistent chains that go back to the data now and then."""

from dataclasses import replace

from ..._engine.interface import Hardware, UpdateRule
from .cd import ContrastiveDivergence

_SHARE, _PERIOD = 0.8, 50


class RestartedPCD(ContrastiveDivergence):
    """Most chains restart in every update, as in CD, and the rest run for a while.

    The short chains shape the model near the data, which makes good features. The long
    ones find and remove the false modes that CD leaves far from it. Since they restart
    too, none is lost in such a mode, as persistent chains are on collinear columns.
    """

    # Between isolated modes no chain moves, and their odds then swing without limit.
    fallback = "cd"
    cures = ("algorithm='cd'",)

    def check(self, hardware: Hardware) -> None:
        hardware.require_cpu("algorithm='restarted_pcd'")

    def adapt(self, rule: UpdateRule, learning_rate: float) -> UpdateRule:
        return replace(
            rule, persistent=True, restart_share=_SHARE, restart_period=_PERIOD
        )
