"""The linear model that an RBM contains, which is factor analysis."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._utils.typing import Array
from ..units import Gaussian
from ..units._ordinal import FittedOrdinal, nearest, ramps_at
from .layer import Layer, Placement
from .rbm import Model

# The rows' precision matrices are made this many cells at a time.
_SOLVED_CELLS = 2**21


class LinearModel(NamedTuple):
    """Normal columns with the covariance ``L L' + diag(noise)``.

    It is kept as the principal axes of the columns, after each is divided by the
    deviation of its noise.
    """

    mean: Array
    noise: Array  # This is the variance of each column that the factors leave.
    axes: Array  # These are orthonormal, with a column for each factor.
    variances: Array  # A variance of 1 along an axis is noise alone.

    @property
    def loadings(self) -> Array:
        """The covariance ``L`` of the columns with factors of unit variance."""
        return np.sqrt(self.noise)[:, None] * self.axes * np.sqrt(self.variances - 1)

    @property
    def weights(self) -> Array:
        """The weights of linear hidden units that give the columns this covariance."""
        # A linear unit with a weight w gives its axis the variance 1 / (1 - w**2).
        slopes = np.sqrt(1 - 1 / self.variances)
        return self.axes * slopes / np.sqrt(self.noise)[:, None]

    @property
    def precisions(self) -> Array:
        """One over the variance of each column, given all the others."""
        return 1 / self.noise - (self.weights**2).sum(axis=1)

    def whitening_rbm(self) -> Model:
        """Make a linear RBM that leaves white noise when it reconstructs a row.

        The row is a deviation from the mean, over that of each column's noise. Nothing
        is rotated, so each error of the reconstruction still belongs to its column.
        """
        weights = self.axes * np.sqrt(1 - self.variances**-0.5)
        visible, hidden = (
            Layer.uniform(Gaussian(), size).with_parameters(bias=np.zeros(size))
            for size in weights.shape
        )
        return Model.of(visible, hidden, weights)

    def draw_deviations(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Draw rows of the model, less its mean."""
        factors = rng.normal(size=(n_rows, len(self.variances)))
        noise = np.sqrt(self.noise) * rng.normal(size=(n_rows, len(self.noise)))
        return factors @ self.loadings.T + noise

    def complete(self, x: Array, deviations: Array | float = 0.0) -> Array:
        """Replace the cells that are NaN by their means, given the rest of their rows.

        With ``deviations`` from `draw_deviations`, the cells are drawn instead.
        """
        loadings = self.loadings
        n_factors = len(self.variances)
        free = self.mean + deviations
        # Moving a free draw by the regression on its known cells' errors makes it a
        # draw from the conditional (Matheron's rule).
        is_known = ~np.isnan(x)
        scaled = loadings / self.noise[:, None]
        factors = np.where(is_known, x - free, 0) @ scaled
        # A row's factors have the precision I + L' diag(1 / noise) L over its known
        # cells. Complete rows are left unsolved, since they need no factors.
        products = scaled[:, :, None] * loadings[:, None]
        incomplete = np.flatnonzero(~is_known.all(axis=1))
        n_blocks = len(incomplete) * n_factors**2 // _SOLVED_CELLS + 1
        for rows in np.array_split(incomplete, n_blocks):
            precisions = np.tensordot(is_known[rows], products, 1) + np.eye(n_factors)
            factors[rows] = np.linalg.solve(precisions, factors[rows, :, None])[..., 0]
        return np.where(is_known, x, free + factors @ loadings.T)


class OrdinalColumn(NamedTuple):
    """One ordinal unit, with the standardised value that each of its bins has."""

    unit: FittedOrdinal
    columns: slice
    ramps: Array  # This has a row for each bin.
    values: Array
    shares: Array  # These are the bins' probabilities at zero input.


def ordinal_columns(layer: Layer, slopes: Array) -> list[OrdinalColumn]:
    """List the ordinal units that have slopes, and so are in a linear model."""
    found = []
    for unit, start, stop in layer.groups:
        if isinstance(unit, FittedOrdinal) and slopes[start:stop].any():
            positions, log_shares = unit._bins()
            ramps = ramps_at(positions, stop - start)
            columns = slice(start, stop)
            values = ramps @ slopes[columns]
            found.append(
                OrdinalColumn(unit, columns, ramps, values, np.exp(log_shares))
            )
    return found


def ordinal_values(v: Array, slopes: Array, columns: list[OrdinalColumn]) -> Array:
    """Return the standardised values of encoded rows, with NaN for missing cells."""
    spans = (column.columns for column in columns)
    return np.transpose([np.einsum("ij,j->i", v[:, x], slopes[x]) for x in spans])


class TableModel(NamedTuple):
    """The linear model of a table's numbers, which the first hidden units stand for.

    Those units add a square of each number to the log-probability, and the number's own
    biases must take it away again. Biases are straight along each ramp, so the curve
    that they leave goes into the base measure of the bins.
    """

    slopes: Array  # A standardised value is its ramps times these.
    curves: list[Array]  # Each bin of each number adds this to its log base measure.
    model: LinearModel

    @property
    def n_factors(self) -> int:
        return len(self.model.variances)

    def curved(self, layer: Layer) -> Layer:
        """Return the layer with the curves added to its ordinal units."""
        numbers = ordinal_columns(layer, self.slopes)
        return layer.with_units(
            [
                Placement(x.unit.with_curve(curve), np.r_[x.columns])
                for x, curve in zip(numbers, self.curves, strict=True)
            ]
        )

    def complete(self, v: Array, layer: Layer, deviations: Array | float) -> Array:
        """Put each missing number of encoded rows in the bin of its mean or draw."""
        columns = ordinal_columns(layer, self.slopes)
        values = ordinal_values(v, self.slopes, columns)
        values = self.model.complete(values, deviations)
        out = v.copy()
        for column, x in zip(columns, values.T, strict=True):
            out[:, column.columns] = column.ramps[nearest(column.values, x)]
        return np.where(np.isnan(v), out, v)

    def redraw(self, v: Array, layer: Layer, rng: np.random.Generator) -> None:
        """Draw all the numbers of encoded rows in place, from a Gaussian copula."""
        model = self.model
        variances = model.noise + (model.loadings**2).sum(axis=1)
        ranks = ndtr(model.draw_deviations(len(v), rng) / np.sqrt(variances))
        for column, x in zip(ordinal_columns(layer, self.slopes), ranks.T, strict=True):
            bins = column.shares.cumsum()[:-1].searchsorted(x)
            v[:, column.columns] = column.ramps[bins]
