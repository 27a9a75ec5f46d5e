"""What the estimators have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags

from ._randomness import Purpose, derive_seed, to_seed
from ._typing import Array, MatrixLike, RandomState
from ._validation import check_some_weight, check_weights

FORMAT = 1
"""The version of what a pickle holds. A change needs a migration in `__setstate__`."""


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
        scores = self.score_samples(X)
        weights = check_weights(sample_weight, len(scores))
        check_some_weight(weights)
        return float(np.average(scores[weights > 0], weights=weights[weights > 0]))

    def _reconstruction_error(self, X: MatrixLike, per_cell: bool) -> Array:
        raise NotImplementedError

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
