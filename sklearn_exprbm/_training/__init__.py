"""Training: where it starts, how an epoch is cut up, and when it stops."""

from .epochs import Training
from .settings import Settings
from .start import follow_rates, follow_statistics, start

__all__ = ["Settings", "Training", "follow_rates", "follow_statistics", "start"]
