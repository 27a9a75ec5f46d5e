"""What the numbers of ``X`` are: of one kind, such as pixels, or each of its own.

This is asked once, before the first fit. The answer chooses the automatic units.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import skew

from .._encoding.statistics import ColumnStatistics
from .._encoding.table import as_dense
from .._model.layer import Placement
from .._utils.randomness import generator
from .._utils.typing import Array
from ..units import Bernoulli, Poisson
from .dataset import Dataset, Source
from .layers import ROUNDING

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 2**20
_ALIKE_COLUMNS = 16  # Fewer columns can look alike by chance.
_SPARSE = 0.8  # A sparse column is at its minimum in this share of the rows.
_GREY_LEVELS = 256
_SMALL_COUNT = (
    20  # A Poisson unit is not scaled, so a larger mean would swamp the rest.
)
_SKEWED = 2  # This is the skewness of an exponential distribution.
_OUTLIER = 6  # One normal value in 500 million lies so many deviations from the mean.
_SPIKE = 0.3  # A spike is one value that holds this share of the rows.
_SPIKE_ROWS = 5  # Fewer rows can share a value by chance.


class Survey(NamedTuple):
    """The numeric columns for which a Gaussian unit is not the best."""

    is_one_kind: bool = False
    shared: tuple[
        Placement, ...
    ] = ()  # This is the unit of probabilities or of counts.
    irregular: tuple[int, ...] = ()  # These have a long tail or a spike.


def survey(data: Source, column_stats: ColumnStatistics) -> Survey:
    """Tell a matrix of one kind from a table, and find a table's irregular columns."""
    # Bits and constants suit any matrix, and so do labels, which are read as zeros.
    is_graded = ~column_stats.is_binary & (column_stats.span > 0)
    is_many = int(is_graded.sum()) >= _ALIKE_COLUMNS
    if is_many or data.is_one_kind or not is_graded.any():
        is_fraction = column_stats.minimum >= -ROUNDING
        is_fraction &= column_stats.maximum <= 1 + ROUNDING
        if _are_probabilities(column_stats, is_graded, is_fraction, is_many):
            return Survey(True, (Placement(Bernoulli(), np.flatnonzero(is_fraction)),))
    if data.is_one_kind or not is_graded.any():
        return Survey(True)
    if is_many and column_stats.is_mostly_missing:  # These are ratings.
        return Survey(True)
    n_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(is_graded)) // data.n_shards + 1
    return data.reduce(
        partial(_sample, n_rows),
        lambda ours, theirs: np.vstack([ours, theirs]),
        partial(_survey_sample, column_stats, is_graded),
    )


def _sample(n_rows: int, data: Dataset) -> Array:
    # The seed is fixed, so that all the candidates of a search get the same units.
    return as_dense(data.rows.some(n_rows, generator(0)).read())


def _survey_sample(
    column_stats: ColumnStatistics, is_graded: Array, sample: Array
) -> Survey:
    graded = sample[:, is_graded]
    if is_graded.sum() >= _ALIKE_COLUMNS:
        n_at_minimum = (graded == column_stats.minimum[is_graded]).sum(axis=0)
        n_known = (~np.isnan(graded)).sum(axis=0)
        if np.mean(n_at_minimum >= _SPARSE * n_known) > 0.5:
            return Survey(True, _place_counts(column_stats, is_graded, sample))
        if _share_levels(graded, column_stats.span[is_graded]):
            return Survey(True)
    columns = np.flatnonzero(is_graded).tolist()
    irregular = (j for j in columns if _is_irregular(sample[:, j], column_stats, j))
    return Survey(irregular=tuple(irregular))


def _are_probabilities(
    column_stats: ColumnStatistics, is_graded: Array, is_fraction: Array, is_many: bool
) -> bool:
    """Tell bits, probabilities and grey pixels from measurements that lie in [0, 1].

    A Bernoulli unit with mean p has the variance p (1 - p), which drowns a column that
    varies much less. MNIST has 0.78 of that variance, scikit-learn's digits 0.51,
    photographs 0.25, and tables after ``MinMaxScaler`` from 0.06 to 0.40.
    """
    if is_fraction.mean() < 0.9 or column_stats.maximum[is_fraction].max() <= 0.5:
        return False
    is_grey = is_graded & is_fraction
    if not is_grey.any():
        return not is_graded.any()
    p = column_stats.mean[is_grey]
    share = column_stats.variance[is_grey].sum() / max((p * (1 - p)).sum(), 1e-300)
    starts_at_zero = (column_stats.minimum[is_grey] <= ROUNDING).all()
    ends_at_one = (column_stats.maximum[is_grey] >= 1 - ROUNDING).all()
    is_min_max_scaled = starts_at_zero and ends_at_one
    if share >= 2 / 3:
        return bool(is_many or not is_min_max_scaled)
    looks_like_pixels_or_words = starts_at_zero and (share >= 0.4 or p.mean() < 0.02)
    return bool(is_many and looks_like_pixels_or_words and not is_min_max_scaled)


def _place_counts(
    column_stats: ColumnStatistics, is_graded: Array, sample: Array
) -> tuple[Placement, ...]:
    """Give Poisson units to sparse columns, if they mostly hold small whole numbers."""
    is_count = (column_stats.minimum >= 0) & (column_stats.mean < _SMALL_COUNT)
    is_count &= ~(sample % 1 > 0).any(axis=0)
    # The lit pixels of an image are whole numbers too, but large ones.
    is_small = (sample >= _SMALL_COUNT).sum(axis=0) <= (sample > 0).sum(axis=0) / 2
    if (is_count & is_small)[is_graded].mean() > 0.9:
        return (Placement(Poisson(), np.flatnonzero(is_count)),)
    return ()


def _share_levels(graded: Array, spans: Array) -> bool:
    """Tell whether columns hold the same few values over one range, as pixels do."""
    _, counts = np.unique(graded[~np.isnan(graded)], return_counts=True)
    n_repeats = (np.sort(counts)[-_GREY_LEVELS:] - 1).sum()
    usual_span = np.median(spans)
    has_usual_span = abs(spans - usual_span) <= usual_span / 4
    return bool(n_repeats > 0.9 * counts.sum() and has_usual_span.mean() > 0.5)


def _is_irregular(values: Array, column_stats: ColumnStatistics, j: int) -> bool:
    """Tell whether column ``j`` has a spike or a long tail, from some of its values."""
    values = values[~np.isnan(values)].astype(np.float64)
    _, counts = np.unique(values, return_counts=True)
    if counts.max(initial=0) > max(_SPIKE * len(values), _SPIKE_ROWS):
        return True
    mean = column_stats.mean[j]
    deviation = np.sqrt(column_stats.variance[j])
    if not 0 < deviation < np.inf:  # The squares of such numbers leave a float's range.
        return True
    # The sample may lack the one wild reading, which the column's extremes still show.
    reach = max(column_stats.maximum[j] - mean, mean - column_stats.minimum[j])
    if reach > _OUTLIER * deviation:
        return True
    return bool(len(counts) > 2 and abs(skew((values - mean) / deviation)) > _SKEWED)
