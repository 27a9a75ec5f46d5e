"""What the numbers of ``X`` are: of one kind, such as pixels, or each of its own.

This is asked once, before the first fit. The answer chooses the automatic units. A
share of the columns or rows that has no reason beside it is a round number for "most"
or "some".
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import skew

from .._encoding.matrix import as_dense
from .._encoding.statistics import ColumnStatistics
from .._model.layer import Placement
from .._utils.randomness import generator
from .._utils.typing import Array
from ..units import Bernoulli, Poisson
from .auto import SMALL_COUNT, suits_poisson
from .dataset import Dataset, Source
from .layers import ROUNDING

# This many rows give a share to within a point or two. A wide matrix gives fewer.
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 2**20
_ALIKE_COLUMNS = 16  # Fewer columns can look alike by chance.
_WIDE = 256  # Ordinal units for this many sparse columns would make training very slow.
_SPARSE = 0.8  # A sparse column is at its minimum in this share of the rows.
_GREY_LEVELS = 256  # A byte has this many values.
_SKEWED = 2  # This is the skewness of an exponential distribution.
_OUTLIER = 6  # One normal value in 500 million lies this many deviations from the mean.
_SPIKE = 0.3  # A spike is one value that holds this share of the rows.
_SPIKE_ROWS = 5  # Fewer rows can share a value by chance.


class Survey(NamedTuple):
    """The numeric columns for which a Gaussian unit is not the best."""

    is_one_kind: bool = False
    shared: tuple[Placement, ...] = ()  # This is the unit of probabilities or counts.
    irregular: tuple[int, ...] = ()  # These have a long tail or a spike.


def survey(data: Source, column_stats: ColumnStatistics, keeps_tails: bool) -> Survey:
    """Tell a matrix of one kind from a table, and find the irregular columns.

    With ``keeps_tails``, a moderate tail does not make a column irregular.
    """
    # A graded column has other values than 0 and 1. Bits and constants suit any
    # matrix, and so do labels, which are read as zeros here.
    is_graded = ~column_stats.is_binary & (column_stats.span > 0)
    # A Gaussian unit cannot scale numbers whose squares overflow, so those get bins.
    is_huge = ~np.isfinite(column_stats.variance)
    is_graded &= ~is_huge
    huge = tuple(np.flatnonzero(is_huge).tolist())
    is_many = int(is_graded.sum()) >= _ALIKE_COLUMNS
    is_ratings = is_many and column_stats.is_mostly_missing
    found = Survey(data.is_one_kind or is_ratings or not is_graded.any(), (), huge)
    is_fraction = column_stats.minimum >= -ROUNDING
    is_fraction &= column_stats.maximum <= 1 + ROUNDING
    if (is_many or found.is_one_kind) and _are_probabilities(
        column_stats, is_graded, is_fraction, is_many
    ):
        fractions = Placement(Bernoulli(), np.flatnonzero(is_fraction))
        found = Survey(True, (fractions,), huge)
        is_graded &= ~is_fraction
    if data.is_one_kind or is_ratings or not is_graded.any():
        return found
    n_rows = data.per_shard(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(is_graded)))
    return data.reduce(
        partial(_sample, n_rows),
        lambda ours, theirs: np.vstack([ours, theirs]),
        partial(_survey_sample, found, column_stats, is_graded, keeps_tails),
    )


def _sample(n_rows: int, data: Dataset) -> Array:
    # The seed is fixed, so that all the candidates of a search get the same units.
    return as_dense(data.rows.some(n_rows, generator(0)).read())


def _survey_sample(
    found: Survey,
    column_stats: ColumnStatistics,
    is_graded: Array,
    keeps_tails: bool,
    sample: Array,
) -> Survey:
    """Look for the kinds that only rows can show, and judge each column of no kind."""
    is_alike = np.zeros(len(is_graded), bool)
    if is_graded.sum() >= _ALIKE_COLUMNS and not found.is_one_kind:
        is_alike, shared = _find_kind(column_stats, is_graded, sample)
        found = Survey(bool(is_alike.any()), shared, found.irregular)
    others = np.flatnonzero(is_graded & ~is_alike).tolist()
    irregular = (
        j for j in others if _is_irregular(sample[:, j], column_stats, j, keeps_tails)
    )
    return found._replace(irregular=(*found.irregular, *irregular))


def _find_kind(
    column_stats: ColumnStatistics, is_graded: Array, sample: Array
) -> tuple[Array, tuple[Placement, ...]]:
    """Mark the columns that are of the kind of most, and place any unit of counts."""
    n_known = (~np.isnan(sample)).sum(axis=0)
    n_at_minimum = (sample == column_stats.minimum).sum(axis=0)
    is_sparse = (n_at_minimum >= _SPARSE * n_known)[is_graded].mean() > 0.5
    # Counts, as of words, are sparse, whole and small.
    is_count = suits_poisson(column_stats) & ~(sample % 1 > 0).any(axis=0)
    # The lit pixels of an image are whole numbers too, but large ones.
    is_small = (sample >= SMALL_COUNT).sum(axis=0) <= (sample > 0).sum(axis=0) / 2
    if is_sparse and (is_count & is_small)[is_graded].mean() > 0.75:
        return is_count, (Placement(Poisson(), np.flatnonzero(is_count)),)

    # Even the busiest column of a sparse matrix, or of an image, has some background.
    has_background = n_at_minimum > 0.1 * n_known
    usual_span = np.median(column_stats.span[is_graded])
    has_usual_span = abs(column_stats.span - usual_span) <= usual_span / 4
    shares_range = has_usual_span[is_graded].mean() > 0.5
    # Pixels, and answers on a scale, share one range and a few values.
    if shares_range and _has_few_levels(sample[:, is_graded]):
        return has_background | has_usual_span, ()
    return has_background & is_sparse & (is_graded.sum() >= _WIDE), ()


def _are_probabilities(
    column_stats: ColumnStatistics, is_graded: Array, is_fraction: Array, is_many: bool
) -> bool:
    """Tell bits, probabilities and grey pixels from measurements that lie in [0, 1].

    A Bernoulli unit with mean p has the variance p (1 - p), which drowns a column that
    varies much less. MNIST has 0.78 of that variance, scikit-learn's digits 0.51,
    photographs 0.25, and tables after ``MinMaxScaler`` from 0.06 to 0.40.
    """
    # Nearly all the columns must lie in [0, 1], and some must reach its upper half.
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
    if share >= 2 / 3:  # The values are nearly bits.
        return bool(is_many or not is_min_max_scaled)
    # Pixels vary more than scaled tables do, and word frequencies are nearly all zero.
    looks_like_pixels_or_words = starts_at_zero and (share >= 0.4 or p.mean() < 0.02)
    return bool(is_many and looks_like_pixels_or_words and not is_min_max_scaled)


def _has_few_levels(values: Array) -> bool:
    """Tell whether nearly all the cells repeat a few values, as grey levels do."""
    _, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    n_repeats = (np.sort(counts)[-_GREY_LEVELS:] - 1).sum()
    return bool(n_repeats > 0.9 * counts.sum())


def _is_irregular(
    values: Array, column_stats: ColumnStatistics, j: int, keeps_tails: bool
) -> bool:
    """Tell whether column ``j`` has a spike or a long tail, from some of its values."""
    values = values[~np.isnan(values)].astype(np.float64)
    _, counts = np.unique(values, return_counts=True)
    if counts.max(initial=0) > max(_SPIKE * len(values), _SPIKE_ROWS):
        return True
    mean = column_stats.mean[j]
    deviation = np.sqrt(column_stats.variance[j])
    if not deviation:  # The squares of such small numbers underflow.
        return True
    if keeps_tails:
        # The middle nine tenths of a normal column span over three deviations. If they
        # span under one, a few wild values have set the scale and swamp the rest.
        return bool(
            len(counts) > 1 and np.ptp(np.quantile(values, [0.05, 0.95])) < deviation
        )
    # The sample may lack the one wild reading, which the column's extremes still show.
    reach = max(column_stats.maximum[j] - mean, mean - column_stats.minimum[j])
    if reach > _OUTLIER * deviation:
        return True
    return bool(len(counts) > 2 and abs(skew((values - mean) / deviation)) > _SKEWED)
