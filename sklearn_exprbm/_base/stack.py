"""A fitted ``ExpRBM`` or ``DBN``, as the stack of layers that every method works on."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._encoding.incomplete import Incomplete
from .._encoding.table import Table, block_slices, float_dtype
from .._engine.cpu.memory import allocate_output
from .._inference.passes import Inference, pass_down
from .._sampling.chains import Plan
from .._utils.randomness import Purpose, derive_seed, to_seed
from .._utils.typing import Array, Matrix, MatrixLike, RandomState
from . import validation as valid
from .state import FittedRBM

_INDEX = valid.Rule("a layer's number", lambda x: isinstance(x, Integral))
_OUTPUTS = valid.one_of("all") | _INDEX | valid.list_of(_INDEX, "a list of them")


class Stack:
    """One call's view of a fitted estimator. An ``ExpRBM`` is a stack of one."""

    def __init__(self, estimator: Any) -> None:
        if not estimator.__sklearn_is_fitted__():
            check_is_fitted(estimator)
        self._estimator = estimator
        self.rbms, self._recognition, self._generative = (
            list(map(FittedRBM.of, getattr(estimator, name, default)))
            for name, default in [
                ("rbms_", [estimator]),
                ("recognition_", []),
                ("generative_", []),
            ]
        )
        self._upward = self._recognition + self.rbms[len(self._recognition) :]
        self.lowest, self.seed = self.rbms[0], self.rbms[-1].state.optimizer.seed

    @cached_property
    def layers(self) -> list[Inference]:
        """The layers, the lowest first, with untied weights if they are fine-tuned."""
        untied = [
            replace(up.inference, generative=down.inference.model)
            for up, down in zip(self._recognition, self._generative, strict=True)
        ]
        return untied + [rbm.inference for rbm in self.rbms[len(untied) :]]

    @cached_property
    def outputs(self) -> list[int]:
        """The layers whose features ``transform`` gives."""
        asked = getattr(self._estimator, "output_layers", -1)
        return choose_outputs(asked, len(self.rbms))

    @property
    def n_outputs(self) -> int:
        return sum(self.rbms[i].state.hidden.size for i in self.outputs)

    def table(self, X: MatrixLike, owner: Any = None) -> Table:
        """Validate rows, in the name of the estimator or of one that wraps it."""
        named, marker = (
            self._estimator if owner is None else owner,
            self.lowest.missing_values,
        )
        return valid.check_table(named, X, reset=False, missing_values=marker)

    def read(self, X: MatrixLike) -> Matrix:
        """Validate rows, and give them in the columns of the lowest RBM."""
        return self.lowest.state.schema.read(self.table(X))

    def transform(self, X: MatrixLike) -> Array:
        return self.outputs_from(self._upward[0].transform(self.read(X)))

    def outputs_from(self, rows: Array) -> Array:
        """Give the features of ``transform`` from those of the lowest layer."""
        features = [rows] if 0 in self.outputs else []
        for i, layer in enumerate(self._upward[1 : self.outputs[-1] + 1], start=1):
            rows = layer.transform(rows)
            if i in self.outputs:
                features.append(rows)
        return features[0] if len(features) == 1 else np.hstack(features)

    def inverse_transform(self, H: MatrixLike, total: int | None = None) -> Any:
        layers = self.layers[: self.outputs[-1] + 1]
        top = valid.check_hidden(H, self.n_outputs)[:, -layers[-1].model.hidden.size :]
        return self.lowest.writer.means(pass_down(layers, top), total, like=H)

    def errors(
        self, X: MatrixLike, per_cell: bool, rng: np.random.Generator | None = None
    ) -> Array:
        """Give the reconstruction errors, through hidden samples if there is an rng."""
        lowest, *above = (replace(layer, rng=rng) for layer in self.layers)
        errors = lowest.errors(self.read(X), per_cell, above)
        return self.lowest.state.schema.collapse(errors) if per_cell else errors

    def impute(self, table: Table) -> Any:
        lowest, numbers = self.lowest, table.numbers
        seed = derive_seed(lowest.state.optimizer.seed, Purpose.MEASURES)
        sampler, schema = lowest.sampler(seed), lowest.state.schema

        def fill(part: Table) -> Any:
            X = schema.read(part, "impute")
            return lowest.writer.fill(part, X, *sampler.impute(X, float_dtype(X)))

        if not isinstance(numbers, Incomplete):
            return fill(table)
        out = allocate_output(table.shape, numbers.dtype)
        for rows in block_slices(*table.shape):
            out[rows] = fill(Table(numbers[rows]))
        return out

    def draw(self, plan: Plan, seed: int, is_auto: bool, means: bool) -> Array:
        """Run chains on the top RBM, and sample down to encoded rows of the lowest.

        With ``means``, the last step down gives those in place of a draw.
        """
        downward = [*(self._generative or self.rbms[:-1]), self.rbms[-1]]
        if is_auto:
            downward = downward[: self._n_generative]
        if hasattr(self._estimator, "rbms_"):
            seeds = [derive_seed(seed, Purpose.LAYERS, i) for i in range(len(downward))]
            samplers = list(map(FittedRBM.sampler, downward, seeds))
            with valid.explained("In the top RBM, where the chains run"):
                v = samplers[-1].from_scratch(plan)
        else:
            samplers = [self.lowest.sampler(seed)]
            v = samplers[0].from_scratch(plan)
        for above, below in pairwise(reversed(samplers)):
            h = above.decode(v, np.float32)
            if means and below is samplers[0]:
                return below.means_from_hidden(h)
            v = below.from_hidden(h)
        return samplers[0].next_means(v) if means else v

    @property
    def _n_generative(self) -> int:
        """Count the lowest layers that each have the hidden units of the one below.

        A layer that takes them as Gaussian columns mixes slowly, so its rows are worse.
        """
        for i, (below, above) in enumerate(pairwise(self.rbms), start=1):
            if above.state.encoder.layer != below.state.hidden and not self._generative:
                return i
        return len(self.rbms)

    def seed_for_measure(self, random_state: RandomState = None) -> int:
        """Give the call's own seed, or else one that is the same for every call."""
        if random_state is not None:
            return to_seed(random_state)
        return derive_seed(self.seed, Purpose.MEASURES)


def choose_outputs(output_layers: Any, n_layers: int) -> list[int]:
    valid.check("output_layers", output_layers, _OUTPUTS)
    if isinstance(output_layers, str):
        return list(range(n_layers))
    chosen = [output_layers] if _INDEX.accepts(output_layers) else output_layers
    if not all(-n_layers <= i < n_layers for i in chosen):
        raise ValueError(
            f"output_layers is {output_layers!r}, but the layers are numbered 0 to "
            f"{n_layers - 1}."
        )
    return sorted({int(i) % n_layers for i in chosen})
