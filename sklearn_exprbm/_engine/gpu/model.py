"""A model's parameters as tensors, and the two halves of a Gibbs step."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ..._model.layer import Layer
from ..._model.rbm import Model
from ..._model.tractable import BINARY
from ..._utils.typing import Array
from ...units import DReLU, Gaussian, Ordinal, Unit
from ...units._builtin import is_builtin
from ...units._groups import Group
from .lifting import Draw, Lifted


def upload(values: Any, device: torch.device) -> Tensor:
    """Return a ``float32`` copy on the device, unless the values are there already."""
    if isinstance(values, Tensor):
        return values
    if isinstance(values, csr_array):
        values = values.toarray()
    return torch.from_numpy(np.array(values, np.float32, order="C")).to(device)


def download(tensor: Tensor) -> Array:
    """Return a copy in NumPy, which later updates in place leave alone."""
    return tensor.to("cpu", copy=True).numpy()


def _check_unit(unit: Unit) -> None:
    """Refuse a unit whose formulas may need more of NumPy than `Lifted` offers."""
    if isinstance(unit, Ordinal | DReLU):
        subject = f"{unit.name!r} units"
    elif not is_builtin(unit):
        subject = f"{unit!r} is not a built-in unit, so it"
    else:
        return
    raise ValueError(
        f"{subject} cannot run on a GPU. Set device='cpu', which a fitted model allows "
        "too."
    )


class Units:
    """A layer's units, applied to tensors."""

    def __init__(self, layer: Layer, device: torch.device) -> None:
        self.groups = layer.groups
        # This marks the columns of each unit that is in no group.
        self._masks = {}
        for unit in layer.columns:
            _check_unit(unit)
            if not isinstance(unit, Group):
                self._masks[unit] = upload(layer.mask(type(unit)), device).bool()
        is_binary = layer.mask(*BINARY)
        self._is_binary = upload(is_binary, device).bool()
        # A binary unit's lower value is 0, or -1/2 for a tanh unit.
        self._lowest = upload(np.where(is_binary, layer.bounds[0], 0), device)

    def means(self, x: Tensor) -> Tensor:
        """Compute the activations of a layer that has no groups."""
        return self._apply(lambda unit, x: unit.activation(x), x)

    def sample(self, x: Tensor, draw: Any, totals: Tensor | None = None) -> Tensor:
        """Draw every unit. A layer with groups needs their `count_totals`."""
        out = self._apply(lambda unit, x: unit._draw(x, draw), x)
        for g, (unit, start, stop) in enumerate(self.groups):
            assert totals is not None
            marks = draw.random((len(x), unit.n_draws)).tensor
            out[:, start:stop] = _count(x[:, start:stop], marks, totals[:, g, None])
        return out

    def sample_fractions(self, v: Tensor, draw: Draw) -> Tensor:
        """Replace each binary unit's value with a sample that has it as its mean."""
        bits = self._lowest + (draw.random(v.shape).tensor < v - self._lowest)
        return bits.where(self._is_binary & ~v.isnan(), v)

    def count_totals(self, v: Tensor) -> Tensor:
        """Count each row's draws in each group: its own, or the most if missing."""
        totals = v.new_empty(len(v), len(self.groups))
        for g, (unit, start, stop) in enumerate(self.groups):
            sums = v[:, start:stop].sum(1).nan_to_num(unit.n_draws)
            totals[:, g] = (sums + 0.5).floor().clamp(0, unit.n_draws)
        return totals

    def _apply(self, function: Callable[[Unit, Any], Any], x: Tensor) -> Tensor:
        """Work out each kind of unit on all the columns, and keep it in its own."""
        out = None
        for unit, mask in self._masks.items():
            limit = unit.input_limit
            inputs = x if np.isinf(limit) else x.clamp(-limit, limit)
            values = function(unit, Lifted(inputs)).tensor
            out = values if out is None else values.where(mask, out)
        # A layer may have only groups, whose columns the caller then fills.
        return torch.empty_like(x) if out is None else out


def _count(inputs: Tensor, marks: Tensor, totals: Tensor) -> Tensor:
    """Count where each row's first uniform marks fall among its softmax's shares."""
    levels = torch.searchsorted(inputs.softmax(1).cumsum(1), marks, right=True)
    # Every row gets the most marks, since a graph's tensors have fixed shapes.
    is_drawn = torch.arange(marks.shape[1], device=marks.device) < totals
    counts = inputs.new_zeros(inputs.shape)
    # Rounding may leave the last running share below a mark, so clip the levels.
    return counts.scatter_add_(
        1, levels.clamp(max=inputs.shape[1] - 1), is_drawn.float()
    )


def _affine(bias: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Multiply in ``float32``. A caller's autocast leaves alone a call with ``out``."""
    out = rows.new_empty(len(rows), weights.shape[1])
    return torch.addmm(bias, rows, weights, out=out)


class TorchModel:
    """A model as tensors. Visible states ``u`` are values over their noise variance."""

    def __init__(self, model: Model, generator: torch.Generator) -> None:
        device = generator.device
        self.visible = Units(model.visible, device)
        self.hidden = Units(model.hidden, device)
        self.weights = upload(model.weights, device)
        self.visible_bias = upload(model.visible.bias, device)
        self.hidden_bias = upload(model.hidden.bias, device)
        self.noise_variance = upload(model.visible.dispersion, device)
        self.low = upload(model.low, device)
        self.high = upload(model.high, device)
        # Without Gaussian columns every variance is 1, and a division can be saved.
        self._has_noise = bool(model.visible.mask(Gaussian).any())
        self._generator = generator

    def replace(self, **tensors: Tensor) -> Self:
        """Return a model that shares all but these tensors with this one."""
        twin = copy(self)
        vars(twin).update(tensors)
        return twin

    def as_states(self, v: Tensor) -> Tensor:
        """Clip visible values, and divide them by their noise variance."""
        u = v.clamp(self.low, self.high)
        return u.div_(self.noise_variance) if self._has_noise else u

    def hidden_inputs(self, u: Tensor) -> Tensor:
        return _affine(self.hidden_bias, u, self.weights)

    def visible_inputs(self, h: Tensor) -> Tensor:
        return _affine(self.visible_bias, h, self.weights.T)

    def sample_hidden(self, inputs: Tensor) -> Tensor:
        return self.hidden.sample(inputs, Draw(self._generator, inputs))

    def sample_visible(self, h: Tensor, totals: Tensor) -> Tensor:
        """Draw visible states, with this many draws in each group of each row."""
        inputs = self.visible_inputs(h)
        deviation = self.noise_variance.sqrt() if self._has_noise else None
        draw = Draw(self._generator, inputs, deviation)
        return self.as_states(self.visible.sample(inputs, draw, totals))

    def sample_fractions(self, v: Tensor) -> Tensor:
        return self.visible.sample_fractions(v, Draw(self._generator, v))

    def step(self, u: Tensor, totals: Tensor) -> Tensor:
        """Take a block Gibbs step from visible states."""
        return self.sample_visible(self.sample_hidden(self.hidden_inputs(u)), totals)
