"""Contrastive divergence (Hinton 2002), on which the other algorithms build."""

from typing import TYPE_CHECKING

from ..._engine.devices import make_learner
from ..._engine.interface import BatchSize, Hardware, Learner, UpdateRule

if TYPE_CHECKING:
    from ..settings import Job


class ContrastiveDivergence:
    """The model's rows are a few Gibbs steps away from the batch's own.

    This is Algorithm 1 of the paper: `contrast` in ``compiled/contrastive.pxd``. A
    subclass changes where those rows come from, by the rule or by the whole learner.
    """

    rate_factor = 1.0  # multiplies the automatic learning rate
    allows_rare_units = False
    fallback: str | None = None  # the algorithm to start over by, if this is unstable
    cures: tuple[str, ...] = ()  # what to suggest if training diverges

    def check(self, hardware: Hardware) -> None:
        """Refuse hardware that cannot run it, before any work."""

    def adapt(self, rule: UpdateRule, learning_rate: float) -> UpdateRule:
        """Set the fields of the rule that say how the chains run."""
        return rule

    def learner(self, job: "Job", rule: UpdateRule, size: BatchSize) -> Learner:
        return make_learner(job.model, job.state, rule, size, job.settings.hardware)
