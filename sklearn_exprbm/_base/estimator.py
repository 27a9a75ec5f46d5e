"""What every estimator has in common: its tags, its copies and its saved form."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, TransformerTags

from .._persistence.saving import from_saved, to_saved
from .._training.loop import History
from .._utils import rules
from .._utils.callbacks import (
    Attributes,
    CallbackSupportMixin,
    Publisher,
    assign,
    without_running_fit,
)

_Class = TypeVar("_Class", bound=type)


@dataclass_transform()
def parameters(cls: _Class) -> _Class:
    """Write the constructor, which stores each annotated parameter unchanged."""
    dataclass(cls, repr=False, eq=False, match_args=False)
    return cls


class Estimator(CallbackSupportMixin, BaseEstimator):
    """An estimator that takes sparse and missing values, and has a saved format."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags = TransformerTags(["float64", "float32"])
        return tags

    def __copy__(self) -> Self:
        """Share the fitted state, which never changes, rather than save and load it."""
        return assign(object.__new__(type(self)), without_running_fit(vars(self)))

    def __getstate__(self) -> Attributes:
        return to_saved(super().__getstate__())

    def __setstate__(self, state: Attributes) -> None:
        super().__setstate__(from_saved(state, type(self).__name__))


class MetaEstimator(Estimator):
    """An estimator with an inner one, for which None stands for the default."""

    # This is the name of its parameter, and what makes the default.
    _inner: ClassVar[tuple[str, Callable[[], Estimator]]]

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Nested ones reach the inner estimator even if it is None.

        Parameters
        ----------
        **params : dict
            The new values, under names such as ``rbm__n_iter`` for nested ones.

        Returns
        -------
        self : object
            The estimator.
        """
        name, default = self._inner
        if any(key.startswith(f"{name}__") for key in params):
            template = params.get(name, getattr(self, name))
            params[name] = default() if template is None else clone(template)
        # A refused call must change nothing, so try it on a copy.
        return assign(self, vars(BaseEstimator.set_params(copy(self), **params)))


def fit_inner_rbm(
    estimator: Estimator,
    rbm: Estimator,
    fit: Callable[[], object],
    arguments: Mapping[str, Any],
    own: Attributes | None = None,
) -> None:
    """Run the fit of the RBM that an estimator keeps as ``rbm_``, and publish it.

    The estimator's ``own`` attributes go with it. None stands for the RBM's columns.
    """

    def attributes() -> Attributes | None:
        if not rbm.__sklearn_is_fitted__():
            return None
        published = (column_attributes(rbm) if own is None else own) | {"rbm_": rbm}
        resolved = published.get("resolved_params_", {})
        resolved = resolved | nested("rbm", rbm.resolved_params_)
        return published | {"resolved_params_": resolved}

    publisher = Publisher[Attributes](estimator, arguments, dict)
    with publisher.publishing(attributes, 1) as task:
        task.delegate("rbm", rbm, fit)


def output_library(transformer: Estimator) -> str:
    """Tell what ``set_output`` or the global configuration asks of ``transform``."""
    own = getattr(transformer, "_sklearn_output_config", {})
    return own.get("transform", get_config()["transform_output"])


def column_attributes(fitted: BaseEstimator) -> Attributes:
    names = ("n_features_in_", "feature_names_in_")
    return {name: getattr(fitted, name) for name in names if hasattr(fitted, name)}


def curve_attributes(history: History, previous: Estimator | None = None) -> Attributes:
    """Return the curves, after those of a ``previous`` fit.

    The validation curve is empty, or has NaN for the epochs without validation rows.
    """
    parts = [(previous.loss_curve_, previous.validation_curve_)] if previous else []
    parts.append((history.losses, history.validation_losses))
    losses = [loss for own, _ in parts for loss in own]
    padded = [loss for own, some in parts for loss in some or [np.nan] * len(own)]
    is_empty = not any(some for _, some in parts)
    return {"loss_curve_": losses, "validation_curve_": [] if is_empty else padded}


def resolved_params(estimator: Estimator, values: Mapping[str, Any]) -> Attributes:
    """Pick the values of the parameters that the estimator leaves to "auto"."""
    given = estimator.get_params(deep=False)
    return {name: values[name] for name in given if rules.AUTO.accepts(given[name])}


def nested(prefix: str, params: Mapping[str, Any]) -> Attributes:
    return {f"{prefix}__{name}": value for name, value in params.items()}
