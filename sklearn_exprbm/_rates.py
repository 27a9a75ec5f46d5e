"""The data's statistics under a model, which rates-FPCD keeps its chains close to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ._typing import Array

_POWER_STEPS = 8


@dataclass(frozen=True)
class Rates:
    """The means of encoded rows ``v``, of their hidden means ``h``, and of ``v h'``."""

    visible: Array
    hidden: Array
    products: Array

    def blend(self, other: Self, share: float) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(
            *(old + np.float32(share) * (new - old) for old, new in pairs)
        )

    def rescale(self, factor: Array, shift: Array) -> Self:
        """Give the rates of the columns ``factor * v + shift``."""
        if (factor == 1).all() and not shift.any():
            return self
        factor, shift = factor.astype(np.float32), shift.astype(np.float32)
        products = factor[:, None] * self.products + np.outer(shift, self.hidden)
        return type(self)(factor * self.visible + shift, self.hidden, products)

    def curvature(self, variance: Array, noise_variance: Array) -> float:
        """Estimate how fast the model's statistics answer a change of its parameters.

        It is about the product of the layers' largest variances in any direction.
        """
        covariance = self.products - np.outer(self.visible, self.hidden)
        covariance /= noise_variance[:, None].astype(np.float32)
        spread = max((variance / noise_variance**2).sum(), 1e-12)
        return (1 + spread) * (1 + _largest_square(covariance) / spread)


def _largest_square(matrix: Array) -> float:
    """Find the largest singular value's square by power iteration.

    einsum, unlike @, gives the same bits on any number of threads.
    """
    right = matrix[np.einsum("ij,ij->i", matrix, matrix).argmax()].astype(np.float64)
    for _ in range(_POWER_STEPS):
        right /= max(np.sqrt((right**2).sum()), 1e-300)
        right = np.einsum("i,ij->j", np.einsum("ij,j->i", matrix, right), matrix)
    return float(np.sqrt((right**2).sum()))
