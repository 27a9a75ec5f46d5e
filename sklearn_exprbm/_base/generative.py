"""What an RBM and a stack of them have in common."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import metadata_routing

from .._encoding.matrix import AnyMatrix
from .._encoding.table import Table
from .._inference.imputation import Fills, impute
from .._inference.outliers import outlier_costs
from .._inference.sampling.chains import SampleParams
from .._inference.sampling.tables import sample
from .._inference.stack import Stack
from .._utils import rules
from .._utils.randomness import Purpose, derive_seed, to_seed
from .._utils.typing import Array, MatrixLike, RandomState
from .estimator import Estimator
from .validation import check_hidden, check_table, weighted_mean

_draws_lock = threading.Lock()  # Threads may share an estimator, and so its `_n_draws`.


class GenerativeTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator
):
    """A transformer that reconstructs its input and draws samples."""

    _n_draws: int
    # scikit-learn takes any argument that is not called X or y for metadata.
    __metadata_request__inverse_transform: ClassVar = {"H": metadata_routing.UNUSED}

    def transform(self, X: MatrixLike) -> Array:
        """Compute the features, which are the means of the hidden units.

        A ``DBN`` returns those of its ``output_layers``.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows. Values far outside the training range are clipped, and missing
            ones are inferred from the rest of their row.

        Returns
        -------
        H : ndarray of shape (n_samples, n_components)
            The features: ``float32`` if ``X`` is, and otherwise ``float64``.
        """
        stack, table = self._read(X)
        return stack.transform(table)

    def inverse_transform(self, H: MatrixLike, *, total: int | None = None) -> Any:
        """Compute the means of the visible units.

        Parameters
        ----------
        H : array-like of shape (n_samples, n_components)
            Values of the hidden units, laid out as ``transform`` gives them.
        total : int or None, default=None
            The sum of a row's multinomial counts. None is the training rows' median.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            The mean of each number, in the units of the training data, and the
            likeliest level of each category. It is a DataFrame if ``fit`` saw one.
        """
        rules.check("total", total, rules.NONE | rules.COUNT_OR_ZERO)
        stack = self._stack()
        return stack.inverse_transform(check_hidden(H, stack.n_outputs), total, like=H)

    def impute(self, X: MatrixLike, *, quantile: float | None = None) -> Any:
        """Fill each missing cell with its best estimate, given the rest of its row.

        A number gets the possible value that is nearest to its conditional mean. If
        that mean lies far from every value of the column, the median is used instead.
        In a column with few distinct values, an unlikely value is replaced by the
        likeliest one. The result for a row does not depend on the other rows. A ``DBN``
        uses only its lowest layer.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows, with NaN or a frame's nulls for missing cells.
        quantile : float or None, default=None
            Fill numbers and dates with this quantile of their distribution instead.
            So 0.05 and 0.95 give the ends of a 90% interval.

        Returns
        -------
        X_filled : {ndarray, sparse matrix, DataFrame} of shape (n_samples, n_features)
            A copy of ``X``, with its other cells as they were. A category or a boolean
            gets its likeliest value, and an integer dtype the nearest. A column that
            was empty in ``fit`` stays missing.
        """
        rules.check("quantile", quantile, rules.NONE | rules.FRACTION)
        stack, table = self._read(X)
        return impute(stack.lowest, table, Fills(quantile))

    def score_samples(self, X: MatrixLike, *, per_cell: bool = False) -> Array:
        """Tell how usual each row is. The lower its score, the more unusual it is.

        A row loses points for its squared Mahalanobis distance from the training rows,
        for what the RBM fails to reconstruct, and for each value beyond the training
        range or label that ``fit`` did not see. A missing cell scores like the
        rest of its row. A ``DBN`` uses only its lowest layer.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows to score. The score of one does not depend on the others.
        per_cell : bool, default=False
            Give each cell's part of the score. The lowest part is the most to blame.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_features)
            Finite, and zero or less, in ``float64``. They are not log-likelihoods, so
            compare them with the same model's scores of rows that you know.
        """
        rules.check("per_cell", per_cell, rules.BOOLEAN)
        stack, table = self._read(X)
        rows = stack.lowest.state.schema.read(table, warns=False)
        return -outlier_costs(stack.lowest, rows, per_cell)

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
            Minus the mean of :func:`~sklearn_exprbm.metrics.reconstruction_error`.
        """
        stack, table = self._read(X)
        return weighted_mean(-stack.errors(table, per_cell=False), sample_weight)

    def sample(
        self,
        n_samples: int = 1,
        *,
        method: str = "auto",
        given: Any = None,
        n_chains: Literal["auto"] | int = "auto",
        burn_in: Literal["auto"] | int = "auto",
        thinning: int = 10,
        fast_rate: Literal["auto"] | float = "auto",
        n_temperatures: int = 10,
        total: int | None = None,
        complete: bool = False,
        return_means: bool = False,
        random_state: RandomState = None,
    ) -> Any:
        """Draw new rows by Markov chain Monte Carlo. The fitted model does not change.

        The chains start from independent draws of the columns, or from the linear model
        of a ``TabularRBM``. A ``DBN`` runs them in its top RBM, and then samples each
        layer given the one above. With ``given``, it uses only its lowest RBM.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows.
        method : {"auto", "rates_fpcd", "gibbs", "exact", "tempering"}, default="auto"
            The sampler. Only "exact" and "tempering" always draw from the model's own
            distribution, and they need a model that has a likelihood.

            - "auto" is "rates_fpcd". With ``given``, both draw each row from the
              conditional distribution that :meth:`impute` uses. In a ``DBN``, "auto"
              leaves out the upper layers of an autoencoder, and those that read
              features as Gaussian columns, whose chains mix slowly.
            - "rates_fpcd" takes block Gibbs steps on a copy of the model, and keeps
              moving the copy towards the statistics of the training data. Its rows
              are the most like the data, but are not draws from the model.
            - "gibbs" takes plain block Gibbs steps, which can stay long in one mode.
              They draw from the model if both layers are sampled exactly, as binary
              layers are. Otherwise they are approximate.
            - "exact" draws one binary unit at a time, with the other layer summed out,
              or takes block steps if only the hidden layer is binary. It too can stay
              long in one mode.
            - "tempering" runs each chain at several temperatures, which swap states,
              and so crosses between modes.
        given : array-like, DataFrame, dict or None, default=None
            Values to condition on, with NaN for the values to draw. A single row, or a
            dict that maps some columns to values, applies to every sample. Several rows
            get one sample each, and ``n_samples`` must then be 1 or their number.
        n_chains : "auto" or int, default="auto"
            The most chains to run, which take turns to give a row. "auto" is 100, or
            4,096 for a ``TabularRBM`` that has a linear model. With ``given``, each row
            has a chain of its own.
        burn_in : "auto" or int, default="auto"
            Number of steps that each chain discards at the start. "auto" is 1,000, or
            300 with that linear model. With ``given``, the default method starts each
            row at a free sample that suits it, and "auto" then takes only as many more
            steps as the row needs.
        thinning : int, default=10
            Number of steps that a chain takes for each row.
        fast_rate : "auto" or float, default="auto"
            The learning rate at which "rates_fpcd" moves its copy of the model. "auto"
            adapts it to the model, and starts again with a lower one if the samples
            stray from the data's means and standard deviations.
        n_temperatures : int, default=10
            Number of temperatures for "tempering". A larger model needs more.
        total : int or None, default=None
            The sum of a row's multinomial counts. None is the training rows' median.
        complete : bool, default=False
            Return rows without missing values. By default, a ``TabularRBM`` reproduces
            the pattern of missing values. With ``given``, the rows are always complete.
        return_means : bool, default=False
            Return the visible means of the last step instead of a draw, in the form
            that :meth:`inverse_transform` uses. Means make smooth pictures, but vary
            less than the data and have no missing values.
        random_state : int, RandomState, Generator or None, default=None
            Seeds this call. With None each call differs, but the estimator's own
            ``random_state``, if it has one, makes the sequence of calls reproducible.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            The rows, in the units of the training data. If ``fit`` saw a DataFrame, the
            result has the same columns, dtypes and ranges, and integer columns stay
            integers. In an array, each column is clipped to its training range, unless
            the method is "exact" or "tempering".
        """
        stack = self._stack()
        params = SampleParams(
            n_samples,
            method,
            n_chains,
            burn_in,
            thinning,
            fast_rate,
            n_temperatures,
            total,
            complete,
            return_means,
        ).checked(stack.lowest.state.encoder)
        if given is not None:
            writer = stack.lowest.state.writer
            rows = writer.as_rows(given, params.n_samples, return_means)
            given = check_rows(self, stack, rows)
        with self._seed_for_call(stack, random_state) as seed:
            return sample(stack, params, given, seed)

    def _stack(self) -> Stack:
        """Return the fitted layers as they are now, or raise if there are none."""
        raise NotImplementedError

    def _read(self, X: MatrixLike) -> tuple[Stack, Table]:
        """Return the fitted layers, and validated rows for them."""
        stack = self._stack()
        return stack, check_rows(self, stack, X)

    def _visible_rows(self, X: MatrixLike) -> AnyMatrix:
        """Return validated rows in the columns of the lowest layer."""
        stack, table = self._read(X)
        return stack.read(table)

    @property
    def _is_seeded(self) -> bool:
        return self.random_state is not None

    @contextmanager
    def _seed_for_call(self, stack: Stack, random_state: RandomState) -> Iterator[int]:
        """Return the call's own seed, or else the next in the estimator's sequence.

        An unseeded estimator has no sequence, or all its copies would draw alike.
        """
        if random_state is not None or not self._is_seeded:
            yield to_seed(random_state)
            return
        with _draws_lock:
            number = self._n_draws = self._n_draws + 1
        try:
            yield derive_seed(stack.seed, Purpose.DRAWS, number)
        except BaseException:
            # A failed call gives its number back, unless another has been taken since.
            with _draws_lock:
                if self._n_draws == number:
                    self._n_draws -= 1
            raise

    @property
    def _n_features_out(self) -> int:
        return self._stack().n_outputs


def check_rows(estimator: Estimator, stack: Stack, X: MatrixLike) -> Table:
    """Validate rows in the name of an estimator, which has or wraps these layers."""
    marker = stack.lowest.missing_values
    return check_table(estimator, X, reset=False, missing_values=marker)
