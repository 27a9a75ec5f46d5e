"""The weights of columns that never leave a bound, such as a pixel that is never lit.

No row corrects those weights, and together they can make false modes that outweigh all
the data. So a fitted model has zeros there, and keeps the weights aside.
"""

import numpy as np

from .._model.rbm import Model
from .._utils.typing import Array


def detach_constant_columns(
    model: Model, is_constant: Array, values: Array, hidden_means: Array
) -> dict[str, Array]:
    """Fold the weights into the biases, in place, and return what `reattach` needs.

    The training rows, in which the columns have these ``values``, keep their features.
    """
    if not is_constant.any():
        return {}
    weights = model.weights[is_constant]
    visible = np.einsum("ij,j->i", weights, hidden_means)
    hidden = np.einsum("ij,i->j", weights, values[is_constant])
    model.visible.bias[is_constant] += visible
    model.hidden.bias[:] += hidden
    model.weights[is_constant] = 0
    return {
        "visible": visible,
        "hidden": hidden,
        "columns": is_constant,
        "weights": weights,
    }


def reattach(model: Model, detached: dict[str, Array]) -> Model:
    """Put those weights back in a copy, so that training resumes exactly."""
    if not detached:
        return model
    weights = np.array(model.weights)
    weights[detached["columns"]] += detached["weights"]
    visible_bias = np.array(model.visible.bias)
    visible_bias[detached["columns"]] -= detached["visible"]
    hidden_bias = model.hidden.bias - detached["hidden"]
    return model.with_parameters(
        weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias
    )
