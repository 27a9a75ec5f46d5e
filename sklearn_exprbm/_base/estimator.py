"""What every estimator has in common: how a fit runs, and how it is saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from .._training.loop import Training
from .._training.sources import Source
from .._utils.progress import Callbacks, Task, run_as_task, without_running_fit
from .._utils.typing import MatrixLike
from .saving import from_saved, to_saved

Attributes = dict[str, Any]


class Estimator(Callbacks, BaseEstimator):
    """An estimator that takes sparse and missing values, and has a saved format."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def __copy__(self) -> Self:
        """Share the fitted state, which never changes, rather than save and load it."""
        return assign(object.__new__(type(self)), without_running_fit(vars(self)))

    def __getstate__(self) -> Attributes:
        return to_saved(super().__getstate__())

    def __setstate__(self, state: Attributes) -> None:
        super().__setstate__(from_saved(state, type(self).__name__))


class Fit(ABC):
    """One call of ``fit`` or ``partial_fit``, which computes first and assigns last.

    The constructor checks the data and prepares. `train` works on the fit's own copies,
    and `attributes` reads them. Only `run` touches the estimator, so an error leaves it
    as it was, even for another thread.
    """

    estimator: Any
    n_subtasks: int  # that `train` reports to the callbacks, at most
    data: tuple[Any, Any, Any]  # X, y and sample_weight, as `run` was given them
    _has_ended = False

    @abstractmethod
    def train(self, task: Task) -> None: ...

    @abstractmethod
    def attributes(self) -> Attributes:
        """Give the fitted attributes as of now, without disturbing `train`."""

    def run(
        self, X: MatrixLike = None, y: Any = None, sample_weight: Any = None
    ) -> None:
        """Train, and assign the work that is done. The data is for the callbacks."""

        def train_and_assign(task: Task) -> None:
            try:
                self.train(task)
                self._end()
            except KeyboardInterrupt:
                with suppress(ValueError):  # a diverged model must not hide Ctrl-C
                    self._end()
                raise

        self.data = (X, y, sample_weight)
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        hooks = {
            "X": None if isinstance(X, Source) else X,
            "y": y,
            "metadata": metadata,
        }
        hooks["reconstruction_attributes"] = self._attributes_for_callbacks
        run_as_task(train_and_assign, self.n_subtasks, self.estimator, **hooks)

    def fitted(self) -> Any:
        """Give the estimator once `run` has ended, and till then a copy as of now."""
        if self._has_ended:
            return self.estimator
        return assign(copy(self.estimator), self.attributes())

    def _attributes_for_callbacks(self) -> Attributes | None:
        """scikit-learn sets these on a copy, and cannot remove a former fit's names."""
        attributes = self.attributes()
        has_names = hasattr(self.estimator, "feature_names_in_")
        if has_names and "n_features_in_" in attributes:
            return {"feature_names_in_": None} | attributes
        return attributes or None

    def _end(self) -> None:
        assign(self.estimator, self.attributes())
        self._has_ended = True


class InnerFit(Fit):
    """Runs the ``fit`` of the RBM that an estimator keeps as ``rbm_``.

    The estimator's ``own`` attributes come with it. None stands for the RBM's columns.
    """

    n_subtasks = 1

    def __init__(
        self,
        estimator: Any,
        rbm: Any,
        fit: Callable[[], object],
        own: Attributes | None = None,
    ) -> None:
        self.estimator, self._rbm, self._fit, self._own = estimator, rbm, fit, own

    def train(self, task: Task) -> None:
        task.delegate("rbm", self._rbm, self._fit)

    def attributes(self) -> Attributes:
        if not self._rbm.__sklearn_is_fitted__():
            return {}
        own = column_attributes(self._rbm) if self._own is None else self._own
        return own | {"rbm_": self._rbm}


def assign(estimator: Any, attributes: Attributes) -> Any:
    """Set fitted attributes in one step."""
    vars(estimator).update(attributes)
    if "n_features_in_" in attributes and "feature_names_in_" not in attributes:
        vars(estimator).pop("feature_names_in_", None)
    return estimator


def column_attributes(fitted: BaseEstimator) -> Attributes:
    names = ("n_features_in_", "feature_names_in_")
    return {name: getattr(fitted, name) for name in names if hasattr(fitted, name)}


def curve_attributes(training: Training | None, earlier: Any = None) -> Attributes:
    """Give the curves, after those of an ``earlier`` fit.

    The validation curve is empty, or has NaN for the epochs without validation rows.
    """
    parts = [(earlier.loss_curve_, earlier.validation_curve_)] if earlier else []
    parts += [(training.losses, training.validation_losses)] if training else []
    losses = [loss for own, _ in parts for loss in own]
    padded = [loss for own, some in parts for loss in some or [np.nan] * len(own)]
    is_empty = not any(some for _, some in parts)
    return {"loss_curve_": losses, "validation_curve_": [] if is_empty else padded}


def set_nested_params(
    estimator: Estimator, params: Mapping[str, Any], name: str, default: type[Estimator]
) -> Any:
    """Set parameters on a copy. Nested names reach a clone, or a default for None."""
    if any(key.startswith(f"{name}__") for key in params):
        template = params.get(name, getattr(estimator, name))
        params = {**params, name: default() if template is None else clone(template)}
    return BaseEstimator.set_params(copy(estimator), **params)
