"""Training a DBN's layers: one after another, and then together."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ._attributes import Attributes, Start, save_layer
from ._encoding import Rows
from ._engine import Memory
from ._fitting import Call
from ._inference import Inference
from ._layer import Layer
from ._layer_choice import place_visible_units
from ._model import Model
from ._randomness import Purpose, derive_seed
from ._rbm import ExpRBM
from ._source import Source
from ._tractable import BINARY, transpose
from ._training import Stage, UpDown


@dataclass(frozen=True)
class Greedy:
    """Trains each layer on the one below."""

    tied: bool
    upper_input: str
    call: Call

    def run(self, rbms: Sequence[ExpRBM], source: Source) -> None:
        rbms[0]._fit(source, None, self.call)
        for i, (below, rbm) in enumerate(pairwise(rbms), start=1):
            source = self._above(source.expand(below._schema()), below, rbm)
            is_tied = self.tied and not rbm.__sklearn_is_fitted__()
            try:
                rbm._fit(
                    source, None, self.call, _tied_start(below) if is_tied else None
                )
            except ValueError as error:
                raise ValueError(
                    f"In layers[{i}], whose columns are the hidden units of the "
                    f"layer below: {error}"
                ) from error

    def _above(self, source: Source, below: ExpRBM, above: ExpRBM) -> Source:
        layer, seed = below._inference(), None
        if self.upper_input == "samples" and layer.model.hidden.mask(*BINARY).all():
            above.sample_fractions = True  # the statistics are then those of the means
        elif self.upper_input == "samples":
            seed = derive_seed(below._seed, Purpose.LAYERS, below.n_iter_)
        return source.above(layer, seed)


def check_ties(visible: Layer, rbms: Sequence[ExpRBM]) -> None:
    """Refuse layers that cannot each start as the one below, transposed."""
    layers = [visible, *(rbm._asked_hidden_layer() for rbm in rbms)]
    for i, rbm in enumerate(rbms[1:], start=1):
        mirrored, hidden = layers[i - 1], layers[i + 1]
        asked = place_visible_units(rbm.visible_units, range(layers[i].size))
        if mirrored.groups:
            reason = f"{mirrored.groups[0][0].name!r} units cannot be hidden ones"
        elif hidden.size != mirrored.size:
            reason = f"it needs {mirrored.size} hidden units, but has {hidden.size}"
        elif hidden != mirrored:
            reason = (
                f"it needs hidden_units={_spell(mirrored)}, but has {_spell(hidden)}"
            )
        elif layers[i].with_units(asked) != layers[i]:
            reason = (
                f"its visible units must be the hidden ones below, {_spell(layers[i])}"
            )
        else:
            continue
        raise ValueError(
            f"tied_init=True starts layers[{i}] as the layer below, transposed, "
            f"so {reason}."
        )


def _spell(layer: Layer) -> str:
    runs = save_layer(layer)
    return repr(runs[0][0] if len(runs) == 1 else runs)


def _tied_start(below: ExpRBM) -> Start:
    inference = below._inference()
    model = transpose(inference.model)[0]
    parameters = (
        model.weights.T,
        model.hidden_bias,
        model.visible_bias,
        model.noise_variance,
    )
    means = inference.encoder.mean / np.sqrt(inference.model.noise_variance)
    return Start(Attributes(*parameters), means)


def fine_tune(
    stack: Sequence[Inference],
    rbms: Sequence[ExpRBM],
    rows: Rows,
    pace: float,
    n_epochs: int | None,
    verbose: int,
) -> tuple[list[ExpRBM], list[ExpRBM], ExpRBM]:
    """Run up-down, for one pass at a constant rate if ``n_epochs`` is None.

    Give the recognition layers, the generative ones and the top RBM, all as copies.
    """
    stages = [
        Stage(fitted, rbm._settings(), rbm._rates["hidden"], pace * _rate_of(rbm))
        for fitted, rbm in zip(stack, rbms, strict=True)
    ]
    top, memory = copy(rbms[-1]), Memory(**rbms[-1]._memory)
    seed = derive_seed(memory.seed, Purpose.LAYERS, memory.n_draws)
    up_down = UpDown(stages, memory, rows, seed)
    up_down.run(n_epochs or 1, n_epochs is not None, verbose)
    recognition, generative, (model, memory, rates) = up_down.results()
    top._set_parameters(model, top._encoder(), top._dtype)
    top._memory, top._rates = vars(memory), vars(rates)
    return _copies(rbms, recognition), _copies(rbms, generative), top


def _rate_of(rbm: ExpRBM) -> float:
    return rbm.learning_rate_ if rbm.learning_rate == "auto" else rbm.learning_rate


def _copies(rbms: Sequence[ExpRBM], models: Sequence[Model]) -> list[ExpRBM]:
    copies = [copy(rbm) for rbm in rbms[:-1]]
    for rbm, model in zip(copies, models, strict=True):
        rbm._set_parameters(model, rbm._encoder(), rbm._dtype)
    return copies
