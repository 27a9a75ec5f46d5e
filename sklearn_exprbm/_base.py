"""What an RBM and a stack of them have in common."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from . import _validation as valid
from ._encoding import Schema, Table, Writer
from ._estimator import Estimator
from ._given import as_rows, match_given
from ._inference import Inference, pass_down, pass_up
from ._randomness import Purpose, derive_seed, to_seed
from ._sampling import Plan, Sampler
from ._typing import Array, Matrix, MatrixLike, RandomState

_PLAN_RULES = {
    "n_samples": valid.COUNT,
    "method": valid.one_of("auto", "rates_fpcd", "gibbs", "exact", "tempering"),
    "n_chains": valid.COUNT,
    "burn_in": valid.WHOLE,
    "thinning": valid.COUNT,
    "fast_rate": valid.AUTO | valid.NOT_NEGATIVE,
    "n_temperatures": valid.TEMPERATURES,
    "total": valid.NONE | valid.WHOLE,
}


class Lowest(Protocol):
    """The RBM that meets the columns of ``X``."""

    @property
    def _dtype(self) -> DTypeLike: ...
    def _schema(self) -> Schema: ...
    def _writer(self) -> Writer: ...
    def _sampler(self, seed: int) -> Sampler: ...
    def _impute(self, table: Table) -> Any: ...


class GenerativeTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator
):
    """A transformer that reconstructs its input and draws samples."""

    _seed: int
    _n_draws: int
    # scikit-learn takes any argument that is not called X or y for metadata.
    __metadata_request__inverse_transform: ClassVar = {"H": metadata_routing.UNUSED}

    def transform(self, X: MatrixLike) -> Array:
        """Compute the means of the hidden units; in a ``DBN``, of ``output_layers``.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows. Values far outside the training range are clipped, and missing
            ones inferred by mean field.

        Returns
        -------
        H : ndarray of shape (n_samples, n_components)
            The features: ``float32`` if ``X`` is, and otherwise ``float64``.
        """
        return self._features(self._read(X))

    def inverse_transform(self, H: MatrixLike, *, total: int | None = None) -> Any:
        """Compute the means of the visible units.

        Parameters
        ----------
        H : array-like of shape (n_samples, n_components)
            Values of the hidden units, laid out as ``transform`` gives them.
        total : int or None, default=None
            What multinomial counts add up to. None is the training rows' median.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            The means, in the units of the training data and near its range, and the
            likeliest level of each category. A DataFrame if that was one.
        """
        writer = self._lowest()._writer()
        valid.check("total", total, _PLAN_RULES["total"])
        means = self._decode(valid.check_hidden(H, self._n_features_out))
        return writer.means(writer.with_total(means, total), like=H)

    def impute(self, X: MatrixLike) -> Any:
        """Fill each missing cell with its mean given the rest of its row.

        The mean is that of a short chain, whose random numbers depend on the row
        alone. A ``DBN`` uses its lowest layer.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows, with NaN or a frame's nulls for missing cells.

        Returns
        -------
        X_filled : {ndarray, sparse matrix, DataFrame} of shape (n_samples, n_features)
            A frame if ``X`` and the training data are, and sparse if ``X`` is, with its
            other cells as they were. A category or a boolean gets its likeliest value,
            and an integer dtype the nearest. A category that was not seen in ``fit``
            counts as missing, and is replaced.
        """
        lowest = self._lowest()
        return lowest._impute(valid.check_table(self, X, reset=False))

    def score_samples(self, X: MatrixLike) -> Array:
        """Compute minus the reconstruction error of each row.

        The error is the Bregman divergence between a row and the visible means that
        its hidden means decode to. It is the same on every call. A row with missing
        cells is scored on the rest, scaled up to the full width.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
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
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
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
        given: Any = None,
        n_chains: int = 100,
        burn_in: int = 1000,
        thinning: int = 10,
        fast_rate: Literal["auto"] | float = "auto",
        n_temperatures: int = 10,
        total: int | None = None,
        random_state: RandomState = None,
    ) -> Any:
        """Draw new rows, from chains that start at independent columns.

        A ``DBN`` samples its top RBM so, and then each layer given the one above;
        with ``given`` it samples its lowest RBM alone. The fitted parameters never
        change.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows.
        method : {"auto", "rates_fpcd", "gibbs", "exact", "tempering"}, default="auto"
            Only the last two always draw from the model's own distribution, and they
            need a model that has a likelihood.

            - "auto" is "rates_fpcd". With ``given`` it is "exact" if a layer of such
              a model has no more than 4,096 states.
            - "rates_fpcd" takes block Gibbs steps on a copy of the model, and keeps
              pulling the copy towards the statistics of the training data. Its rows
              are the most like the data, but are not draws from the model.
            - "gibbs" takes plain block Gibbs steps. They draw from the model if both
              layers are sampled exactly, as binary ones are, and else from near it.
              They can stay long in one mode.
            - "exact" draws one binary unit at a time, with the other layer summed out,
              or takes block steps if only the hidden layer is binary. It too can stay
              long in one mode.
            - "tempering" runs each chain at several temperatures, which swap states,
              and so crosses between modes.
        given : array-like, DataFrame, dict or None, default=None
            Values to condition on, with NaN where one is to be drawn. One row, or a
            dict from some columns to their values, holds for every sample. Several
            rows get a sample each, and ``n_samples`` is then 1 or their number.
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
        total : int or None, default=None
            What multinomial counts add up to. None is the training rows' median.
        random_state : int, RandomState, Generator or None, default=None
            Fixes this call. With None each call differs, in a sequence that the
            estimator's seed fixes.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            The rows, in the units of the training data. If that was a DataFrame, one
            with its columns, dtypes and ranges, and whole numbers where it had them.
        """
        lowest = self._lowest()
        options = (n_chains, burn_in, thinning, fast_rate, n_temperatures, total)
        plan = Plan(*map(valid.plain, (n_samples, method, *options)))
        valid.check_parameters(plan, _PLAN_RULES)
        writer, table = lowest._writer(), None
        if given is not None:
            table = valid.check_table(self, as_rows(given, writer), reset=False)
            rows = writer.schema.expand(table, is_strict=True)
            plan, table = match_given(plan, table)
        with self._unchanged_on_error():
            seed = self._seed_for_call(random_state)
            sampler = lowest._sampler(seed)
            if table is None:
                v = self._draw(plan, seed)
            else:
                v = sampler.from_scratch(plan, rows)
            totals = writer.schema.totals(len(v), plan.total)
            return writer.samples(sampler.decode(v, lowest._dtype, totals), seed, table)

    def _draw(self, plan: Plan, seed: int) -> Array:
        """Draw encoded rows."""
        raise NotImplementedError

    def _features(self, rows: Matrix) -> Array:
        return pass_up(self._stack(), rows)

    def _decode(self, H: Matrix) -> Array:
        return pass_down(self._stack(), H)

    def _reconstruct(self, X: MatrixLike) -> Any:
        return self.inverse_transform(self._features(self._read(X)))

    def _lowest(self) -> Lowest:
        """Give the fitted RBM that meets the data."""
        raise NotImplementedError

    def _read(self, X: MatrixLike) -> Matrix:
        """Validate rows, and give them in the columns of the lowest RBM."""
        schema = self._lowest()._schema()
        return schema.expand(valid.check_table(self, X, reset=False))

    def _stack(self) -> list[Inference]:
        """Give the fitted layers, the lowest first."""
        raise NotImplementedError

    def _reconstruction_error(
        self, X: MatrixLike, per_cell: bool, rng: np.random.Generator | None = None
    ) -> Array:
        lowest, *above = (replace(layer, rng=rng) for layer in self._stack())
        errors = lowest.errors(self._read(X), per_cell, above)
        return self._lowest()._schema().collapse(errors) if per_cell else errors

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def weighted_mean(scores: Array, sample_weight: Any) -> float:
    weights = valid.check_weights(sample_weight, len(scores))
    valid.check_some_weight(weights)
    return float(np.average(scores[weights > 0], weights=weights[weights > 0]))
