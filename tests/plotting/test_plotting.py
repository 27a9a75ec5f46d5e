import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

from sklearn_exprbm import DBN, DBNRegressor, ExpRBM, units
from sklearn_exprbm.plotting import (
    ActivationDisplay,
    ConditionalDisplay,
    FilterDisplay,
    LossCurveDisplay,
    ReconstructionDisplay,
    SampleDisplay,
    TableDisplay,
)


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def rbm(bits):
    return ExpRBM(7, n_iter=5, random_state=0).fit(bits)


def test_filters_are_ranked_by_variance_about_a_grey_zero(rbm):
    ax = plt.gca()
    display = FilterDisplay.from_estimator(rbm, ax=ax, cmap="RdBu")
    ranked = rbm.components_[np.argsort(-rbm.components_.var(axis=1))]
    assert_allclose(display.filters.reshape(7, 64), ranked)
    grid = display.image_.get_array()
    assert grid.shape == (26, 26)
    assert_allclose(grid[9:17, :8].ravel(), ranked[3] / abs(ranked[3]).max())
    assert grid.mask[18:, 9:].all()
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert display.image_.get_cmap().name == "RdBu"
    assert display.plot() is display
    assert display.ax_ is not ax


def test_colour_filters_are_what_a_unit_adds_to_the_image(digits):
    # Twelve columns are too few to be taken for pixels, so the unit is named.
    rbm = ExpRBM(visible_units="gaussian", n_iter=10)
    dbn = DBN([4, 4], rbm=rbm, random_state=0).fit(digits[:, 25:37])
    display = FilterDisplay.from_estimator(dbn, image_shape=(2, 2, 3), n_columns=4)
    assert display.image_.get_array().shape == (2, 11, 4)
    lowest = dbn.rbms_[0]
    added = lowest.components_ * lowest.visible_noise_**2
    ranked = added[np.argsort(-added.var(axis=1))]
    assert_allclose(display.filters.reshape(4, 12), ranked, atol=1e-6)


@pytest.mark.parametrize("smooth", [False, True])
def test_samples(rbm, smooth):
    expected = rbm.sample(4, burn_in=3, random_state=1)
    if smooth:
        expected = rbm.inverse_transform(rbm.transform(expected))
    display = SampleDisplay.from_estimator(
        rbm, n_samples=4, smooth=smooth, sample_params={"burn_in": 3}, random_state=1
    )
    assert_array_equal(display.samples.reshape(4, 64), expected)


def test_flat_rows_are_folded_and_keep_their_units(digits):
    image = SampleDisplay(digits[:2]).plot(vmin=4).image_
    assert_array_equal(image.get_array()[:, 9:].ravel(), digits[1])
    assert image.get_clim() == (4, digits[:2].max())
    assert SampleDisplay(digits[:2]).plot(norm="symlog").image_.norm.vmin == 0
    colours = SampleDisplay(np.full((1, 2, 2, 3), 51)).plot(vmin=0, vmax=255).image_
    assert_allclose(colours.get_array()[0, 0], [0.2, 0.2, 0.2, 1])


def nullable(X):
    return pd.DataFrame(X).astype("Int64")


@pytest.mark.parametrize("kind", [np.array, csr_array, np.ndarray.tolist, nullable])
def test_each_row_is_above_its_reconstruction(rbm, bits, kind):
    X = bits[:5].copy()
    X[0, 3] = np.nan
    grid = ReconstructionDisplay.from_estimator(
        rbm, kind(X), n_samples=3
    ).image_.get_array()
    assert_array_equal(grid[:8, 9:17].ravel(), X[1])
    assert_allclose(grid[9:, :8].ravel(), rbm.inverse_transform(rbm.transform(X))[0])
    assert grid.mask[0, 3]


def test_activations_share_axes(rbm, bits):
    first = ActivationDisplay.from_estimator(rbm, bits, bins=[0, 0.1, 100], name="a")
    assert first.stairs_.get_data().values[0] == (rbm.transform(bits) < 0.1).mean()
    ActivationDisplay.from_estimator(rbm, bits, name="b", ax=first.ax_)
    assert [text.get_text() for text in first.ax_.get_legend().texts] == ["a", "b"]


