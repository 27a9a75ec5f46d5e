"""The pairs of layers that define a distribution, and so have exact moves."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from .._utils.typing import Array
from ..units import Bernoulli, Categorical, DReLU, Gaussian, Poisson, Tanh, Unit
from ..units._groups import Group
from ..units._ordinal import FittedOrdinal, nearest, ramps_at
from .layer import Layer
from .rbm import Model

BINARY = (Bernoulli, Tanh)
FINITE = (*BINARY, Categorical, FittedOrdinal)
EXACT = (*FINITE, Gaussian, Poisson, DReLU)
"""The units whose base measure is known, and that are sampled exactly."""


class Pair(Enum):
    """Why two layers define a distribution."""

    FINITE_VISIBLE = auto()
    FINITE_HIDDEN = auto()
    GAUSSIAN = auto()


def summable_layers(visible: Layer, hidden: Layer) -> list[Layer]:
    """Return the finite layers over whose states the other can be summed out."""
    layers = [visible] if visible.mask(*FINITE).all() else []
    if visible.mask(*EXACT).all() and hidden.mask(*BINARY).all():
        layers.append(hidden)
    return layers


def classify(visible: Layer, hidden: Layer, purpose: str) -> Pair:
    """Tell why the layers define a distribution, or refuse ``purpose``."""
    layers = summable_layers(visible, hidden)
    if layers:
        return Pair.FINITE_VISIBLE if layers[0] is visible else Pair.FINITE_HIDDEN
    if visible.mask(Gaussian).all() and hidden.mask(Gaussian).all():
        return Pair.GAUSSIAN
    is_exact = visible.mask(*EXACT).all()
    reason = (
        "the sum over their states need not converge. Try hidden_units='bernoulli'"
        if is_exact
        else "such visible units have no known base measure, or no fixed total"
    )
    if is_exact and hidden.mask(Gaussian).all():
        reason += ", or visible_units='gaussian'"
    raise ValueError(
        f"{purpose} needs a likelihood and exact moves, and {_names(visible)} visible "
        f"units with {_names(hidden)} hidden ones have neither: {reason}. The pairs "
        "that have them are binary, categorical or ordinal visible units with any "
        "hidden ones, Gaussian or Poisson visible units with binary hidden ones, and "
        "two Gaussian layers."
    )


def needs_flips(hidden: Layer) -> bool:
    """Tell whether block Gibbs steps would be inexact."""
    return not hidden.mask(*EXACT).all()


class Variable(NamedTuple):
    """A binary, categorical or ordinal unit of a finite layer."""

    columns: slice
    # A state's position is its sum of ramps. A binary unit counts as one ramp, and a
    # categorical one has none.
    positions: Array | None
    log_base: Array  # Each state has this log base measure.

    def states(self, layer: Layer) -> Array:
        """Return the values of its columns, with a row for each state."""
        if self.positions is None:
            return np.eye(len(self.log_base))
        lowest = layer.bounds[0][self.columns]  # It is -1/2 for a tanh unit.
        return ramps_at(self.positions, len(lowest)) + lowest

    def state_of(self, v: Array, layer: Layer) -> Array:
        """Return the number of the state that each row is in."""
        own = v[:, self.columns] - layer.bounds[0][self.columns]
        if self.positions is None:
            return own.argmax(axis=1)
        return nearest(self.positions, own.sum(axis=1, dtype=np.float64))


def as_variable(unit: Unit, start: int, stop: int) -> Variable:
    """Describe the finite unit that has these columns."""
    if isinstance(unit, FittedOrdinal):
        return Variable(slice(start, stop), *unit._bins())
    if isinstance(unit, Group):
        return Variable(slice(start, stop), None, np.zeros(stop - start))
    return Variable(slice(start, stop), np.arange(2.0), np.zeros(2))


def list_variables(layer: Layer) -> list[Variable]:
    """List a finite layer's variables: each group, and each binary column."""
    variables = []
    for unit, start, stop in layer.segments:
        width = stop - start if isinstance(unit, Group) else 1
        variables += [
            as_variable(unit, i, i + width) for i in range(start, stop, width)
        ]
    return variables


def count_states(layer: Layer) -> int:
    """Count the joint states of a finite layer."""
    return math.prod(len(variable.log_base) for variable in list_variables(layer))


def transpose(model: Model) -> tuple[Model, float]:
    """Return the model with its layers swapped, and what that takes from ``log Z``.

    Hidden units have no noise variance, so Gaussian columns are divided by their noise.
    """
    noise = np.sqrt(model.visible.dispersion, dtype=float)
    bias = model.visible.bias / noise
    hidden = Layer(model.visible.segments, {"bias": bias})
    # A Gaussian column's energy holds its bias squared, unlike a hidden unit's.
    constant = -(bias[model.visible.mask(Gaussian)] ** 2).sum() / 2
    return Model.of(model.hidden, hidden, model.weights.T / noise), constant


def gaussian_coupling(model: Model) -> Array:
    """Return two Gaussian layers' weights in units of the noise, if they converge."""
    coupling = model.weights / np.sqrt(model.visible.dispersion, dtype=float)[:, None]
    gain = np.linalg.norm(coupling, ord=2)
    if gain >= 1:
        raise ValueError(
            "The integral over these two Gaussian layers diverges, so they define no "
            f"distribution: the weights amplify one direction by {gain:.3f}, which "
            "must be below 1. Train with algorithm='pcd' or a positive alpha, or use "
            "hidden_units='bernoulli'."
        )
    return coupling


def _names(layer: Layer) -> str:
    return " and ".join(dict.fromkeys(repr(unit.name) for unit in layer.columns))
