"""A fitted ``ExpRBM`` or ``DBN``, as the stack of layers that every method works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._encoding.matrix import AnyMatrix
from .._encoding.table import Table
from .._utils.randomness import Purpose, derive_seed, to_seed
from .._utils.typing import Array, Matrix, RandomState
from .fitted import FittedRBM
from .passes import Inference, pass_down


@dataclass(frozen=True)
class Stack:
    """One call's view of a fitted estimator. An ``ExpRBM`` is a stack of one."""

    rbms: Sequence[FittedRBM]
    outputs: Sequence[int] = (0,)  # ``transform`` gives the features of these layers.
    # A fine-tuned layer has separate weights for each direction. Up-down unties the
    # layers below the top, and an autoencoder all of them.
    recognition: Sequence[FittedRBM] = ()
    generative: Sequence[FittedRBM] = ()
    is_autoencoder: bool = False

    @property
    def lowest(self) -> FittedRBM:
        return self.rbms[0]

    @property
    def seed(self) -> int:
        return self.rbms[-1].state.optimizer.seed

    @property
    def n_outputs(self) -> int:
        return sum(self.rbms[i].state.n_components for i in self.outputs)

    @property
    def upward(self) -> list[FittedRBM]:
        """The layers that pass rows up, the lowest first."""
        return [*self.recognition, *self.rbms[len(self.recognition) :]]

    @cached_property
    def layers(self) -> list[Inference]:
        """The layers, the lowest first, with any untied weights for the way down."""
        layers = [rbm.inference for rbm in self.upward]
        for i, down in enumerate(self.generative):
            layers[i] = replace(layers[i], generative=down.inference.model)
        return layers

    @property
    def belief_net(self) -> "Stack":
        """The layers that define a distribution, which an autoencoder's do not."""
        return Stack(self.rbms) if self.is_autoencoder else self

    def unrolled(self) -> Self:
        """Give every layer a copy for each direction, as an autoencoder uses them."""

        def untied(layers: Sequence[FittedRBM]) -> list[FittedRBM]:
            lowest, *upper = layers or self.rbms
            # The code must also hold a user's mean rating, so no offset takes it out.
            if lowest.state.encoder.row_correlation:
                encoder = replace(lowest.state.encoder, row_correlation=0)
                lowest = lowest.with_encoder(encoder)
            # Back-propagation takes the features beyond their range in pre-training.
            upper = [rbm.with_encoder(rbm.state.encoder.unclipped()) for rbm in upper]
            return [replace(lowest, pretrained=self.lowest), *upper]

        return replace(
            self,
            recognition=untied(self.recognition),
            generative=untied(self.generative),
        )

    def read(self, table: Table) -> AnyMatrix:
        """Return rows in the columns of the lowest RBM."""
        return self.lowest.state.schema.read(table)

    def transform(self, table: Table) -> Array:
        return self.outputs_from(self.upward[0].transform(self.read(table)))

    def outputs_from(self, rows: Array) -> Array:
        """Return the features of ``transform``, given those of the lowest layer."""
        features = []
        for i, layer in enumerate(self.upward[: self.outputs[-1] + 1]):
            if i:
                rows = layer.transform(rows)
            if i in self.outputs:
                features.append(rows)
        return features[0] if len(features) == 1 else np.hstack(features)

    def inverse_transform(
        self, H: Matrix, total: int | None = None, like: Any = None
    ) -> Any:
        """Decode the features of the highest output layer, which are the last in H."""
        layers = self.layers[: self.outputs[-1] + 1]
        values = pass_down(layers, H[:, -layers[-1].upward.hidden.size :])
        writer = self.lowest.state.writer
        means = writer.means(values, total)
        return writer.write(means, values.dtype, like, as_means=True)

    def errors(
        self, table: Table, per_cell: bool, rng: np.random.Generator | None = None
    ) -> Array:
        """Return the reconstruction errors, through samples if there is an ``rng``."""
        lowest, *above = (replace(layer, rng=rng) for layer in self.layers)
        errors = lowest.errors(self.read(table), per_cell, above)
        return self.lowest.state.schema.collapse(errors) if per_cell else errors

    def seed_for_measure(self, random_state: RandomState = None) -> int:
        """Return the call's own seed, or else one that is the same for every call."""
        if random_state is not None:
            return to_seed(random_state)
        return derive_seed(self.seed, Purpose.MEASURES)
