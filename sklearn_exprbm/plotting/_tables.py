"""Real against sampled rows: each column, and each pair of columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from .._dbn import DBN, MODEL
from .._encoding.clock import Clock
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.randomness import generator
from .._utils.typing import Array, MatrixLike, RandomState
from ..metrics._comparison import as_numbers
from ._canvas import pyplot

# These are round numbers, which keep the figure legible.
_COLUMNS = 5
_BINS = 20
_POINTS = 400  # A scatter plot shows this many rows of each table.
_TICKS = 6
_MISSING = -0.15  # Missing cells are drawn here, before an axis that runs from 0 to 1.


class TableDisplay:
    """Real and sampled rows, with each column on the diagonal and each pair below it.

    An axis is spaced by rank, so that skew and outliers hide nothing. Its ticks show
    the column's own values, and missing cells lie before them.

    Parameters
    ----------
    real : {array-like, DataFrame} of shape (n_real, n_features)
        Real rows.
    samples : {array-like, DataFrame} of shape (n_samples, n_features)
        Sampled rows, with the same columns.
    columns : list or None, default=None
        The columns to draw, by name or an array's positions. None is the first five.

    Attributes
    ----------
    axes_ : ndarray of shape (n_columns, n_columns)
        The axes, of which those above the diagonal are hidden.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_exprbm import TabularRBM
    >>> from sklearn_exprbm.plotting import TableDisplay
    >>> X = load_iris().data
    >>> rbm = TabularRBM(16, n_iter=20).fit(X)
    >>> TableDisplay.from_estimator(rbm, X, columns=[0, 2]).axes_.shape
    (2, 2)
    """

    def __init__(
        self,
        real: MatrixLike,
        samples: MatrixLike,
        *,
        columns: Sequence[Any] | None = None,
    ) -> None:
        self.real = real
        self.samples = samples
        self.columns = columns

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN,
        X: MatrixLike,
        *,
        columns: Sequence[Any] | None = None,
        n_samples: int = 1000,
        random_state: RandomState = 0,
        figure: Any = None,
    ) -> Self:
        """Draw samples, and plot them over real rows.

        Parameters
        ----------
        estimator : ExpRBM or DBN
            A fitted model.
        X : {array-like, DataFrame} of shape (n_real, n_features)
            Real rows.
        columns : list or None, default=None
            The columns to draw. None is the first five.
        n_samples : int, default=1000
            Number of sampled rows.
        random_state : int, RandomState, Generator or None, default=0
            Fixes the samples.
        figure : matplotlib.figure.Figure or None, default=None
            An empty figure or subfigure to draw in. None makes a new one.

        Returns
        -------
        display : TableDisplay
            The display, with its axes as attributes.
        """
        rules.check("estimator", estimator, MODEL)
        samples = estimator.sample(n_samples, random_state=random_state)
        return cls(X, samples, columns=columns).plot(figure)

    def plot(self, figure: Any = None) -> Self:
        """Draw the grid.

        Parameters
        ----------
        figure : matplotlib.figure.Figure or None, default=None
            An empty figure or subfigure to draw in. None makes a new one.

        Returns
        -------
        display : TableDisplay
            The display, with its axes as attributes.
        """
        tables, _, scales = as_numbers(real=self.real, samples=self.samples)
        names = list(scales)
        chosen = names[:_COLUMNS] if self.columns is None else list(self.columns)
        if not chosen or set(chosen) - set(names):
            raise ValueError(f"columns must be some of {names}; got {chosen}.")
        values = np.vstack(tables)[:, [names.index(name) for name in chosen]].T
        rng = generator(0)  # The same tables always give the same picture.
        places = [_spread_by_rank(column, rng) for column in values]
        real, sampled = np.split(np.arange(values.shape[1]), [len(tables[0])])
        shown = [rng.permutation(rows)[:_POINTS] for rows in (real, sampled)]
        n = len(chosen)
        inches = 1.5 + 1.8 * n
        self.figure_ = figure or pyplot().figure(
            figsize=(inches, inches), layout="constrained"
        )
        self.axes_ = axes = self.figure_.subplots(n, n, sharex="col", squeeze=False)
        for i, name in enumerate(chosen):
            ticks, labels = _ticks(values[i], scales[name])
            _draw_shares(axes[i, i], places[i][real], "real")
            _draw_shares(axes[i, i], places[i][sampled], "sampled")
            axes[i, i].set_yticks([])
            for j, ax in enumerate(axes[i, :i]):
                for rows in shown:
                    ax.scatter(places[j][rows], places[i][rows], 5, alpha=0.5, lw=0)
                ax.set_yticks(ticks, labels, fontsize=8)
                ax.tick_params(labelleft=j == 0)
                axes[j, i].set_visible(False)
            axes[-1, i].set_xticks(ticks, labels, rotation=90, fontsize=8)
            axes[-1, i].set_xlabel(str(name))
            axes[i, 0].set_ylabel(str(name))
        self.figure_.legend(*axes[0, 0].get_legend_handles_labels(), loc="upper right")
        return self


def _spread_by_rank(column: Array, rng: np.random.Generator) -> Array:
    """Place values from 0 to 1. Equal ones are spread at random over their ranks."""
    low, high = (rankdata(column, x, nan_policy="omit") for x in ("min", "max"))
    # The spread stops short of each end, which leaves a gap between two levels.
    ranks = low - 1 + (high - low + 1) * rng.uniform(0.1, 0.9, len(column))
    is_missing = np.isnan(column)
    places = ranks / ((~is_missing).sum() or 1)
    jitter = rng.uniform(-0.02, 0.02, len(column))
    return np.where(is_missing, _MISSING + jitter, places)


def _draw_shares(ax: Any, places: Array, label: str) -> None:
    """Draw a histogram, with a bin for the missing cells if there are any."""
    edges = np.r_[_MISSING - 0.025, _MISSING + 0.025, np.linspace(0, 1, _BINS + 1)]
    shares = np.histogram(places, edges)[0] / len(places)
    first = 0 if shares[0] else 2
    ax.stairs(shares[first:], edges[first:], label=label, fill=True, alpha=0.45)


def _ticks(
    column: Array, scale: list[Any] | Clock | None
) -> tuple[list[float], list[str]]:
    """Return the places and labels of a few quantiles, and of the missing cells."""
    known = column[~np.isnan(column)]
    marks = []
    if len(known):
        ranks = (np.linspace(0.02, 0.98, _TICKS) * len(known)).astype(int)
        marks = np.unique(np.sort(known)[ranks]).tolist()
    # A tick stands in the middle of the cells that have its value.
    places = [np.mean([known < x, known <= x]) for x in marks]
    if isinstance(scale, Clock):
        labels = [str(scale.cell(x))[:10] for x in marks]
    else:
        labels = [str(scale[int(x)])[:15] if scale else f"{x:.4g}" for x in marks]
    if len(known) < len(column):
        places.append(_MISSING)
        labels.append("missing")
    return places, labels
