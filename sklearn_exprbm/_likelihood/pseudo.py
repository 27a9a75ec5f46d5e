"""Each cell's log-probability given the rest of its row, in ``float64``."""

import numpy as np
from scipy.special import log_softmax, ndtr

from .._encoding.matrix import block_slices
from .._model.rbm import Model
from .._model.tractable import BINARY, Variable, as_variable
from .._utils.typing import Array
from ..units import Gaussian, Unit
from ..units._groups import Group

# These two are round numbers, which bound the time and the size of a block.
_MAX_NODES = 20_000
_CACHED_CELLS = 2**15
# The nodes of an integral are this many standard deviations apart, and reach this many
# beyond the extreme means. The trapezoid rule is then good to 1e-12.
_STEP = 0.8
_TAIL = 8
_COUNTED = 60  # Counts up to this are summed, and higher ones are integrated.


def log_conditionals(model: Model, v: Array) -> Array:
    """Return ``log p(v[i] | rest)`` for each cell, by summing over its other values.

    It is ``-log sum_x exp(gain(x))``, where ``gain(x)`` is what the row's log-mass
    would gain if the cell held ``x``.
    """
    inputs = model.hidden_inputs(v)
    own_terms = model.hidden.antiderivative(inputs)
    cells = np.empty(v.shape)
    for unit, start, stop in model.visible.segments:
        if isinstance(unit, Group):
            variable = as_variable(unit, start, stop)
            cells[:, start:stop] = _of_levels(model, v, inputs, variable)
            continue
        for i in range(start, stop):
            weights = model.upward_weights[i].astype(np.float64)
            own_mass = _own_log_mass(model, unit, i, v[:, i])
            if type(unit) in BINARY:
                # The row's own value gains nothing, so only the other is computed.
                total = np.zeros(len(v))
                others = [(sum(unit.bounds) - v[:, i], 0.0)]
            else:
                total = np.full(len(v), -np.inf)
                others = list(zip(*_quadrature(model, unit, i), strict=True))
            for value, log_width in others:
                moved = inputs + np.outer(value - v[:, i], weights)
                gain = (model.hidden.antiderivative(moved) - own_terms).sum(axis=1)
                gain += _own_log_mass(model, unit, i, value) - own_mass
                total = np.logaddexp(total, gain + log_width)
            cells[:, i] = -total
    return cells


def _of_levels(model: Model, v: Array, inputs: Array, variable: Variable) -> Array:
    """Return the log-conditional of a group's state, shared among its columns."""
    own = variable.columns
    # Each state adds a shift to the hidden inputs. A category's are its own weights.
    shifts = model.weights[own]
    biases = model.visible.bias[own]
    rest = inputs - v[:, own] @ shifts
    if variable.positions is not None:
        states = variable.states(model.visible)
        shifts = states @ shifts
        biases = states @ biases
    state = variable.state_of(v, model.visible)[:, None]
    cells = np.empty((len(v), 1))
    for rows in block_slices(len(v), shifts.size, _CACHED_CELLS):
        logits = model.hidden.antiderivative(rest[rows, None] + shifts).sum(axis=2)
        logs = log_softmax(logits + biases + variable.log_base, axis=1)
        cells[rows] = np.take_along_axis(logs, state[rows], axis=1)
    return cells / (own.stop - own.start)


def gaussian_log_conditionals(model: Model, v: Array) -> Array:
    """Return the same for two Gaussian layers, whose conditionals are Gaussian.

    A cell lies ``slope / precision`` from its conditional mean, where the slope is that
    of the log-density.
    """
    variance = model.visible.dispersion.astype(np.float64)
    precision = (1 - (model.weights**2).sum(axis=1) / variance) / variance
    slopes = (model.visible_inputs(model.hidden_inputs(v)) - v) / variance
    return (np.log(precision / (2 * np.pi)) - slopes**2 / precision) / 2


def _own_log_mass(model: Model, unit: Unit, i: int, value: Array) -> Array:
    """Return the part of a row's log-mass that depends on column ``i`` alone."""
    bias = float(model.visible.bias[i])
    variance = float(model.visible.dispersion[i])
    if isinstance(unit, Gaussian):
        return -((value - bias) ** 2) / (2 * variance)
    return bias * value - unit.base_energy(value)


def _quadrature(model: Model, unit: Unit, i: int) -> tuple[Array, Array]:
    """Return nodes that cover a column for any binary hidden state, and log widths."""
    terms = model.weights[i].astype(np.float64) * np.stack(model.hidden.bounds)
    lowest = model.visible.bias[i] + terms.min(axis=0).sum()
    highest = model.visible.bias[i] + terms.max(axis=0).sum()
    if isinstance(unit, Gaussian):
        noise = np.sqrt(float(model.visible.dispersion[i]))
        values = noise * _grid(lowest / noise - _TAIL, highest / noise + _TAIL, i)
        return values, np.full(len(values), np.log(_STEP * noise))
    # Twice the root of a count has unit variance. The sum gives way to the integral
    # smoothly, which keeps the trapezoid rule's accuracy.
    counts = np.arange(_COUNTED + 1.0)
    roots = _grid(2.0, 2 * np.exp(highest / 2) + _TAIL, i, _STEP / 4) / 2
    values = np.r_[counts, roots**2]
    side = np.r_[-np.ones(len(counts)), np.ones(len(roots))]
    widths = np.r_[np.ones(len(counts)), roots * _STEP / 4]
    widths *= ndtr(side * (values - _COUNTED / 2) / 4)
    return values, np.log(widths)


def _grid(low: float, high: float, column: int, step: float = _STEP) -> Array:
    if not high - low < _MAX_NODES * step:
        raise ValueError(
            f"The model spreads column {column} over too wide a range to sum over it. "
            "Shrink its weights, with fewer hidden units or a positive alpha."
        )
    return np.arange(low, high + step, step)
