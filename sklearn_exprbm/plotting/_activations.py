"""Histograms of hidden activity."""

from typing import Any, Self

import numpy as np

from .._dbn import DBN, FITTED_MODEL
from .._inference.stack import Stack
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array, MatrixLike
from ..units import DReLU
from ._canvas import given_or_new, pyplot

_N_POINTS = 100  # This many points draw a smooth curve.


class ActivationDisplay:
    """A histogram of the hidden means, over all rows and units.

    Beside it go the activations of any ``"drelu"`` units, as each has learned its own.

    Parameters
    ----------
    shares : ndarray of shape (n_bins,)
        The share of the values in each bin.
    edges : ndarray of shape (n_bins + 1,)
        The edges of the bins.
    name : str or None, default=None
        The label in the legend.
    curves : ndarray of shape (2, n_points, n_units) or None, default=None
        The inputs and the means along each learned activation.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        The learned activations, if any. They are in an inset if ``ax`` is given.
    stairs_ : matplotlib.patches.StepPatch
        The histogram.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM
    >>> from sklearn_exprbm.plotting import ActivationDisplay
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = ExpRBM(16, n_iter=5).fit(X)
    >>> ActivationDisplay.from_estimator(rbm, X, name="relu").ax_.get_yscale()
    'log'
    """

    def __init__(
        self,
        shares: Array,
        edges: Array,
        *,
        name: str | None = None,
        curves: Array | None = None,
    ) -> None:
        self.shares = shares
        self.edges = edges
        self.name = name
        self.curves = curves

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN,
        X: MatrixLike,
        *,
        bins: Any = 50,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Transform rows, and draw the histogram of their features.

        Parameters
        ----------
        estimator : ExpRBM or DBN
            A fitted model.
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows.
        bins : int or array-like, default=50
            As in ``numpy.histogram``.
        name : str or None, default=None
            The label in the legend.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ActivationDisplay
            The display, with its artists as attributes.
        """
        rules.check("estimator", estimator, FITTED_MODEL)
        H = np.asarray(estimator.transform(X))
        counts, edges = np.histogram(H, bins)
        curves = _learned_curves(estimator._stack(), H)
        return cls(counts / H.size, edges, name=name, curves=curves).plot(ax, **kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        log: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Draw the histogram.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        name : str or None, default=None
            The label in the legend. None is the display's own.
        log : bool, default=True
            Put the shares on a logarithmic axis, which shows the tails.
        **kwargs : dict
            Passed to ``stairs``.

        Returns
        -------
        display : ActivationDisplay
            The display, with its artists as attributes.
        """
        self.lines_ = []
        if self.curves is not None:
            if ax is None:
                figure = pyplot().figure(figsize=(9, 4), layout="constrained")
                ax, beside = figure.subplots(1, 2)
            else:
                beside = ax.inset_axes([0.68, 0.64, 0.3, 0.33])
            self.lines_ = beside.plot(*self.curves, linewidth=1)
            beside.set(xlabel="Input", ylabel="Hidden mean")
        self.ax_ = given_or_new(ax)
        self.figure_ = self.ax_.figure
        options = {"label": name or self.name} | kwargs
        self.stairs_ = self.ax_.stairs(self.shares, self.edges, **options)
        self.ax_.set(
            xlabel="Hidden mean",
            ylabel="Share of values",
            yscale="log" if log else "linear",
        )
        if options["label"]:
            self.ax_.legend()
        return self


def _learned_curves(stack: Stack, H: Array) -> Array | None:
    """Trace each dReLU unit over the range of its means, in the columns of ``H``."""
    curves = []
    means = np.linspace(H.min(axis=0), H.max(axis=0), _N_POINTS, dtype=float)
    for i in stack.outputs:
        hidden = stack.layers[i].upward.hidden
        # The features of the output layers lie side by side, the lowest first.
        own, means = np.hsplit(means, [hidden.size])
        is_learned = hidden.mask(DReLU)
        if is_learned.any():
            curves.append(np.stack([hidden.finite_inverse(own), own])[..., is_learned])
    return np.dstack(curves) if curves else None
