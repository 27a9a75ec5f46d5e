"""
Figures 4 and 5: filters and activations of each unit
=====================================================

The recipe of section 4.1: Gaussian visible units, CD-1, momentum, and the rate among
0.01, 0.001 and 0.0001 that gives the least reconstruction error.
The paper's data is MNIST.
"""

import matplotlib.pyplot as plt
import numpy as np
from experiment import (
    label,
    load,
    name_strip,
    parser,
    show,
    strips,
    tuned_by_the_recipe,
)
from scipy.stats import kurtosis, spearmanr
from sklearn.base import clone
from sklearn.datasets import load_digits

from sklearn_exprbm.plotting import ActivationDisplay, FilterDisplay

# In the order of their growth: bounded, logarithmic, root, linear, square, exponential.
GROWTH = {
    "bernoulli": 0,
    "noisy_tanh": 0,
    "arcsinh": 1,
    "symsqu": 2,
    "gaussian": 3,
    "softplus": 3,
    "relu": 3,
    "requ": 4,
    "symqu": 4,
    "exp": 5,
    "sinh": 5,
    "poisson": 5,
}

options = parser(
    __doc__, "MNIST", rows=10_000, hidden=64, epochs=15, seeds=1
).parse_args()
if options.full:
    vars(options).update(rows=60_000, hidden=1000, epochs=25)
images = load(options.data, "mnist_784") if options.data else load_digits().data
images = images.reshape(len(images), -1).astype(np.float32)
X, X_test = np.split(images, [len(images) * 6 // 7])
X, side = X[: options.rows], round(np.sqrt(X.shape[1]))


def stroke_length(filters: np.ndarray) -> float:
    """Give the filters' median spread, in pixels, along their longest direction."""
    places = np.indices((side, side)).reshape(2, -1)
    covariances = [np.cov(places, aweights=w.ravel() ** 4, ddof=0) for w in filters]
    return np.median(np.sqrt(np.linalg.eigvalsh(covariances)[:, -1]))


# %%
# The rate is chosen on the first seed. A star marks units that diverge or die at every
# rate, and are trained by this package's defaults instead.
filters, filter_axes = strips(len(GROWTH), height=6.6)
histograms, axes = plt.subplots(
    3, 4, figsize=(11, 6.5), sharey=True, layout="constrained"
)
print("unit         rate  failed     error          kurtosis       stroke length")
measures = {}
for unit, strip, ax in zip(GROWTH, filter_axes, axes.flat, strict=True):
    rbm, failed = tuned_by_the_recipe(X, unit, options.hidden, options.epochs, 0.9)
    FilterDisplay.from_estimator(rbm, n_filters=16, n_columns=16, ax=strip)
    name_strip(strip, label(rbm))
    ActivationDisplay.from_estimator(rbm, X_test, name=label(rbm), ax=ax)
    ax.set(xlabel="", ylabel="")

    results = []
    for seed in range(options.seeds):
        try:
            model = clone(rbm).set_params(random_state=seed).fit(X) if seed else rbm
        except ValueError as error:
            print(f"{unit}, seed {seed}: {error}")
            continue
        shown = FilterDisplay.from_estimator(model, ax=plt.Figure().gca())
        tails = kurtosis(model.transform(X_test).astype(float), axis=None)
        results.append([-model.score(X_test), tails, stroke_length(shown.filters)])
    measures[unit] = np.mean(results, axis=0)
    cells = (
        f"{m:6.2f} ± {s:<5.2f}"
        for m, s in zip(measures[unit], np.std(results, axis=0), strict=True)
    )
    print(f"{label(rbm):11} {rbm.learning_rate:<7} {failed}/3   ", *cells, flush=True)
histograms.supxlabel("Hidden mean")
histograms.supylabel("Share of values")

# %%
# The paper finds that faster growth gives heavier tails and longer strokes.
growth = [GROWTH[unit] for unit in measures]
_, tails, strokes = np.transpose(list(measures.values()))
for name, values in {"kurtosis": tails, "stroke length": strokes}.items():
    print(f"Rank correlation of growth with {name}: {spearmanr(growth, values)[0]:.2f}")
show(options.save, figure_4=histograms, figure_5=filters)
