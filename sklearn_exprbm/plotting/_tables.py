"""Real against sampled rows: each column, and each pair of columns."""

from collections.abc import Sequence
from itertools import product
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

_COLUMNS, _BINS, _POINTS, _TICKS = 5, 20, 400, 6
_MISSING = -0.15  # where missing cells are drawn, on an axis from 0 to 1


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
        names, rng = list(scales), generator(0)
        chosen = names[:_COLUMNS] if self.columns is None else list(self.columns)
        if not chosen or set(chosen) - set(names):
            raise ValueError(f"columns must be some of {names}; got {chosen}.")
        values = np.vstack(tables)[:, [names.index(name) for name in chosen]].T
        places = [_spread_by_rank(column, rng) for column in values]
        is_real = np.arange(values.shape[1]) < len(tables[0])
        parts = {"real": np.flatnonzero(is_real), "sampled": np.flatnonzero(~is_real)}
        shown = [rng.permutation(rows)[:_POINTS] for rows in parts.values()]
        n, side = len(chosen), 1.5 + 1.8 * len(chosen)
        self.figure_ = figure or pyplot().figure(
            figsize=(side, side), layout="constrained"
        )
        self.axes_ = self.figure_.subplots(n, n, sharex="col", squeeze=False)
        for i, j in product(range(n), repeat=2):
            ax = self.axes_[i, j]
            ax.set_visible(j <= i)
            if j == i:
                for label, rows in parts.items():
                    _draw_shares(ax, places[i][rows], label)
                ax.set_yticks([])
            elif j < i:
                for rows in shown:
                    ax.scatter(places[j][rows], places[i][rows], 5, alpha=0.5, lw=0)
                ax.set_yticks(*_ticks(values[i], scales[chosen[i]]), fontsize=8)
                ax.tick_params(labelleft=j == 0)
        for i, name in enumerate(chosen):
            ticks = _ticks(values[i], scales[name])
            self.axes_[-1, i].set_xticks(*ticks, rotation=90, fontsize=8)
            self.axes_[-1, i].set_xlabel(str(name))
            self.axes_[i, 0].set_ylabel(str(name))
        self.figure_.legend(
            *self.axes_[0, 0].get_legend_handles_labels(), loc="upper right"
        )
        return self


def _spread_by_rank(column: Array, rng: np.random.Generator) -> Array:
    """Place values from 0 to 1. Equal ones are spread at random over their ranks."""
    low, high = (rankdata(column, x, nan_policy="omit") for x in ("min", "max"))
    ranks = low - 1 + (high - low + 1) * rng.uniform(0.1, 0.9, len(column))
    places = ranks / (np.count_nonzero(column == column) or 1)
    return np.where(
        np.isnan(column), _MISSING + rng.uniform(-0.02, 0.02, len(column)), places
    )


def _draw_shares(ax: Any, places: Array, label: str) -> None:
    edges = np.r_[_MISSING - 0.025, _MISSING + 0.025, np.linspace(0, 1, _BINS + 1)]
    shares = np.histogram(places, edges)[0] / len(places)
    first = 0 if shares[0] else 2
    ax.stairs(shares[first:], edges[first:], label=label, fill=True, alpha=0.45)


def _ticks(
    column: Array, scale: list[Any] | Clock | None
) -> tuple[list[float], list[str]]:
    known = np.sort(column[column == column])
    marks = np.unique(
        known[(np.linspace(0.02, 0.98, _TICKS) * len(known)).astype(int)]
        if len(known)
        else []
    )
    places = (
        (known.searchsorted(marks) + known.searchsorted(marks, "right"))
        / 2
        / max(len(known), 1)
    )
    if isinstance(scale, Clock):
        labels = [str(scale.cell(x))[:10] for x in marks]
    else:
        labels = [str(scale[int(x)])[:15] if scale else f"{x:.4g}" for x in marks]
    has_missing = len(known) < len(column)
    return [*places, *[_MISSING] * has_missing], labels + ["missing"] * has_missing