def test_loss_curves(rbm, iris):
    (line,) = LossCurveDisplay.from_estimator(rbm).lines_
    assert_array_equal(line.get_xydata(), np.c_[1:6, rbm.loss_curve_])
    net = DBNRegressor(DBN([3, 2], rbm=ExpRBM(n_iter=2)), n_iter=3, early_stopping=True)
    net.fit(iris, iris[:, 0])
    for model, labels in [
        (net, ["x, training", "x, validation"]),
        (net.dbn_, ["x, layer 0", "x, layer 1"]),
    ]:
        lines = LossCurveDisplay.from_estimator(model, name="x").lines_
        assert [line.get_label() for line in lines] == labels


def test_conditionals_match_closed_forms(rbm):
    gaussian = ConditionalDisplay.from_unit("gaussian")
    assert gaussian.distances.max() < 1e-4
    assert_allclose(gaussian.integrals, np.sqrt(2 * np.pi))
    assert_allclose(gaussian.density, gaussian.approximation, atol=1e-3)
    # A rectifier's conditional is the Gaussian, cut at zero.
    relu = ConditionalDisplay.from_estimator(rbm, inputs=[-1, 0.5, 2])
    assert_allclose(relu.distances, [1, *stats.norm.cdf([-0.5, -2])], atol=1e-4)


@pytest.mark.parametrize("unit", [units.Exp(), units.Sinh(), units.ReQU()], ids=repr)
def test_distances_match_quadrature(unit):
    x = np.float64(1.5)
    normal = stats.norm(unit.activation(x), unit.variance(x) ** 0.5)
    span = (max(unit.bounds[0], -60), 60)

    def density(h):
        return np.exp(-unit.divergence(x, np.float64(h)))

    total = integrate.quad(density, *span)[0]
    overlap = integrate.quad(
        lambda h: min(density(h) / total, normal.pdf(h)), *span, epsabs=1e-5
    )[0]
    display = ConditionalDisplay.from_unit(unit, inputs=[0, x])
    assert display.integrals[1] == pytest.approx(total, rel=1e-4)
    assert display.distances[1] == pytest.approx(1 - overlap, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: FilterDisplay.from_estimator(m, image_shape=(5, 5)), "64 values"),
        (lambda m: FilterDisplay.from_estimator(m, image_shape=(4, 4, 4)), "height"),
        (lambda m: FilterDisplay.from_estimator(m, n_filters=0), "n_filters"),
        (lambda m: SampleDisplay.from_estimator("rbm"), "best_estimator_"),
        (lambda m: SampleDisplay([["a"]]).plot(), "Only numbers"),
        (lambda m: SampleDisplay(np.ones(4)).plot(), "rows or images"),
        (lambda m: SampleDisplay(np.eye(4)).plot(n_columns=0), "n_columns"),
        (lambda m: ReconstructionDisplay(np.eye(4), np.eye(9)).plot(), "originals"),
        (lambda m: ConditionalDisplay.from_unit("exp", inputs=[0, 40]), "smaller"),
        (lambda m: ConditionalDisplay.from_unit("poisson"), "not sampled by Laplace"),
        (lambda m: ConditionalDisplay.from_unit("relu", inputs=[1, 0]), "rise"),
    ],
)
def test_bad_calls_leave_no_figure(rbm, call, message):
    with pytest.raises(ValueError, match=message):
        call(rbm)
    assert not plt.get_fignums()


def test_it_needs_a_fitted_model_and_matplotlib(rbm, monkeypatch):
    for display in (FilterDisplay, SampleDisplay, LossCurveDisplay):
        with pytest.raises(NotFittedError):
            display.from_estimator(ExpRBM())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        FilterDisplay.from_estimator(rbm)


def test_a_table_shows_each_column_and_each_pair():
    real = pd.DataFrame({"x": [1.0, 1e9, np.nan, 2] * 25, "c": list("ab") * 50})
    display = TableDisplay(real, real.assign(x=1.0)).plot()
    ours, theirs = (patch.get_data() for patch in display.axes_[0, 0].patches)
    assert ours.values[0] == 0.25  # the missing cells
    assert theirs.values[theirs.edges[:-1] > 0.75].sum() == 0
    labels = [label.get_text() for label in display.axes_[1, 0].get_xticklabels()]
    assert labels == ["1", "2", "1e+09", "missing"]
    assert [len(x.get_offsets()) for x in display.axes_[1, 0].collections] == [100, 100]
    with pytest.raises(ValueError, match=r"some of \['x', 'c'\]"):
        TableDisplay(real, real, columns=["y"]).plot()
