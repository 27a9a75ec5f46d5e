"""What ``"auto"`` means for the rate, the number of epochs and the first weights.

A step of one size on every weight moves a unit's input in proportion to the spread of
the layer opposite, so rates and weights are divided by that spread. The constants were
chosen on rows held out from the training splits of image and tabular data.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from .._encoding import Encoder
from .._layer import Layer
from .._typing import Array
from .settings import Settings

SPARSE_FAN_IN = 15  # Martens (2010)
_ADAM_RATE, _SGD_RATE = 0.045, 1.5
_PERSISTENT_SHARE = 0.3  # persistent chains must keep up with the model
_USUAL_BATCH, _USUAL_HIDDEN = 100, 256


class AutoEpochs(NamedTuple):
    """Between the least and the most epochs, enough for so many updates."""

    least: int
    most: int
    n_updates: int


RBM_EPOCHS = AutoEpochs(least=15, most=500, n_updates=2000)


def choose_n_iter(
    n_iter: Literal["auto"] | int, n_batches: int, auto: AutoEpochs
) -> int:
    if n_iter != "auto":
        return n_iter
    return min(max(auto.least, math.ceil(auto.n_updates / n_batches)), auto.most)


def choose_init_scale(settings: Settings, encoder: Encoder, hidden: Layer) -> float:
    if settings.init_scale != "auto":
        return settings.init_scale
    power = _column_power(settings, encoder)
    # A round trip through linear units then keeps at most a third of a row.
    scale = 1 / (1 + math.sqrt(power.sum()) + math.sqrt(hidden.size * power.max()))
    scale /= math.sqrt(max(hidden.steepest(reach=0.25) / 1.5, 1))
    if settings.init == "sparse":  # give the inputs the same variance
        scale *= math.sqrt(len(power) / min(SPARSE_FAN_IN, len(power)) / 3)
    return scale


def choose_learning_rate(
    settings: Settings, encoder: Encoder, hidden: Layer, batch_rows: int, n_lanes: int
) -> float:
    if settings.learning_rate != "auto":
        return settings.learning_rate
    # An average of lanes takes fewer steps, and surer ones.
    factor = hidden.rate_tolerance * math.sqrt(n_lanes)
    if settings.algorithm != "cd":
        factor *= _PERSISTENT_SHARE
    factor *= math.sqrt(min(batch_rows / _USUAL_BATCH, 1))
    factor *= math.sqrt(min(_USUAL_HIDDEN / hidden.size, 1))
    n_hidden = min(hidden.size, _USUAL_HIDDEN)
    power = _column_power(settings, encoder)
    # A Gaussian column weighs more on the hidden units as its noise shrinks.
    shrinks = encoder.is_gaussian & (settings.visible_noise == "auto")
    if settings.solver == "sgd":
        power = power * np.where(shrinks, 5, 1)
        spread = 16 + power.sum() + n_hidden * power.max() / 16
        return _SGD_RATE * factor * (1 - settings.momentum) / spread
    # Unbounded units that outnumber such columns amplify them, and die if hurried.
    crowding = np.where(shrinks & np.isinf(hidden.bounds).any(), 4, 1 / 16)
    spread = 16 + power.sum() + n_hidden * (crowding * power).max()
    return _ADAM_RATE * factor / math.sqrt(spread)


def _column_power(settings: Settings, encoder: Encoder) -> Array:
    """Give each column's mean square, in the data or the model, about its offset."""
    noise = encoder.layer.variance(encoder.independent_inputs()) * ~encoder.is_constant
    ceiling = settings.variance_range(encoder)[1]
    power = np.maximum(encoder.variance, noise * ceiling)
    if not settings.center:
        power += encoder.mean**2
    return power / ceiling
