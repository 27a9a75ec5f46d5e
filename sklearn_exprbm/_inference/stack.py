"""A fitted ``ExpRBM`` or ``DBN``, as the stack of layers that every method works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._encoding.matrix import (
    AnyMatrix,
    as_dense,
    block_slices,
    float_dtype,
    read_rows,
)
from .._encoding.schema import read_coded
from .._encoding.table import Table
from .._utils import rules
from .._utils.randomness import Purpose, derive_seed, generator, to_seed
from .._utils.typing import Array, Matrix, RandomState
from .fitted import FittedRBM, Parameters
from .passes import Inference, pass_down
from .sampling.chains import SampleParams
from .sampling.sampler import EXACT_METHODS

_SAMPLED_CELLS = 2**22  # Each block has its own burn-in, so blocks must not be small.


class UntiedWeights(NamedTuple):
    """What fine-tuning has learned."""

    recognition: list[Parameters]
    generative: list[Parameters]
    top: dict[str, Any]  # These attributes of the top RBM have changed.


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

    @cached_property
    def layers(self) -> list[Inference]:
        """The layers, the lowest first, with untied weights if they are fine-tuned."""
        untied = [
            replace(up.inference, generative=down.inference.model)
            for up, down in zip(self.recognition, self.generative, strict=True)
        ]
        return untied + [rbm.inference for rbm in self.rbms[len(untied) :]]

    def unrolled(self) -> "Stack":
        """Give every layer a copy for each direction, as an autoencoder uses them."""

        def untied(layers: Sequence[FittedRBM]) -> list[FittedRBM]:
            lowest, *upper = layers or self.rbms
            # The code must hold a row's own level, so no offset takes that out.
            lowest = lowest.with_encoder(lowest.state.encoder.with_row_correlation(0))
            # Back-propagation takes the features beyond their range in pre-training.
            upper = [rbm.with_encoder(rbm.state.encoder.unclipped()) for rbm in upper]
            return [replace(lowest, pretrained=self.lowest), *upper]

        recognition = untied(self.recognition)
        return replace(
            self, recognition=recognition, generative=untied(self.generative)
        )

    @property
    def belief_net(self) -> "Stack":
        """The layers that define a distribution, which an autoencoder's do not."""
        return Stack(self.rbms) if self.is_autoencoder else self

    @property
    def n_outputs(self) -> int:
        return sum(self.rbms[i].state.n_components for i in self.outputs)

    def read(self, table: Table) -> AnyMatrix:
        """Give rows in the columns of the lowest RBM."""
        return self.lowest.state.schema.read(table)

    def transform(self, table: Table) -> Array:
        lowest = (self.recognition or self.rbms)[0]
        return self.outputs_from(lowest.transform(self.read(table)))

    def outputs_from(self, rows: Array) -> Array:
        """Give the features of ``transform`` from those of the lowest layer."""
        features = [rows] if 0 in self.outputs else []
        upward = [*self.recognition, *self.rbms[len(self.recognition) :]]
        for i, layer in enumerate(upward[1 : self.outputs[-1] + 1], start=1):
            rows = layer.transform(rows)
            if i in self.outputs:
                features.append(rows)
        return features[0] if len(features) == 1 else np.hstack(features)

    def inverse_transform(
        self, H: Matrix, total: int | None = None, like: Any = None
    ) -> Any:
        layers = self.layers[: self.outputs[-1] + 1]
        top = H[:, -layers[-1].upward.hidden.size :]
        writer, values = self.lowest.writer, pass_down(layers, top)
        return writer.write(writer.means(values, total), values.dtype, like, True)

    def errors(
        self, table: Table, per_cell: bool, rng: np.random.Generator | None = None
    ) -> Array:
        """Give the reconstruction errors, through hidden samples if there is an rng."""
        lowest, *above = (replace(layer, rng=rng) for layer in self.layers)
        errors = lowest.errors(self.read(table), per_cell, above)
        return self.lowest.state.schema.collapse(errors) if per_cell else errors

    def sample(self, params: SampleParams, given: Table | None, seed: int) -> Any:
        """Draw rows, and write them in the form of the training data."""
        lowest, writer, X = self.lowest, self.lowest.writer, None
        if given is not None:
            X = writer.schema.read_given(given)
            params = params.for_rows(given.shape[0])
        # The model's columns may far outnumber the table's, so rows come in blocks.
        n_rows, n_columns = params.n_samples, len(writer.schema.names)
        cells, parts = max(n_rows * n_columns // 4, _SAMPLED_CELLS), []
        for rows in block_slices(n_rows, writer.schema.width, cells):
            some = replace(params, n_samples=len(range(n_rows)[rows]))
            own = derive_seed(seed, Purpose.DRAWS, rows.start) if rows.start else seed
            parts.append(self._sample_block(some, X, rows, own))
        numbers = np.vstack(parts)
        parts.clear()
        if given is None or X is None:
            return writer.write(numbers, lowest.dtype, as_means=params.return_means)
        if not writer.schema.library:
            given = Table(as_dense(given.numbers[:]))
        return writer.fill(given, X, np.arange(n_rows), numbers, lowest.dtype)

    def _sample_block(
        self, params: SampleParams, X: AnyMatrix | None, rows: slice, seed: int
    ) -> Array:
        """Give one number for each cell of new rows, given some rows of ``X``."""
        lowest, writer = self.lowest, self.lowest.writer
        sampler = lowest.sampler(seed)
        if X is None:
            v = self._draw(params, seed, params.method == "auto", params.return_means)
        else:
            v = sampler.from_scratch(params, given := read_rows(X, rows))
            v = sampler.next_means(v, given) if params.return_means else v
        if params.return_means:
            return writer.means(sampler.decode(v, lowest.dtype), params.total)
        totals = writer.schema.totals(len(v), params.total)
        return writer.samples(
            sampler.decode(v, lowest.dtype, totals),
            partial(generator(seed, Purpose.ROUNDING).random, len(v)),
            known=np.nan if X is None else read_coded(X, rows),
            is_exact=params.method in EXACT_METHODS,
            complete=params.complete or X is not None,
        )

    def gibbs(self, table: Table, n_steps: int, seed: int, like: Any) -> Any:
        writer, sampler = self.lowest.writer, self.lowest.sampler(seed)
        v = sampler.from_rows(rows := self.read(table), n_steps)
        values = sampler.decode(v, float_dtype(rows), writer.schema.totals(table))
        uniform = partial(generator(seed, Purpose.ROUNDING).random, len(v))
        numbers = writer.samples(values, uniform, is_exact=False, complete=False)
        return writer.write(numbers, values.dtype, like)

    def _draw(
        self, params: SampleParams, seed: int, is_auto: bool, means: bool
    ) -> Array:
        """Run chains on the top RBM, and sample down to encoded rows of the lowest.

        With ``means``, the last step down gives those in place of a draw.
        """
        downward = [*(self.belief_net.generative or self.rbms[:-1]), self.rbms[-1]]
        if is_auto:
            downward = downward[: self._n_generative]
        if len(self.rbms) > 1:
            seeds = [derive_seed(seed, Purpose.LAYERS, i) for i in range(len(downward))]
            samplers = list(map(FittedRBM.sampler, downward, seeds))
            with rules.explained("In the top RBM, where the chains run"):
                v = samplers[-1].from_scratch(params)
        else:
            samplers = [self.lowest.sampler(seed)]
            v = samplers[0].from_scratch(params)
        for above, below in pairwise(reversed(samplers)):
            h = above.decode(v, np.float32)[:, : below.n_hidden]
            if means and below is samplers[0]:
                return below.means_from_hidden(h)
            v = below.from_hidden(h)
        return samplers[0].next_means(v) if means else v

    @property
    def _n_generative(self) -> int:
        """Count the lowest layers that each have the hidden units of the one below.

        A layer that takes them as Gaussian columns mixes slowly, so its rows are worse.
        So are rows that have come through the short code of an autoencoder.
        """
        if self.is_autoencoder:
            return 1
        for i, (below, above) in enumerate(pairwise(self.rbms), start=1):
            has_other_units = above.state.encoder.layer != below.state.features
            if has_other_units and not self.generative:
                return i
        return len(self.rbms)

    def seed_for_measure(self, random_state: RandomState = None) -> int:
        """Give the call's own seed, or else one that is the same for every call."""
        if random_state is not None:
            return to_seed(random_state)
        return derive_seed(self.seed, Purpose.MEASURES)
