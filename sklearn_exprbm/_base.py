"""What the estimators have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from . import _validation as valid
from ._inference import Inference
from ._randomness import Purpose, derive_seed, to_seed
from ._sampling import Plan
from ._typing import Array, MatrixLike, RandomState

FORMAT = 1
"""The version of what a pickle holds. A change needs a migration in `__setstate__`."""
_PLAN_RULES = {
    "n_samples": valid.COUNT,
    "method": valid.one_of("auto", "rates_fpcd", "gibbs", "exact", "tempering"),
    "n_chains": valid.COUNT,
    "burn_in": valid.WHOLE,
    "thinning": valid.COUNT,
    "fast_rate": valid.AUTO | valid.NOT_NEGATIVE,
    "n_temperatures": valid.TEMPERATURES,
}


class GenerativeTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """A transformer that reconstructs its input and draws samples."""

    _seed: int
    _n_draws: int

    def score_samples(self, X: MatrixLike) -> Array:
        """Compute minus the reconstruction error of each row.

        The error is the Bregman divergence between a row and the visible means that
        its hidden means decode to. It is the same on every call.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,), dtype float64
            Zero for a perfect reconstruction, and lower for a worse one.
        """
        return -self._reconstruction_error(X, per_cell=False)

    def score(self, X: MatrixLike, y: Any = None, sample_weight: Any = None) -> float:
        """Compute minus the mean reconstruction error, so that higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the mean.

        Returns
        -------
        score : float
            The mean of :meth:`score_samples`.
        """
        return weighted_mean(self.score_samples(X), sample_weight)

    def sample(
        self,
        n_samples: int = 1,
        *,
        method: str = "auto",
        n_chains: int = 100,
        burn_in: int = 1000,
        thinning: int = 10,
        fast_rate: Literal["auto"] | float = "auto",
        n_temperatures: int = 10,
        random_state: RandomState = None,
    ) -> Array:
        """Draw new rows, from chains that start at independent columns.

        A ``DBN`` samples its top RBM so, and then each layer given the one above. The
        fitted parameters never change.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows.
        method : {"auto", "rates_fpcd", "gibbs", "exact", "tempering"}, default="auto"
            Only the last two always draw from the model's own distribution, and they
            need a model that has a likelihood.

            - "rates_fpcd", which "auto" means, takes block Gibbs steps on a copy of
              the model, and keeps pulling the copy towards the statistics of the
              training data. Its rows are the most like the data, but are not draws
              from the model.
            - "gibbs" takes plain block Gibbs steps. They draw from the model if both
              layers are sampled exactly, as binary ones are, and else from near it.
              They can stay long in one mode.
            - "exact" draws one binary unit at a time, with the other layer summed out.
              It too can stay long in one mode.
            - "tempering" runs each chain at several temperatures, which swap states,
              and so crosses between modes.
        n_chains : int, default=100
            Chains, which give rows in turn. Under "rates_fpcd" they share one copy.
        burn_in : int, default=1000
            Steps that each chain discards at first.
        thinning : int, default=10
            Steps that a chain takes for each row.
        fast_rate : "auto" or float, default="auto"
            The size of the pull of "rates_fpcd", which follows each row, or every
            ten steps if that is sooner. "auto" fits it to the model, and starts again
            with a lower one if the rows stray from the data's means and deviations.
        n_temperatures : int, default=10
            The temperatures of "tempering". A larger model needs more.
        random_state : int, RandomState, Generator or None, default=None
            Fixes this call. With None each call differs, in a sequence that the
            estimator's seed fixes.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, in the units of the training data.
        """
        check_is_fitted(self)
        options = (method, n_chains, burn_in, thinning, fast_rate, n_temperatures)
        plan = Plan(*map(valid.plain, (n_samples, *options)))
        valid.check_parameters(plan, _PLAN_RULES)
        with self._unchanged_on_error():
            return self._sample(plan, self._seed_for_call(random_state))

    def _sample(self, plan: Plan, seed: int) -> Array:
        raise NotImplementedError

    def _stack(self) -> list[Inference]:
        """Give the fitted layers, the lowest first."""
        raise NotImplementedError

    def _reconstruction_error(
        self, X: MatrixLike, per_cell: bool, rng: np.random.Generator | None = None
    ) -> Array:
        lowest, *above = (replace(layer, rng=rng) for layer in self._stack())
        return lowest.errors(valid.check_rows(self, X, reset=False), per_cell, above)

    def _seed_for_measure(self, random_state: RandomState) -> int:
        """Give the call's own seed, or else one that is the same for every call."""
        check_is_fitted(self)
        if random_state is not None:
            return to_seed(random_state)
        return derive_seed(self._seed, Purpose.MEASURES)

    def _seed_for_call(self, random_state: RandomState) -> int:
        """Give the call's own seed, or else the next in the estimator's sequence."""
        if random_state is not None:
            return to_seed(random_state)
        self._n_draws += 1
        return derive_seed(self._seed, Purpose.DRAWS, self._n_draws)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """Put the attributes back if a call fails. None is ever changed in place."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop("_format")
        if saved > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved}, and this "
                f"version of sklearn-exprbm reads formats up to {FORMAT}. Upgrade it."
            )
        super().__setstate__(state)


def weighted_mean(scores: Array, sample_weight: Any) -> float:
    weights = valid.check_weights(sample_weight, len(scores))
    valid.check_some_weight(weights)
    return float(np.average(scores[weights > 0], weights=weights[weights > 0]))
