"""Tensors that act as arrays, so that the units' NumPy formulas run on them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

from ...units._builtin import logistic

# PyTorch calls most ufuncs by NumPy's names.
_RENAMED = {"power": "pow"}
# These take a plain number as their second operand. The others need a tensor.
_TAKE_NUMBERS = {"add", "subtract", "multiply", "divide", "power"}
_LARGE_RATE = 1e7  # CUDA counts in 32 bits, and a Normal draw is as good by here.


class Lifted(NDArrayOperatorsMixin):
    """A tensor on which NumPy's ufuncs call PyTorch's functions of the same name."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    def astype(self, dtype: type[float]) -> "Lifted":
        return Lifted(self.tensor.float())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "Lifted":
        def operand(position: int, value: Any) -> Any:
            if isinstance(value, Lifted):
                return value.tensor
            if position and name in _TAKE_NUMBERS:
                return value
            # It is filled on the card, since a graph cannot hold a copy from the host.
            return self.tensor.new_full((), value)

        name = ufunc.__name__
        function = getattr(torch, _RENAMED.get(name, name))
        return Lifted(function(*(operand(*pair) for pair in enumerate(inputs))))

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if function is np.shape:
            return self.shape
        if function is np.ones_like:
            return Lifted(torch.ones_like(self.tensor))
        return NotImplemented


@logistic.register
def _(x: Lifted) -> Any:
    return Lifted(x.tensor.sigmoid())


class Draw:
    """The random numbers for one sample of a layer, with a Generator's methods.

    Every kind of unit is worked out across the whole layer, so they share the numbers.
    Normal noise is multiplied by each column's ``deviation``, if that is given.
    """

    def __init__(
        self, generator: torch.Generator, like: Tensor, deviation: Tensor | None = None
    ) -> None:
        self._generator = generator
        self._like = like
        self._deviation = deviation

    def random(self, shape: tuple[int, ...]) -> Lifted:
        return Lifted(self._like.new_empty(shape).uniform_(generator=self._generator))

    def normal(self, mean: Lifted, scale: Lifted) -> Lifted:
        noise = self._normals
        if self._deviation is not None:
            noise = noise * self._deviation
        return Lifted(mean.tensor.addcmul(scale.tensor, noise))

    def poisson(self, mean: Lifted) -> Lifted:
        rates = mean.tensor
        is_usual = rates < _LARGE_RATE  # Nor is NaN, which would abort a CUDA kernel.
        counts = torch.poisson(rates.masked_fill(~is_usual, 0), self._generator)
        return Lifted(
            counts.where(is_usual, rates.addcmul(rates.sqrt(), self._normals).round())
        )

    @cached_property
    def _normals(self) -> Tensor:
        return torch.empty_like(self._like).normal_(generator=self._generator)
