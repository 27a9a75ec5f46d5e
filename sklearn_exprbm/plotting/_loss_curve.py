"""The learning curve."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._dbn import DBN, MODEL
from .._rbm import ExpRBM
from .._supervised import FineTuned
from .._utils import rules
from ._canvas import given_or_new

_RECONSTRUCTION = "Reconstruction error"
_SUPERVISED = rules.Rule(
    "a DBNClassifier or a DBNRegressor", lambda x: isinstance(x, FineTuned)
)


class LossCurveDisplay:
    """The learning curve: the loss after each epoch.

    Parameters
    ----------
    curves : dict of str to array-like
        The losses of each curve, by its name. An empty name has no label.
    loss_name : str, default="Reconstruction error"
        The label of the vertical axis.
    name : str or None, default=None
        What goes before each curve's name in the legend.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        The curves.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_exprbm import ExpRBM
    >>> from sklearn_exprbm.plotting import LossCurveDisplay
    >>> X, _ = load_digits(return_X_y=True)
    >>> rbm = ExpRBM(16, n_iter=5).fit(X)
    >>> len(LossCurveDisplay.from_estimator(rbm).lines_)
    1
    """

    def __init__(
        self,
        curves: Mapping[str, Sequence[float]],
        *,
        loss_name: str = _RECONSTRUCTION,
        name: str | None = None,
    ) -> None:
        self.curves = curves
        self.loss_name = loss_name
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: ExpRBM | DBN | FineTuned,
        *,
        name: str | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a model's ``loss_curve_``, and any ``validation_curve_``.

        Parameters
        ----------
        estimator : ExpRBM, DBN, DBNClassifier or DBNRegressor
            A fitted model. A ``DBN`` has curves for each layer, and for up-down.
        name : str or None, default=None
            The label in the legend.
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : LossCurveDisplay
            The display, with its artists as attributes.
        """
        rules.check("estimator", estimator, MODEL | _SUPERVISED)
        check_is_fitted(estimator)
        loss_name = _RECONSTRUCTION
        parts = {"": estimator}
        if isinstance(estimator, DBN):
            parts = {f"layer {i}": rbm for i, rbm in enumerate(estimator.rbms_)}
            if estimator.loss_curve_:
                parts["up-down"] = estimator
        elif isinstance(estimator, FineTuned):
            loss_name = "Loss"
            parts = {"training": estimator}
        curves = {}
        for label, part in parts.items():
            curves[label] = part.loss_curve_
            if part.validation_curve_ not in ([], part.loss_curve_):
                prefix = f"{label}, " if isinstance(estimator, DBN) else ""
                curves[f"{prefix}validation"] = part.validation_curve_
        if not any(map(len, curves.values())):
            raise ValueError(
                "The model has not trained for an epoch, so it has no curve."
            )
        return cls(curves, loss_name=loss_name, name=name).plot(ax, **kwargs)

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        name : str or None, default=None
            The label in the legend. None is the display's own.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : LossCurveDisplay
            The display, with its artists as attributes.
        """
        self.ax_ = given_or_new(ax)
        self.figure_ = self.ax_.figure
        self.lines_ = []
        for curve, losses in self.curves.items():
            label = ", ".join(filter(None, [name or self.name, curve])) or None
            epochs = np.arange(1, len(losses) + 1)
            self.lines_ += self.ax_.plot(epochs, losses, **{"label": label} | kwargs)
        self.ax_.set(xlabel="Epoch", ylabel=self.loss_name)
        self.ax_.locator_params("x", integer=True)
        if self.ax_.get_legend_handles_labels()[1]:
            self.ax_.legend()
        return self
