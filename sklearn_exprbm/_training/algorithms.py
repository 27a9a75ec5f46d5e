"""The training algorithms, which differ in where the model's samples come from.

All of them run in `contrast`, in ``_engine/compiled/training/contrastive.pxd``.
"""

from typing import NamedTuple


class Algorithm(NamedTuple):
    """How the Markov chains of the negative phase run."""

    persistent: bool = False  # The chains go on from one update to the next.
    restart_share: float = 0.0  # This share of them restarts at the data each time.
    restart_period: int = 0  # All of them restart after this many updates.
    fast_decay: float = 0.0  # The chains run on fast weights, which decay like this.
    tempering: bool = False
    # The hidden layer is centred on a moving average, which has this rate.
    offset_rate: float = 0.05

    @property
    def never_restarts(self) -> bool:
        """Whether the chains never return to the data."""
        return self.tempering or (self.persistent and not self.restart_period)


ALGORITHMS = {
    # Contrastive divergence (Hinton 2002) starts the chains at the batch's own rows.
    "cd": Algorithm(),
    # Persistent contrastive divergence (Tieleman 2008).
    "pcd": Algorithm(persistent=True),
    # The short chains shape the model near the data. The long ones find and remove the
    # spurious modes that CD leaves far from the data. They restart too, so none is
    # trapped in such a mode, as persistent chains are when columns are collinear.
    # No chain moves between isolated groups of rows, so the long chains misjudge the
    # groups' shares. A short period and fixed offsets keep that from growing.
    "restarted_pcd": Algorithm(
        persistent=True, restart_share=0.8, restart_period=10, offset_rate=0.0
    ),
    # Fast weights (Tieleman and Hinton 2009) take each update at the full learning
    # rate and soon forget it, which pushes the chains out of their modes.
    "fpcd": Algorithm(persistent=True, fast_decay=0.95),
    # Parallel tempering (Desjardins et al. 2010) gives each chain replicas, from the
    # model to independent columns, which swap states.
    "pt": Algorithm(tempering=True),
}
