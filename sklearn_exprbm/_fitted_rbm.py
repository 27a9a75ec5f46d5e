"""An RBM's fitted state, which is plain data, and the objects that work on it."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from . import _validation as valid
from ._attributes import (
    Attributes,
    SavedLayer,
    load_layer,
    to_attributes,
    to_model,
)
from ._base import GenerativeTransformer
from ._encoding import (
    ColumnStatistics,
    Encoder,
    FrameForm,
    Rows,
    Schema,
    Table,
    Writer,
    find_misfit,
)
from ._engine import Hardware
from ._inference import Inference, float_dtype
from ._likelihood import Likelihood
from ._model import Model
from ._rates import Rates
from ._sampling import Plan, Sampler
from ._typing import Array


class FittedRBM(GenerativeTransformer):
    n_threads: int | None
    device: str
    verbose: int
    components_: Array
    _columns: dict[str, Any]
    _frame_form: dict[str, Any] | None
    _layers: tuple[SavedLayer, SavedLayer]
    _statistics: dict[str, Any]
    _memory: dict[str, Any]
    _rates: dict[str, Array]

    def _set_parameters(self, model: Model, encoder: Encoder, dtype: DTypeLike) -> None:
        self._set_attributes(to_attributes(model, encoder, dtype))

    def _set_attributes(self, attributes: Attributes) -> None:
        (
            self.components_,
            self.intercept_hidden_,
            self.intercept_visible_,
            self.visible_noise_,
        ) = attributes

    def _hardware(self) -> Hardware:
        valid.check("n_threads", self.n_threads, valid.NONE | valid.THREADS)
        valid.check("device", self.device, valid.DEVICE)
        return Hardware(valid.plain(self.n_threads), self.device)

    def _encoder(self) -> Encoder:
        visible = load_layer(self._layers[0])
        return Encoder(visible, ColumnStatistics(**self._statistics))

    def _inference(self) -> Inference:
        check_is_fitted(self)
        encoder = self._encoder()
        attributes = Attributes(
            self.components_,
            self.intercept_hidden_,
            self.intercept_visible_,
            self.visible_noise_,
        )
        hidden = load_layer(self._layers[1])
        return Inference(
            to_model(attributes, encoder, hidden), encoder, self._hardware()
        )

    def _column_names(self) -> Sequence[object]:
        schema = self._schema()
        return schema.expand_names(schema.names)

    def _warn_of_misfits(self, rows: Rows) -> None:
        layer, statistics = self._encoder().layer, ColumnStatistics.of(rows)
        if found := find_misfit(layer, statistics, self._column_names()):
            warnings.warn(
                f"{found[1]} The model was fitted on other rows, so these values "
                "are clipped.",
                stacklevel=5,
            )

    def _schema(self) -> Schema:
        return Schema(**self._columns)

    def _writer(self) -> Writer:
        form = FrameForm(**self._frame_form) if self._frame_form else None
        return Writer(self._schema(), form, self._encoder())

    def _lowest(self) -> Self:
        check_is_fitted(self)
        return self

    def _impute(self, table: Table) -> Any:
        writer = self._writer()
        X = writer.schema.expand(table)
        rows, means = self._sampler(self._seed_for_measure(None)).impute(
            X, float_dtype(X)
        )
        return writer.fill(table, rows, writer.with_total(means))

    def _sampler(self, seed: int) -> Sampler:
        rates = Rates(**self._rates)
        return Sampler(self._inference(), rates, seed, self.verbose)

    def _likelihood(self) -> Likelihood:
        inference = self._inference()
        inference.hardware.require_cpu("A likelihood")
        rates = Rates(**self._rates)
        return Likelihood(inference, rates, self._column_names(), self.verbose)

    def _draw(self, plan: Plan, seed: int) -> Array:
        return self._sampler(seed).from_scratch(plan)

    def _stack(self) -> list[Inference]:
        return [self._inference()]

    @property
    def _dtype(self) -> DTypeLike:
        return self.components_.dtype

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")
