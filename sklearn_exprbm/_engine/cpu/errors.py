"""The terms of the reconstruction error, from the compiled engine."""

import numpy as np

from ..._model.rbm import Model
from ..._utils.typing import Array
from .layout import LayerArrays, as_block
from .runtime import kernels


class InputTerms:
    """Computes `Layer.input_terms` of a model's visible layer, in ``float32``.

    The ramps of an ordinal unit have the same sum as there, but share it differently.
    """

    def __init__(self, model: Model) -> None:
        self._arrays = LayerArrays(model.visible, model.low, model.high, capacity=1)

    def __call__(self, inputs: Array, values: Array) -> Array:
        inputs = as_block(np.broadcast_to(inputs, values.shape)).values
        out = np.empty(values.shape, np.float32)
        kernels().input_terms(self._arrays, inputs, as_block(values).values, out)
        return out
