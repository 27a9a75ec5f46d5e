"""A unit's conditional density, and Laplace's approximation of it."""

from typing import Any, Self

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr

from .._dbn import DBN, FITTED_MODEL
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array
from ..units import Unit
from ..units._names import get_unit
from ._canvas import pyplot

# These are round numbers, which are not critical.
_N_NODES = 4001  # The density is integrated over this many points,
_N_CELLS = 200  # and drawn in this many cells.
_REACH = 15  # Beyond this many standard deviations, the density is negligible.
_LARGEST_MEAN = 1e6  # Beyond this, rounding spoils the divergence.
_TINY = 1e-300  # This stands in for a divisor of zero.


class ConditionalDisplay:
    """A unit's conditional density beside its Laplace approximation.

    The first is ``exp(-divergence(x, h))``, normalised numerically over the range of
    the activation ``f``: equation 11 of the paper. The second is what the unit is
    sampled from, ``Normal(f(x), f'(x))``.

    Parameters
    ----------
    inputs : ndarray of shape (n_inputs,)
        The inputs ``x``.
    edges : ndarray of shape (n_cells + 1,)
        The edges of cells of values ``h``.
    density, approximation : ndarray of shape (n_cells, n_inputs)
        The mean of each density in each cell.
    distances : ndarray of shape (n_inputs,)
        The total variation distance between the two, from 0 to 1. It is 1 where ``f``
        is flat, since the approximation is then a single point.
    integrals : ndarray of shape (n_inputs,)
        What the first was divided by. A constant base measure would make them equal.
    name : str or None, default=None
        The unit's name, for the titles.

    Attributes
    ----------
    meshes_ : list of matplotlib.collections.QuadMesh
        The two pictures.
    axes_ : ndarray of matplotlib.axes.Axes
        Their axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_exprbm.plotting import ConditionalDisplay
    >>> ConditionalDisplay.from_unit("softplus", inputs=[0, 2]).distances.round(2)
    array([0.17, 0.03])
    """

    def __init__(
        self,
        inputs: Array,
        edges: Array,
        density: Array,
        approximation: Array,
        *,
        distances: Array,
        integrals: Array,
        name: str | None = None,
    ) -> None:
        self.inputs = inputs
        self.edges = edges
        self.density = density
        self.approximation = approximation
        self.distances = distances
        self.integrals = integrals
        self.name = name

    @classmethod
    def from_unit(
        cls, unit: str | Unit, *, inputs: Any = None, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Work out both densities for a unit, and draw them.

        Parameters
        ----------
        unit : str or Unit
            One that is sampled by Laplace's approximation.
        inputs : array-like or None, default=None
            Two or more, rising. None runs from -4 to 4.
        ax : pair of matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ConditionalDisplay
            The display, with its artists as attributes.
        """
        unit = get_unit(unit, "unit")
        if type(unit)._draw is not Unit._draw:
            raise ValueError(
                f"{unit.name!r} units are not sampled by Laplace's approximation, so "
                "there is nothing to compare."
            )
        x = np.linspace(-4, 4, 160) if inputs is None else np.asarray(inputs, float)
        is_vector = x.ndim == 1 and len(x) >= 2
        if not (is_vector and np.isfinite(x).all() and (np.diff(x) > 0).all()):
            raise ValueError("inputs must be two or more finite numbers that rise.")
        means = unit.activation(x)
        if not (np.abs(means) < _LARGEST_MEAN).all():
            raise ValueError(
                f"{unit.name!r} units pass {_LARGEST_MEAN:g} at these inputs, where "
                "rounding spoils the density. Give smaller inputs."
            )
        # The picture shows 2.5 standard deviations on each side of every mean.
        margins = np.maximum(2.5 * np.sqrt(unit.variance(x)), 0.5)
        edges = np.linspace(
            (means - margins).min(), (means + margins).max(), _N_CELLS + 1
        )
        columns = [_compare(unit, np.asarray(value), edges) for value in x]
        density, approximation, distances, integrals = (
            np.array(part).T for part in zip(*columns, strict=True)
        )
        return cls(
            x,
            edges,
            density,
            approximation,
            distances=distances,
            integrals=integrals,
            name=unit.name,
        ).plot(ax, **kwargs)

    @classmethod
    def from_estimator(cls, estimator: ExpRBM | DBN, **kwargs: Any) -> Self:
        """Do the same for a model's first hidden unit.

        Parameters
        ----------
        estimator : ExpRBM or DBN
            A fitted model.
        **kwargs : dict
            Passed to :meth:`from_unit`.

        Returns
        -------
        display : ConditionalDisplay
            The display, with its artists as attributes.
        """
        rules.check("estimator", estimator, FITTED_MODEL)
        return cls.from_unit(
            estimator._stack().lowest.state.hidden.unit_at(0), **kwargs
        )

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the densities, with each input's scaled to the same height.

        Parameters
        ----------
        ax : pair of matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``pcolormesh``.

        Returns
        -------
        display : ConditionalDisplay
            The display, with its artists as attributes.
        """
        if ax is None:
            figure = pyplot().figure(figsize=(7, 3), layout="constrained")
            ax = figure.subplots(1, 2, sharey=True)
        self.axes_ = np.ravel(ax)
        if len(self.axes_) != 2:
            raise ValueError(f"ax must be a pair of axes; got {len(self.axes_)}.")
        self.figure_ = self.axes_[0].figure
        self.meshes_ = []
        values = (self.edges[1:] + self.edges[:-1]) / 2
        pictures = {"conditional": self.density, "Laplace": self.approximation}
        for axes, (title, density) in zip(self.axes_, pictures.items(), strict=True):
            heights = density / np.maximum(density.max(axis=0), _TINY)
            options = {"cmap": "gray_r", "rasterized": True} | kwargs
            self.meshes_.append(
                axes.pcolormesh(self.inputs, values, heights, **options)
            )
            axes.set(
                title=", ".join(filter(None, [self.name, title])),
                xlabel="Input",
                ylabel="Value",
            )
        return self


def _compare(unit: Unit, x: Array, edges: Array) -> tuple[Array, Array, float, float]:
    """Return both densities in the cells, their distance, and the first's integral."""
    mean = unit.activation(x)
    variance = unit.variance(x)
    reach = _REACH * np.sqrt(1 + variance)
    low, high = unit.clip(mean + np.array([-reach, reach]))
    h = np.linspace(low, high, _N_NODES)
    mass = cumulative_trapezoid(np.exp(-unit.divergence(x, h)), h, initial=0)
    deviation = max(np.sqrt(variance), _TINY)
    # The total variation distance is 1 less the mass that the two have in common,
    # which is found from their cumulative distributions.
    exact = mass / mass[-1]
    normal = ndtr((h - mean) / deviation)
    overlap = np.minimum(np.diff(exact), np.diff(normal)).sum() if variance else 0
    return (
        np.diff(np.interp(edges, h, exact)) / np.diff(edges),
        np.diff(ndtr((edges - mean) / deviation)) / np.diff(edges),
        1 - overlap,
        mass[-1],
    )
