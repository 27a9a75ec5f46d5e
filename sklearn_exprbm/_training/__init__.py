"""Training: where it starts, how an epoch is cut up, and when it stops."""

from .backpropagation import (
    Backpropagation,
    Loss,
    TuningSettings,
    cross_entropy,
    feed_forward,
    squared_error,
)
from .epochs import Job, Training
from .local import LocalTraining, Trainer
from .monitor import MONITORED_ROWS, Monitor, Reading
from .settings import Settings
from .start import follow_rates, follow_statistics, start
from .up_down import Stage, UpDown

__all__ = [
    "MONITORED_ROWS",
    "Backpropagation",
    "Job",
    "LocalTraining",
    "Loss",
    "Monitor",
    "Reading",
    "Settings",
    "Stage",
    "Trainer",
    "Training",
    "TuningSettings",
    "UpDown",
    "cross_entropy",
    "feed_forward",
    "follow_rates",
    "follow_statistics",
    "squared_error",
    "start",
]
