"""What ``"auto"`` means for the rate, the number of epochs and the first weights."""

import math

from .._encoding import Encoder
from .._layer import Layer
from .settings import Settings

_MIN_EPOCHS, _MAX_EPOCHS = 10, 500
_MIN_UPDATES = 2000


def choose_n_iter(settings: Settings, n_batches: int) -> int:
    if settings.n_iter != "auto":
        return settings.n_iter
    return min(max(_MIN_EPOCHS, math.ceil(_MIN_UPDATES / n_batches)), _MAX_EPOCHS)


def choose_init_scale(settings: Settings, encoder: Encoder) -> float:
    if settings.init_scale != "auto":
        return settings.init_scale
    return 0.01


def choose_learning_rate(
    settings: Settings, encoder: Encoder, hidden: Layer, batch_rows: int
) -> float:
    if settings.learning_rate != "auto":
        return settings.learning_rate
    return 0.001
