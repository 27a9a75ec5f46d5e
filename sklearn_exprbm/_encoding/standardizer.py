"""Encoded rows as z-scores, whose covariance describes the usual rows."""

from typing import NamedTuple

import numpy as np

from .._model.linear import LinearModel
from .._utils.typing import Array, Matrix
from .encoder import Encoder
from .matrix import as_dense
from .schema import Schema

# This variance is added to each z-score and error, so that none is too narrow. It is
# about the sampling error of a correlation over the rows that a fit measures.
RIDGE = 0.02
UNKNOWN_ERROR = 0.1  # A squared error has this common size until it has been measured.


class RowSummary(NamedTuple):
    """What a fit keeps of the standardised training rows, to find unusual ones by.

    Both arrays have a row for each encoded column, so that they follow the weights when
    a later chunk adds columns. Only the rows in `Standardizer.starts` are used.
    """

    loadings: Array  # The covariance of two z-scores is the product of their rows.
    errors: Array  # This is the mean squared error of each one's reconstruction.

    @classmethod
    def unknown(cls, width: int) -> "RowSummary":
        """Stand in for rows that were not measured, as independent columns."""
        return cls(np.zeros((width, 1), np.float32), np.full(width, UNKNOWN_ERROR))


class Standardizer:
    """Turns encoded rows into z-scores, with a mean of 0 and a variance of up to 1.

    The ramps of an ordinal unit share one z-score, and any other encoded column has its
    own, except for the flags of missing cells. Bits, levels and small counts are only
    centred, or a rare one would outweigh the rest of its row.
    """

    def __init__(self, schema: Schema, encoder: Encoder) -> None:
        self._encoder = encoder
        self._width = len(schema.sources)
        low, high = encoder.edges
        # The range sets the scale of a column of bits or levels, and is at most 1.
        scale = np.maximum(np.sqrt(encoder.variance), np.minimum(high - low, 1))
        slopes = 1 / np.where(high > low, scale, np.inf)
        variance = encoder.variance * slopes**2
        is_first = np.ones(self._width, bool)
        for bins, ramps in schema.bins:
            slopes[ramps] = bins.standardizing_slopes()
            # The ramps vary together, so their sum's variance comes from the bins.
            values = bins.states @ slopes[ramps]
            variance[ramps.start] = bins.shares @ (values - bins.shares @ values) ** 2
            is_first[ramps.start + 1 : ramps.stop] = False
        self.starts = np.flatnonzero(is_first)  # Each z-score's columns start here.
        # A column of X may have several z-scores, and this is the first of each.
        self.first_scores = self.starts.searchsorted(schema.first_columns)
        self.variance = variance[self.starts]
        # Rows come in float32, and wider constants would double the work on them.
        self._slopes, self._mean, self._low, self._high = np.array(
            [slopes, encoder.mean, low, high], np.float32
        )

    def encode(self, block: Matrix) -> Array:
        """Encode rows, and clip them to the range of the training rows."""
        return self.clip(as_dense(self._encoder.encode(block, np.float32)))

    def clip(self, v: Array) -> Array:
        """Keep encoded rows within the range of the training rows."""
        clipped = np.maximum(v, self._low)
        return np.minimum(clipped, self._high, out=clipped)

    def z_scores(self, v: Array) -> Array:
        terms = v - self._mean
        terms *= self._slopes
        return self.sum_ramps(terms)

    def sum_ramps(self, terms: Array) -> Array:
        """Add up the terms of each z-score, and drop the flags."""
        terms = terms[:, : self._width]
        if len(self.starts) == self._width:
            return terms
        return np.add.reduceat(terms, self.starts, axis=1)

    def linear_model(self, loadings: Array) -> LinearModel:
        """Model the z-scores by factors, with the rest of their variance as noise."""
        loadings = loadings[self.starts].astype(np.float64)
        noise = np.maximum(self.variance - (loadings**2).sum(axis=1), 0) + RIDGE
        scaled = loadings / np.sqrt(noise)[:, None]
        axes, lengths, _ = np.linalg.svd(scaled, full_matrices=False)
        return LinearModel(np.zeros(len(noise)), noise, axes, 1 + lengths**2)
