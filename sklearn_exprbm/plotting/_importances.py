"""What each hidden unit responds to."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._dbn import DBN
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array, MatrixLike, RandomState
from ..inspection import unit_importances
from ._canvas import heat_map

_USUAL_UNITS = 20  # This many are shown unless others are asked for.
_UNIT = rules.Rule("a unit's number", lambda x: isinstance(x, Integral))


class ImportanceDisplay:
    """A heat map of how much each hidden unit responds to each column.

    Parameters
    ----------
    importances : ndarray of shape (n_units, n_features)
        As :func:`~sklearn_exprbm.inspection.unit_importances` gives them.
    unit_names : sequence of str
        The name of each unit.
    column_names : sequence of str
        The name of each column of ``X``.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The map, which has the columns of ``X`` down its side.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_exprbm import ExpRBM
    >>> from sklearn_exprbm.plotting import ImportanceDisplay
    >>> X = load_wine(as_frame=True).data
    >>> rbm = ExpRBM(8, n_iter=50).fit(X)
    >>> ImportanceDisplay.from_estimator(rbm, X, units=[0, 5]).unit_names
    ['exprbm0', 'exprbm5']
    """

    def __init__(
        self, importances: Array, unit_names: Sequence[str], column_names: Sequence[str]
    ) -> None:
        self.importances = importances
        self.unit_names = unit_names
        self.column_names = column_names

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN,
        X: MatrixLike,
        *,
        units: Sequence[int] | None = None,
        max_samples: int = 1000,
        random_state: RandomState = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Measure the importances on some rows, and draw them.

        Parameters
        ----------
        estimator : ExpRBM or DBN
            A fitted model.
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Typical rows.
        units : sequence of int or None, default=None
            The columns of ``transform`` to show, such as those on which a linear model
            leans most. None is the first 20.
        max_samples : int, default=1000
            The most rows to use.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the shuffling.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ImportanceDisplay
            The display, with its artists as attributes.
        """
        importances = unit_importances(
            estimator, X, max_samples=max_samples, random_state=random_state
        )
        n_units = len(importances)
        chosen = range(min(n_units, _USUAL_UNITS)) if units is None else units
        chosen = np.ravel(chosen).tolist()
        rules.check("units", chosen, rules.list_of(_UNIT, "a list of units' numbers"))
        if not all(-n_units <= unit < n_units for unit in chosen):
            raise ValueError(
                f"units is {units}, but they are numbered 0 to {n_units - 1}."
            )
        unit_names = estimator.get_feature_names_out()[chosen].tolist()
        column_names = list(map(str, estimator._stack().lowest.state.schema.names))
        return cls(importances[chosen], unit_names, column_names).plot(ax, **kwargs)

    def plot(self, ax: Any = None, *, n_features: int = 20, **kwargs: Any) -> Self:
        """Draw the map, with the most important columns at the top.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        n_features : int, default=20
            The most columns of ``X`` to show.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : ImportanceDisplay
            The display, with its artists as attributes.
        """
        rules.check("n_features", n_features, rules.COUNT)
        importances = np.asarray(self.importances)
        order = np.argsort(-importances.max(axis=0), kind="stable")[:n_features]
        options = {"cmap": "Blues", "vmin": 0, "aspect": "auto"} | kwargs
        self.image_ = heat_map(ax, importances.T[order], "Importance", **options)
        self.ax_ = self.image_.axes
        self.figure_ = self.ax_.figure
        self.ax_.set_xticks(range(len(importances)), self.unit_names, rotation=90)
        self.ax_.set_yticks(range(len(order)), [self.column_names[j] for j in order])
        return self
