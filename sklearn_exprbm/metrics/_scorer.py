"""Scorers for a search."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRequest

from .._base.validation import check_weights, weighted_mean
from .._dbn import MODEL
from .._encoding.matrix import block_slices, read_dense
from .._imputer import RBMImputer
from .._patches import PATCHES, PatchRBM, scored_windows
from .._utils import rules
from .._utils.typing import Array, MatrixLike
from .._utils.warnings import warn
from ._errors import imputation_error, reconstruction_error
from ._likelihood import log_likelihood, pseudo_log_likelihood, variational_bound

_SCORES: dict[str, Callable[[Any, MatrixLike], Array]] = {
    "reconstruction_error": lambda model, X: -reconstruction_error(model, X),
    "sampled_reconstruction_error": lambda model, X: (
        -reconstruction_error(model, X, sampled=True)
    ),
    "imputation_error": lambda model, X: -imputation_error(model, X),
    "pseudo_log_likelihood": pseudo_log_likelihood,
    "log_likelihood": log_likelihood,
    "variational_bound": lambda model, X: variational_bound(model, X).per_row,
}
_LIKELIHOODS = ("pseudo_log_likelihood", "log_likelihood", "variational_bound")
_STEP = rules.Rule("a step's name or position", lambda s: isinstance(s, str | int))


def scorer(
    metric: str = "reconstruction_error", *, step: str | int | None = None
) -> "_Scorer":
    """Make a ``scoring`` argument that scores an RBM anywhere in a pipeline.

    The steps before the model are applied, and those after it are ignored. A
    ``PatchRBM`` is scored on the windows of its ``score``.

    Parameters
    ----------
    metric : str, default="reconstruction_error"
        What to average over the rows: "reconstruction_error",
        "sampled_reconstruction_error", "imputation_error", "pseudo_log_likelihood",
        "log_likelihood" or "variational_bound". An error is negated, so that higher is
        better. The last three leave out, with a warning, rows that have missing cells
        or unseen categories.
    step : str, int or None, default=None
        The model's name or position in the pipeline. None finds the only one. Nested
        pipelines are laid out flat, with names like ``"outer__inner"``.

    Returns
    -------
    scorer : callable
        Takes ``(estimator, X, y=None, sample_weight=None)`` and gives a float. Like
        scikit-learn's scorers, it has ``set_score_request`` for metadata routing.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_exprbm import ExpRBM, metrics
    >>> pipeline = make_pipeline(ExpRBM(8, random_state=0), GaussianNB())
    >>> grid = {"exprbm__hidden_units": ["bernoulli", "softplus"]}
    >>> search = GridSearchCV(pipeline, grid, scoring=metrics.scorer(), cv=2)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'exprbm__hidden_units': 'softplus'}
    """
    rules.check("metric", metric, rules.one_of(*_SCORES))
    rules.check("step", step, rules.NONE | _STEP)
    return _Scorer(metric, step)


@dataclass(repr=False)
class _Scorer:
    """What `scorer` returns. Unlike a closure it pickles, as searches need."""

    metric: str
    step: str | int | None
    weight_request: bool | str | None = None

    def __call__(
        self,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: Any = None,
        sample_weight: Any = None,
    ) -> float:
        estimator = _unfrozen(estimator)
        if isinstance(estimator, Pipeline):
            # The RBM is scored on the rows that the steps before it give.
            steps = _flatten(estimator)
            position = self._find(steps)
            for _, transformer in steps[:position]:
                if transformer not in (None, "passthrough"):
                    X = transformer.transform(X)
            estimator = steps[position][1]
        if isinstance(estimator, PatchRBM):
            if sample_weight is not None:
                raise ValueError("A PatchRBM is scored without sample_weight.")
            # Its RBM models windows, and not whole images.
            X = scored_windows(estimator, X)[:]
        if isinstance(estimator, PatchRBM | RBMImputer):
            estimator = estimator.rbm_
        rules.check("The estimator to score", estimator, MODEL)
        if self.metric in _LIKELIHOODS:
            X, sample_weight = _whole_rows(estimator, X, sample_weight)
        return weighted_mean(_SCORES[self.metric](estimator, X), sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under what name, routing is to pass ``sample_weight``."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs metadata routing. Turn it on with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        # scikit-learn checks the request on a copy, so a bad one changes nothing.
        replace(self, weight_request=sample_weight).get_metadata_routing()
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a search, which asks this of each of several scorers."""
        return True

    def _find(self, steps: list[tuple[str, Any]]) -> int:
        """Return the position of the step to score."""
        names = [name for name, _ in steps]
        models = [name for name, step in steps if (MODEL | PATCHES).accepts(step)]
        imputers = [name for name, step in steps if isinstance(step, RBMImputer)]
        # An imputer is scored only if it is asked for, or is the only model.
        if self.step is not None or not models:
            models += imputers
        if self.step is None and len(models) == 1:
            return names.index(models[0])
        for position, name in enumerate(names):
            if name in models and self.step in (name, position, position - len(names)):
                return position
        raise ValueError(
            f"step={self.step!r} does not single out an ExpRBM or a DBN. The "
            f"pipeline's steps are {names}, and its models {models}."
        )

    def __repr__(self) -> str:
        return f"scorer({self.metric!r}, step={self.step!r})"


def _whole_rows(model: Any, X: MatrixLike, sample_weight: Any) -> tuple[Any, Any]:
    """Leave out the rows without a likelihood, which would spoil a whole search."""
    rows = model._visible_rows(X)
    blocks = (read_dense(rows, some) for some in block_slices(*rows.shape))
    is_whole = np.concatenate([~np.isnan(block).any(axis=1) for block in blocks])
    # If no row is whole, the metric itself raises an error that says why.
    if is_whole.all() or not is_whole.any():
        return X, sample_weight
    warn(
        f"{(~is_whole).sum():,} of {len(is_whole):,} rows have missing cells or unseen "
        "categories, and so no likelihood. They are left out of the score."
    )
    weights = check_weights(sample_weight, len(is_whole))[is_whole]
    (table,) = indexable(np.asarray(X) if isinstance(X, list) else X)
    return getattr(table, "iloc", table)[np.flatnonzero(is_whole)], weights


def _unfrozen(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def _flatten(pipeline: Pipeline, prefix: str = "") -> list[tuple[str, Any]]:
    """List the steps of a pipeline and of those inside it, with their full names."""
    steps = []
    for name, wrapped in pipeline.steps:
        step = _unfrozen(wrapped)
        if isinstance(step, Pipeline):
            steps += _flatten(step, f"{prefix}{name}__")
        else:
            steps.append((prefix + name, step))
    return steps
